"""Tasks: the `VecTask` base class, how tasks are found and configured, observations and random numbers."""
