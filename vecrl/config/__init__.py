"""Typed settings: their declarations, the YAML and overrides that set them, and how the layers merge."""
