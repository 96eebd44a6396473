"""The parts that a task is made of, as the viewer, the report and the export see them.

A part registers itself with its task. Tools ask for parts by protocol, so they need not know any kind of robot.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import torch

from vecrl.env.task import VecTask, runtime_of
from vecrl.env.varied import main_actor
from vecrl.sim.actor import Actor

if TYPE_CHECKING:
    from vecrl.robots.trajectory import Trajectory

TOUCH_FORCE = 1.0  # N; a link that bears more is touching something


class Axis(NamedTuple):
    name: str
    unit: str
    low: float
    high: float


@runtime_checkable
class Commands(Protocol):
    """What a policy is told to do. Tensors are (envs, axes)."""

    axes: Sequence[Axis]
    value: torch.Tensor  # a tool may write to it
    followed: torch.Tensor  # what the last action was an answer to

    def achieved(self) -> torch.Tensor: ...


@runtime_checkable
class Footfalls(Protocol):
    feet: torch.Tensor  # indices of links
    period: float  # s

    def touching(self) -> torch.Tensor: ...


@runtime_checkable
class Actuation(Protocol):
    robot: Actor
    num_actions: int


@runtime_checkable
class Following(Protocol):
    """Clips that the robot follows; see `locomotion.Motion`."""

    clips: Sequence["Trajectory"]
    first_frames: torch.Tensor
    num_frames: int
    frame: torch.Tensor
    dof_pos: torch.Tensor
    dof_vel: torch.Tensor
    root_quat: torch.Tensor
    lead: torch.Tensor

    def body_error(self) -> torch.Tensor: ...


@runtime_checkable
class Explaining(Protocol):
    """It turns actions into motion in a way that an export's runner does not, so the user must."""

    def for_export(self) -> dict[str, Any]:
        """Plain values for the manifest's `actions`. A `default_pose` among them goes under `joints`."""


@runtime_checkable
class Places(Protocol):
    def place_at(self, x: float, y: float) -> str:
        """What the ground there is called, or "". It reads no tensor, so any thread may ask."""


def register(task: VecTask, part: object) -> None:
    """It counts for as long as the task holds on to it."""
    runtime_of(task).parts[part] = None


def commands_of(task: VecTask) -> Commands | None:
    return next(iter(_parts(task, Commands)), None)


def gaits_of(task: VecTask) -> list[Footfalls]:
    return _parts(task, Footfalls)


def motion_of(task: VecTask) -> Following | None:
    return next(iter(_parts(task, Following)), None)


def explanations_of(task: VecTask) -> dict[str, Any]:
    return {key: value for part in _parts(task, Explaining) for key, value in part.for_export().items()}


def longest_episode(task: VecTask, time_out: int) -> int:
    """In control steps. An episode ends with its clip."""
    motion = motion_of(task)
    return min(time_out, max(len(clip.dof_pos) for clip in motion.clips) - 1) if motion else time_out


def places_of(task: VecTask) -> list[Places]:
    return _parts(task, Places)


def robot_of(task: VecTask) -> Actor:
    """The actor that has motors, or else the one with the most joints."""
    return next((motors.robot for motors in _parts(task, Actuation)), main_actor(task.sim))


def _parts(task: VecTask, protocol: type) -> list[Any]:
    return [part for part in runtime_of(task).parts if isinstance(part, protocol)]
