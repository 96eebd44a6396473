"""Finds what a recorded run cannot show of a task: its branches, its clamps' bounds, and states far from its own."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vecrl.deploy.branches import ACTING, OBSERVING, Survey, hooks_run_by
from vecrl.deploy.origins import ACTIONS, COMMAND, MOTION, ORIENTATION, READINGS, RESETS, TIME, Origin, joined
from vecrl.deploy.recording import LONGEST_DELAY, as_array, samples_now, told_now
from vecrl.deploy.tracer import Tracer
from vecrl.env.parts import commands_of, gaits_of, motion_of, robot_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.physics.layout import FIELDS, PARAMETERS

FORCED, UNLIMITED = 1e15, 1e9  # a clamp is given the first, and a result beyond the second has met no bound
_ORIENTATIONS = ("root_quat", "body_quat", "imu_quat", "gravity_local")
_READINGS = re.compile(r"(root|body|dof|imu)_(pos|(lin_|ang_)?vel(_local)?|gyro)")


@dataclass(frozen=True)
class Probe:
    """A quantity is "targets", "forces" or "terms/NAME"."""

    origins: dict[str, Origin]  # by quantity
    bounds: dict[str, tuple[Any, Any]]  # by quantity: the least and the most of each of its numbers
    writes: dict[str, Origin]  # what steps write to the simulator, by field; another actor's are "ACTOR's FIELD"
    samples: dict[str, Any]  # as from `samples_now`, in random states


@torch.no_grad()
def probe(task: VecTask) -> Probe:
    """It uses the task up."""
    survey, tracer, terms = Survey(task), _tracer_of(task), dict[str, Origin]()
    earlier = {path: tensor.clone() for path, tensor in survey.tensors().items()}
    with _followed(task, tracer, terms):
        samples = _in_random_states(task)
        if _mark_counters(tracer, earlier, survey.tensors()):
            samples = _in_random_states(task)
    branches, writes = survey.python_branches(tracer), dict(tracer.table_writes)
    origins = {f"terms/{name}": origin.blocked(branches.get(OBSERVING, "")) for name, origin in terms.items()}
    controls = joined(writes.pop(field, Origin()) for field in ("controls", "dof_velocity_targets"))
    for name, field in (("targets", "dof_targets"), ("forces", "added_force")):
        origins[name] = joined([writes.pop(field, Origin()), controls]).blocked(branches.get(ACTING, ""))
    with _followed(task, tracer, terms):
        return Probe(origins, _bounds(task, tracer, origins), writes, samples)


def _mark_counters(tracer: Tracer, earlier: dict[str, torch.Tensor], now: dict[str, torch.Tensor]) -> bool:
    """A tensor that changes with no input, such as a count of steps, would pass for a constant. True if any does."""
    paths = [path for path in earlier if path in now and not tracer.origin(now[path]).varies]
    counters = [path for path in paths if not torch.equal(earlier[path], now[path])]
    for path in counters:
        tracer.mark(now[path], Origin.of(path, f"it depends on {path}, which the runner does not have"))
    return bool(counters)


def _tracer_of(task: VecTask) -> Tracer:
    def unknown(name: str) -> Origin:
        return Origin.of(name, f"it depends on {name}, which the runner does not have")

    core, robot, names, reads = task.sim.core, robot_of(task), dict[int, str](), {}
    for actor in sorted(map(task.sim.actor, task.sim.actor_names), key=lambda actor: actor is robot):
        for field in FIELDS:
            name = field if actor is robot else f"{actor.name}'s {field}"
            if (
                actor is robot and "target" in field and "velocity" not in field
            ):  # those that wait become the targets inside the kernel
                name = "dof_targets"
            elif name in _ORIENTATIONS or _READINGS.fullmatch(name):
                reads[name] = Origin.of(ORIENTATION if name in _ORIENTATIONS else READINGS)
            elif field not in PARAMETERS and name not in ("added_force", "controls"):
                reads[name] = unknown(name)
            names |= dict.fromkeys(core.table.rows_of(actor.rows.fields[field]).flatten().tolist(), name)
    names |= dict.fromkeys(core.table.rows_of(robot.rows.free_velocity).flatten().tolist(), "dof_vel")
    tracer = Tracer(core.table.memory, names)
    tracer.table_reads |= reads
    # Kernels and the runtime write these, where the tracer does not see it.
    for sensor in (*core.contact_sensors, *core.ray_sensors, *gaits_of(task)):
        for value in vars(sensor).values():
            if isinstance(value, torch.Tensor) and value.shape[:1] == (task.num_envs,):
                tracer.mark(value, unknown(f"a {type(sensor).__name__}"))
    for memory in core.table.dynamics.memories:
        tracer.mark(memory, unknown("a Jacobian, a mass matrix or a bias force"))
    for name in ("terminated", "reset_buf", "rew_buf"):
        tracer.mark(getattr(task, name), unknown(name))
    for tensor, name in ((task.actions, ACTIONS), (task.last_actions, ACTIONS), (task.progress_buf, TIME)):
        tracer.mark(tensor, Origin.of(name))
    if commands := commands_of(task):
        tracer.mark(commands.value, Origin.of(COMMAND), pinned=True)
        tracer.command = commands.value
    if motion := motion_of(task):
        for tensor, name in ((motion.dof_pos, MOTION), (motion.dof_vel, MOTION), (motion.root_quat, ORIENTATION)):
            tracer.mark(tensor, Origin.of(name), pinned=True)
    return tracer


@contextlib.contextmanager
def _followed(task: VecTask, tracer: Tracer, terms: dict[str, Origin]) -> Iterator[None]:
    """The task's hooks run under the tracer, and the origins of its observations gather in `terms`."""

    def run(hook: str, method: Callable[..., Any], *arguments: Any) -> Any:
        if hook == "reset_envs":
            tracer.mark(arguments[0], Origin.of(RESETS))
        tracer.mark(task.obs_buf, Origin.of("obs_buf", "it depends on obs_buf"))
        with tracer.following(hook):
            result = method(*arguments)
        for name, value in result.items() if hook == OBSERVING else ():
            terms[name] = joined([terms.get(name, Origin()), tracer.origin(value)])
        return result

    with hooks_run_by(task, run):
        yield


def _in_random_states(task: VecTask) -> dict[str, Any]:
    """Steps in which the robot is put anywhere, in place of physics. So no two of its readings agree by chance."""
    robot, runtime, core, commands = robot_of(task), runtime_of(task), task.sim.core, commands_of(task)
    noise, samples, start = torch.Generator().manual_seed(0), [], robot.dof_pos.clone()

    def like(tensor: torch.Tensor) -> torch.Tensor:
        return (2 * torch.rand(tensor.shape, generator=noise) - 1).to(task.device)

    def scatter(*_: int) -> None:
        robot.set_dof_state((start + like(start)).clamp(*robot.dof_pos_limits.unbind(-1)), like(start))
        if not robot.rows.is_fixed:
            pos = robot.root_pos
            robot.set_root_state(pos + 0.1 * like(pos), like(robot.root_quat), like(pos), like(pos))
        core.table.fields["was_placed"].zero_()  # an overlap here is not the task's, so it is not reported

    if commands:
        command = like(commands.value)
        runtime.steering.append(lambda: commands.value.copy_(command))
    runtime.listeners.append(lambda _: samples.append(samples_now(task)))
    advance, core.backend = core.backend, scatter
    for _ in range(LONGEST_DELAY + 1):
        task.step(like(task.actions))
    core.backend = advance
    return {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}


def _bounds(task: VecTask, tracer: Tracer, origins: dict[str, Origin]) -> dict[str, tuple[Any, Any]]:
    """Drives each clamp to either end, and sees which numbers follow it, and how far."""
    robot_of(task).set_drive(effort_limit=0.0)  # so that the robot takes no notice
    start, plain = task.state_dict(), {name: origin for name, origin in origins.items() if not origin.obstacle}

    def outcome() -> dict[str, Any]:
        task.load_state_dict(start)
        for _ in range(LONGEST_DELAY + 1):
            task.pre_physics_step(task.actions)
            task.sim.step(task.settings.sim.decimation)
        told = told_now(task)
        task.post_physics_step()
        return told | {f"terms/{name}": as_array(term) for name, term in runtime_of(task).observation_terms().items()}

    bounds: dict[str, tuple[Any, Any]] = dict.fromkeys(origins, (-np.inf, np.inf))
    for clamp in sorted(joined(plain.values()).clamps):
        ends = []
        for value in (-FORCED, FORCED):
            tracer.forced = {clamp: value}
            ends.append(outcome())
        for name in (name for name, origin in plain.items() if clamp in origin.clamps):
            least, most = np.sort([end[name][0] for end in ends], axis=0).astype(float)
            least, most = (
                np.where((least < most) & (np.abs(end) < UNLIMITED), end, none)
                for end, none in ((least, -np.inf), (most, np.inf))
            )
            bounds[name] = np.maximum(bounds[name][0], least), np.minimum(bounds[name][1], most)
    return bounds
