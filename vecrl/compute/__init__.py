"""What running on a device takes: worker threads, the start of Warp, and reads that make nobody wait."""
