"""What controllers ask for. None of it runs in a scene that does not use it."""
