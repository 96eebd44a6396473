"""Scenes, the simulator and its actors: torch views of the engine's state, and checked writes to it."""
