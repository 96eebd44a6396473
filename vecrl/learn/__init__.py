"""PPO. It knows only the `Env` protocol of `rollout.py`, and nothing of the simulator."""
