"""The physics workload: quadrupeds on their feet, under new random joint targets at every control step."""

import statistics
from collections.abc import Callable
from pathlib import Path

import torch

import vecrl
from vecrl.bench.figures import per_second
from vecrl.config.built_in import BUILT_IN_FOLDER
from vecrl.errors import RunError
from vecrl.locomotion import standing_height

BUILT_IN_ROBOT = BUILT_IN_FOLDER / "assets/quadruped.urdf"
POSE = {".*thigh.*": 0.8, ".*calf.*": -1.5}
DT, DECIMATION, CONTROL_STEPS = 0.005, 4, 50
STIFFNESS, DAMPING, ARMATURE = 25.0, 0.5, 0.01
SETTLING_STEPS, STRETCH_STEPS = 15, 8
TARGET_NOISE = 0.1  # rad
LEAST_STANDING = 0.99  # of the robots


def standing_sim(urdf: Path, num_envs: int, device: str | torch.device, num_threads: int | None = None) -> vecrl.Sim:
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


def random_targets(sim: vecrl.Sim, control_steps: int = CONTROL_STEPS) -> torch.Tensor:
    pose = robot_in(sim).dof_pos
    noise = torch.randn(control_steps, *pose.shape, generator=torch.Generator().manual_seed(0))
    return pose + TARGET_NOISE * noise.to(sim.device)


def timer_of(sim: vecrl.Sim, control_steps: int = CONTROL_STEPS) -> Callable[[], float]:
    """Repeats a short stretch from a settled state. Robots sag over time, so a longer one would be other work."""
    targets = random_targets(sim, SETTLING_STEPS + STRETCH_STEPS)
    steps_per_second(sim, targets[:SETTLING_STEPS])
    stretch = replay(sim, targets[SETTLING_STEPS:].clone())
    return lambda: statistics.harmonic_mean([stretch() for _ in range(max(control_steps // STRETCH_STEPS, 1))])


def replay(sim: vecrl.Sim, controls: torch.Tensor, least_standing: float = LEAST_STANDING) -> Callable[[], float]:
    """A timer that always starts from the present state."""
    state = sim.state_dict()

    def timer() -> float:
        sim.load_state_dict(state)
        return steps_per_second(sim, controls, least_standing)

    return timer


def robot_in(sim: vecrl.Sim) -> vecrl.Actor:
    return next(actor for actor in map(sim.actor, sim.actor_names) if actor.dof_names)


def follow(sim: vecrl.Sim, controls: torch.Tensor) -> None:
    robot = robot_in(sim)
    apply = robot.set_controls if robot.actuator_names else robot.set_dof_targets
    for step in controls:
        apply(step)
        sim.step(DECIMATION)


def steps_per_second(sim: vecrl.Sim, controls: torch.Tensor, least_standing: float = LEAST_STANDING) -> float:
    """Physics steps, through the public API. Raises unless the robots end up on their feet, and moving."""
    robot = robot_in(sim)
    start_height = float(_height(sim, robot).mean())
    speed = per_second(sim.num_envs * len(controls) * DECIMATION, lambda: follow(sim, controls), sim.device)
    standing = float((_height(sim, robot) > 0.6 * start_height).float().mean())
    touching = float((robot.contact_force[:, :, 2].sum(1) > 0).float().mean())
    if standing < least_standing or touching < 0.5 or not robot.dof_vel.abs().mean() > 0.01:
        raise RunError(
            f"{standing:.0%} of the robots are upright and {touching:.0%} touch the ground. A timing needs them on "
            "their feet and moving. Give a quadruped with Unitree's joint names, or an MJCF robot that stands."
        )
    return speed


def _height(sim: vecrl.Sim, robot: vecrl.Actor) -> torch.Tensor:
    return robot.root_pos[:, 2] - sim.ground_height(robot.root_pos[:, :2])
