"""Runs: the training loop, evaluation, checkpoints and logs."""
