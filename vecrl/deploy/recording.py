"""A short run of a task, with all that a controller outside it would take in and give out."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vecrl.env.parts import commands_of, robot_of
from vecrl.env.task import VecTask, runtime_of

STEPS = 60


@dataclass(frozen=True)
class Recording:
    """Arrays are (control steps, envs, ...), and are taken before each step."""

    reset: Any  # whether an episode starts here
    seconds: Any  # into the episode
    inputs: dict[str, Any]
    terms: dict[str, Any]  # before scale and history
    observations: Any
    last_actions: Any
    actions: Any  # clipped
    # (control steps, physics steps in each, envs, dofs): what the drives were told.
    targets: Any
    forces: Any


def sensed(task: VecTask) -> dict[str, Any]:
    """The runner's inputs."""
    robot = robot_of(task)
    inputs = {"pos": robot.root_pos, "quat": robot.root_quat, "lin_vel": robot.root_lin_vel}
    inputs |= {"ang_vel": robot.root_ang_vel_local, "dof_pos": robot.dof_pos, "dof_vel": robot.dof_vel}
    if commands := commands_of(task):
        inputs["command"] = commands.value
    return {name: as_array(value) for name, value in inputs.items()}


def as_array(tensor: torch.Tensor) -> Any:
    return tensor.cpu().numpy().copy()


@torch.no_grad()
def record(task: VecTask, policy: Callable[[torch.Tensor], torch.Tensor]) -> Recording:
    """It takes over the task's simulator, so give it a task of its own."""
    robot, rows = robot_of(task), defaultdict(list)
    advance = task.sim.core.backend

    def advance_singly(steps: int, earlier_steps: int) -> None:
        for step in range(steps):
            rows["targets"].append(as_array(robot.dof_targets))
            rows["forces"].append(as_array(robot.rows.fields["added_force"]))
            advance(1, earlier_steps + step)

    task.sim.core.backend = advance_singly
    observations = task.reset()["actor"]
    for _ in range(STEPS):
        actions, bound = policy(observations), task.settings.env.clip_actions
        actions = actions if bound is None else actions.clamp(-bound, bound)
        now = {"reset": task.progress_buf == 0, "seconds": task.progress_buf[:, None].double() * task.dt}
        now |= {"observations": observations, "last_actions": task.actions, "actions": actions}
        now |= {f"terms/{name}": value for name, value in runtime_of(task).observation_terms().items()}
        for name, value in now.items():
            rows[name].append(as_array(value))
        for name, array in sensed(task).items():
            rows[f"inputs/{name}"].append(array)
        observations = task.step(actions)[0]["actor"]
    task.sim.core.backend = advance

    arrays: dict[str, Any] = {"inputs": {}, "terms": {}}
    for key, row in rows.items():
        group, _, name = key.partition("/")
        (arrays[group] if name else arrays)[name or key] = np.stack(row)
    for name in ("targets", "forces"):
        arrays[name] = arrays[name].reshape(STEPS, len(arrays[name]) // STEPS, *arrays[name].shape[1:])
    return Recording(**arrays)
