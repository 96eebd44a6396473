"""Scores an exported Ant or Humanoid policy in Gymnasium's own environment, contact cost and all."""

import argparse
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import onnxruntime

BLOCKS = {"Ant": ("cfrc_ext",), "Humanoid": ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")}


def make(task: str) -> Any:
    return gymnasium.make(f"{task}-v5", **{f"include_{block}_in_observation": False for block in BLOCKS[task]})


def score(task: str, export: Path, episodes: int = 50) -> float:
    env, options = make(task), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    policy = onnxruntime.InferenceSession(str(export / "policy.onnx"), options)
    total = 0.0
    for seed in range(episodes):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = policy.run(None, {"obs": observation[None].astype(np.float32)})[0][0]
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + reward, terminated or truncated
    return total / episodes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=BLOCKS)
    parser.add_argument("export", type=Path, help="the folder that play.py --export wrote")
    arguments = parser.parse_args()
    print(f"Mean return: {score(arguments.task, arguments.export):.0f}")
