"""Finds how a mirror acts on a task's observations and actions, by simulating both sides."""
