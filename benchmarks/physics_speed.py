"""`vecrl bench physics`, with MuJoCo as the only peer."""

import argparse
from pathlib import Path

import torch

from vecrl.bench import physics
from vecrl.bench.figures import Request
from vecrl.compute.pool import usable_cores


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", type=Path, help="a URDF with Unitree's joint names, or an MJCF scene")
    parser.add_argument("--num_envs", type=int, default=physics.NUM_ENVS)
    parser.add_argument("--num_threads", type=int, default=usable_cores())
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args(argv)
    torch.set_num_threads(1)  # torch only copies the targets, and its idle threads would spin
    request = Request(
        torch.device("cpu"), arguments.num_threads, arguments.repeats, arguments.robot, [arguments.num_envs]
    )
    for figure in physics.measure(request, with_mujoco_warp=False):
        print(figure)


if __name__ == "__main__":
    main()
