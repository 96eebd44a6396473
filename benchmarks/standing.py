"""The physics workload: quadrupeds on their feet, under new random joint targets at every control step."""

import time
from pathlib import Path

import torch

import vecrl
from vecrl.locomotion import standing_height

BUILT_IN_ROBOT = Path(__file__).parents[1] / "tasks/assets/quadruped.urdf"
POSE = {".*thigh.*": 0.8, ".*calf.*": -1.5}
DT, DECIMATION = 0.005, 4
STIFFNESS, DAMPING, ARMATURE = 25.0, 0.5, 0.01
TARGET_NOISE = 0.1  # rad


def standing_sim(urdf: Path, num_envs: int, device: str, num_threads: int | None = None) -> vecrl.Sim:
    asset = vecrl.load_asset(urdf)
    scene = vecrl.Scene(dt=DT)
    scene.add_ground()
    scene.add_actor("robot", asset, pos=(0, 0, standing_height(asset, POSE)))
    sim = vecrl.Sim(scene, num_envs, device, num_threads)
    held_in_pose(sim.actor("robot"))
    return sim


def held_in_pose(robot: vecrl.Actor) -> vecrl.Actor:
    robot.set_drive(stiffness=STIFFNESS, damping=DAMPING)
    robot.set_parameters(armature=ARMATURE)
    robot.set_dof_state(pos=POSE)
    robot.set_dof_targets(POSE)
    return robot


def random_targets(sim: vecrl.Sim, control_steps: int) -> torch.Tensor:
    pose = sim.actor(sim.actor_names[0]).dof_pos
    noise = torch.randn(control_steps, *pose.shape, generator=torch.Generator().manual_seed(0))
    return pose + TARGET_NOISE * noise.to(sim.device)


def steps_per_second(sim: vecrl.Sim, targets: torch.Tensor, least_standing: float = 0.99) -> float:
    """Physics steps, through the public API. Raises if the robots did not stay on their feet."""
    robot = sim.actor(sim.actor_names[0])
    start_height = float(_height(sim, robot).mean())
    start = time.perf_counter()
    for step in targets:
        robot.set_dof_targets(step)
        sim.step(DECIMATION)
    standing = float((_height(sim, robot) > 0.6 * start_height).float().mean())  # this waits for a GPU
    seconds = time.perf_counter() - start
    if standing < least_standing:
        raise SystemExit(f"Only {standing:.0%} of the robots are standing, so this timing would mean nothing.")
    return sim.num_envs * len(targets) * DECIMATION / seconds


def _height(sim: vecrl.Sim, robot: vecrl.Actor) -> torch.Tensor:
    return robot.root_pos[:, 2] - sim.ground_height(robot.root_pos[:, :2])
