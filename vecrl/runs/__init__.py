"""What a run stores, and how it is opened again: folders, logs and checkpoints."""
