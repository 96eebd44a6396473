"""Turns the torch calls of a step into a few kernels. docs/architecture.md describes the stages."""
