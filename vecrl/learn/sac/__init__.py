"""Soft actor-critic (Haarnoja et al. 2018), for many environments at once."""
