"""The conditions under which a policy's robustness is tested, one change at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from vecrl.env.task import VecTask
from vecrl.env.varied import main_actor

FRICTIONS = (0.2, 0.4, 0.7, 1.25)
PAYLOADS = (0.1, 0.25, 0.5)  # of the robot's mass
DELAYS = (0.0, 0.02, 0.03, 0.04)  # s
STRENGTHS = (0.4, 0.6, 0.8, 1.25)
PUSHES = (0.5, 1.0, 1.5)  # m/s
BEYOND = 1.5  # a sweep goes this factor past a trained range that would hold all its values


class Axis(NamedTuple):
    """One thing that is changed."""

    name: str
    nominal: float  # in the evaluation itself
    trained: tuple[float, float]
    values: list[float]
    overrides: Callable[[float], dict[str, Any]]


def sweep_axes(task: VecTask, trained: VecTask) -> list[Axis]:
    """`task` is the one that is evaluated. `trained` has the run's training settings, and has drawn its parameters."""
    axes = []
    for name, nominal, (low, high), usual, overrides in _changes(task, trained):
        values = list(usual)
        if high >= max(values):
            values.append(_rounded(high * BEYOND))
        if 0 < low <= min(values) and name in ("friction", "motor_strength"):  # for the rest, less is easier
            values.insert(0, _rounded(low / BEYOND))
        axes.append(Axis(name, _rounded(nominal), (low, high), values, overrides))
    return axes


def _changes(task: VecTask, trained: VecTask) -> Iterator[tuple[str, float, tuple[float, float], Any, Any]]:
    robot, drawn, scene = main_actor(task.sim), main_actor(trained.sim), task.sim.core.blueprint

    def fixed(parameter: str, operation: str, **where: str) -> Callable[[float], dict[str, Any]]:
        return lambda value: {"randomize.swept": {"parameter": parameter, operation: [value] * 2, **where}}

    # The lowest link with a shape stands for the feet.
    solid = [index for index, link in enumerate(robot.rows.asset.links) if link.shapes]
    if solid and scene.grounds and not scene.file_actors:  # a file's floor would hide a low value
        foot = solid[int(robot.body_pos[0, solid, 2].argmin())]
        nominal = float(robot.friction[:, foot].mean())
        yield "friction", nominal, _range_of(drawn.friction[:, foot]), FRICTIONS, fixed("friction", "set")
    if not scene.actors[robot.name].fixed_base:
        loads = [_rounded(share * float(robot.mass[0].sum())) for share in PAYLOADS]
        added = _range_of(drawn.mass[:, 0] - robot.mass[:, 0].mean())
        yield "payload", 0.0, added, loads, fixed("mass", "add", bodies="$root")
    if hasattr(task.cfg, "delay"):
        delay, spread = trained.cfg.delay, getattr(trained.cfg, "delay_spread", 0.0)
        ends = _rounded(delay * (1 - spread)), _rounded(delay * (1 + spread))
        yield "delay", task.cfg.delay, ends, DELAYS, lambda value: {"task.delay": value}
    if robot.dof_names:
        nominal = float(robot.drive_strength.mean())
        yield "motor_strength", nominal, _range_of(drawn.drive_strength), STRENGTHS, fixed("motor_strength", "set")
    if hasattr(task.cfg, "push_speed"):
        ends = 0.0, trained.cfg.push_speed
        yield "push", task.cfg.push_speed, ends, PUSHES, lambda value: {"task.push_speed": value}


def _range_of(draws: torch.Tensor) -> tuple[float, float]:
    """Rounded to two digits of its width, since no draw is quite at an end."""
    low, high = float(draws.min()), float(draws.max())
    digits = 1 - math.floor(math.log10(high - low)) if high - low > 1e-4 else 4
    return round(low, digits) + 0.0, round(high, digits) + 0.0  # the sum turns -0.0 into 0.0


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
