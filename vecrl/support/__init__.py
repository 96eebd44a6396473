"""Small helpers that need neither torch nor Warp: argument checks, files, rotations and optional packages."""
