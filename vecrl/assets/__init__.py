"""Robot files and primitive shapes, read into plain descriptions. No torch and no Warp."""
