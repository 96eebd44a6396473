"""A short run of a task, with all that a controller outside it would take in and give out."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vecrl.env.parts import commands_of, motion_of, robot_of
from vecrl.env.task import VecTask, runtime_of

STEPS = 60
LONGEST_DELAY = 15  # control steps from an action to its effect


@dataclass(frozen=True)
class Recording:
    """Arrays are (control steps, envs, ...), and are taken before each step."""

    reset: Any  # whether an episode starts here
    samples: dict[str, Any]  # as from `samples_now`
    observations: Any
    actions: Any  # clipped
    # (control steps, physics steps in each, envs, columns): as from `told_now`.
    targets: Any
    forces: Any
    takes_speed: Any  # for each joint, as from `speed_joints`
    has_other_speeds: bool  # whether any other joint was given a velocity target


def sensed(task: VecTask) -> dict[str, Any]:
    """The runner's inputs."""
    robot = robot_of(task)
    inputs = {"pos": robot.root_pos, "quat": robot.root_quat, "lin_vel": robot.root_lin_vel}
    inputs |= {"ang_vel": robot.root_ang_vel_local, "dof_pos": robot.dof_pos, "dof_vel": robot.dof_vel}
    if commands := commands_of(task):
        inputs["command"] = commands.value
    return {name: as_array(value) for name, value in inputs.items()}


def samples_now(task: VecTask) -> dict[str, Any]:
    """Each of "terms/NAME", before scale and history, beside all that the runner could compute it from."""
    terms = {f"terms/{name}": as_array(value) for name, value in runtime_of(task).observation_terms().items()}
    known = {"actions": as_array(task.actions), "seconds": as_array(task.progress_buf)[:, None] * task.dt}
    if motion := motion_of(task):
        of_clip = {
            "frame": motion.frame,
            "dof_pos": motion.dof_pos,
            "dof_vel": motion.dof_vel,
            "quat": motion.root_quat,
        }
        known |= {f"motion_{name}": as_array(value) for name, value in of_clip.items()}
    return terms | known | {f"inputs/{name}": value for name, value in sensed(task).items()}


def told_now(task: VecTask) -> dict[str, Any]:
    """Each has a column for each joint, and then the control of each actuator that has a drive of its own."""
    fields = robot_of(task).rows.fields
    targets = torch.where(speed_joints(task), fields["dof_velocity_targets"], fields["dof_targets"])
    told = {"targets": targets, "forces": fields["added_force"]}
    return {kind: as_array(torch.cat([value, fields["controls"]], dim=1)) for kind, value in told.items()}


def speed_joints(task: VecTask) -> torch.Tensor:
    """Whether each joint's target is a speed, as a wheel's is: the task sets those, and the joint has no stiffness."""
    fields = robot_of(task).rows.fields
    return (fields["drive_stiffness"][0] == 0) & (fields["drive_damping"][0] > 0) & fields["has_velocity_targets"].any()


def as_array(tensor: torch.Tensor) -> Any:
    return tensor.cpu().numpy().copy()


@torch.no_grad()
def record(task: VecTask, policy: Callable[[torch.Tensor], torch.Tensor]) -> Recording:
    """It takes over the task's simulator, so give it a task of its own."""
    rows, samples, velocity_targets = defaultdict(list), [], robot_of(task).dof_velocity_targets
    advance = task.sim.core.backend

    def advance_singly(steps: int, earlier_steps: int) -> None:
        for step in range(steps):
            for name, told in told_now(task).items():
                rows[name].append(told)
            rows["takes_speed"].append(as_array(speed_joints(task)))
            rows["has_other_speeds"].append(as_array((velocity_targets * ~speed_joints(task)).any()))
            advance(1, earlier_steps + step)

    task.sim.core.backend = advance_singly
    observations = task.reset()["actor"]
    for _ in range(STEPS):
        actions, bound = policy(observations), task.settings.env.clip_actions
        actions = actions if bound is None else actions.clamp(-bound, bound)
        for name, value in {"reset": task.progress_buf == 0, "observations": observations, "actions": actions}.items():
            rows[name].append(as_array(value))
        samples.append(samples_now(task))
        observations = task.step(actions)[0]["actor"]
    task.sim.core.backend = advance

    arrays: dict[str, Any] = {name: np.stack(row) for name, row in rows.items()}
    for name in ("targets", "forces"):
        arrays[name] = arrays[name].reshape(STEPS, len(arrays[name]) // STEPS, *arrays[name].shape[1:])
    arrays |= {name: arrays[name].any(0) for name in ("takes_speed", "has_other_speeds")}
    return Recording(samples={name: np.stack([each[name] for each in samples]) for name in samples[0]}, **arrays)
