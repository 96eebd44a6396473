"""Judging policies and runs: episodes, sweeps and comparisons."""
