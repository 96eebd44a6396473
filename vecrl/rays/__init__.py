"""Rays against a scene: the ray caster, and the sensors that are built on it."""
