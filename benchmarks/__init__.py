"""Measurements and checks. Run each from the repository's root, as `python -m benchmarks.NAME`."""
