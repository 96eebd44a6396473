"""`Marker`: what a task has drawn in the viewer and in video, beyond its actors."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from vecrl.errors import VecrlError
from vecrl.frames import Batch
from vecrl.sim.actor import Actor

Kind = Literal["sphere", "box", "cylinder", "arrow", "line", "axes", "ghost"]

YELLOW = (1.0, 0.8, 0.1)
GREEN = (0.2, 0.8, 0.3)
UPRIGHT = (0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Marker:
    """Create one with a method below, in `compute_markers`. Nothing touches it, and no ray sensor sees it.

    Positions are in the world's frame. Each argument is one value for all environments, or a tensor with a row for
    each. A second dimension draws several, as with a `pos` of shape (envs, count, 3). `color` is red, green and blue,
    each from 0 to 1.
    """

    kind: Kind
    arguments: dict[str, Any]
    actor: Actor | None = None  # of a ghost
    reached: torch.Tensor | None = None  # of a goal

    @classmethod
    def sphere(cls, pos: Batch, radius: Batch = 0.05, *, color: Batch = YELLOW, visible: Batch = True) -> "Marker":
        return cls("sphere", {"pos": pos, "radius": radius, "color": color, "visible": visible})

    @classmethod
    def goal(cls, pos: Batch, radius: float, quat: Batch | None = None, *, reached: torch.Tensor) -> "Marker":
        """A ball that turns from yellow to green once it is `reached`. With `quat`, a cube of that half width."""
        if not torch.is_tensor(reached) or reached.dtype != torch.bool or reached.ndim != 1:
            raise VecrlError("Marker.goal: reached must be a bool tensor, with one for each environment.")
        color = torch.stack([torch.where(reached, *pair) for pair in zip(GREEN, YELLOW, strict=True)], dim=-1)
        shape = (
            cls.sphere(pos, radius, color=color) if quat is None else cls.box(pos, [2 * radius] * 3, quat, color=color)
        )
        return replace(shape, reached=reached)

    @classmethod
    def ghost(cls, actor: Actor, pos: Batch, quat: Batch, dof_pos: Batch = 0.0, *, visible: Batch = True) -> "Marker":
        """A see-through copy of `actor`, with that pose of its root. `dof_pos` is (envs, dofs)."""
        if not isinstance(actor, Actor):
            raise VecrlError(f"Marker.ghost takes an actor, such as self.sim.actor('robot'), not {actor!r}.")
        return cls("ghost", {"pos": pos, "quat": quat, "dof_pos": dof_pos, "visible": visible}, actor)

    @classmethod
    def box(
        cls, pos: Batch, size: Batch, quat: Batch = UPRIGHT, *, color: Batch = YELLOW, visible: Batch = True
    ) -> "Marker":
        """`size` is the full extent along x, y and z."""
        return cls("box", {"pos": pos, "size": size, "quat": quat, "color": color, "visible": visible})

    @classmethod
    def cylinder(
        cls,
        pos: Batch,
        radius: Batch,
        length: Batch,
        quat: Batch = UPRIGHT,
        *,
        color: Batch = YELLOW,
        visible: Batch = True,
    ) -> "Marker":
        """`length` runs along z. A short one is a disc."""
        shape = {"pos": pos, "radius": radius, "length": length, "quat": quat}
        return cls("cylinder", shape | {"color": color, "visible": visible})

    @classmethod
    def arrow(
        cls, pos: Batch, vector: Batch, radius: Batch = 0.01, *, color: Batch = YELLOW, visible: Batch = True
    ) -> "Marker":
        """From `pos` to `pos + vector`. `radius` is its shaft's."""
        return cls("arrow", {"pos": pos, "vector": vector, "radius": radius, "color": color, "visible": visible})

    @classmethod
    def line(cls, points: Batch, radius: Batch = 0.005, *, color: Batch = YELLOW, visible: Batch = True) -> "Marker":
        """Through `points`, which is (envs, count, 3), or (count, 3) for all. A hidden point leaves a gap."""
        return cls("line", {"points": points, "radius": radius, "color": color, "visible": visible})

    @classmethod
    def axes(cls, pos: Batch, quat: Batch = UPRIGHT, length: Batch = 0.2, *, visible: Batch = True) -> "Marker":
        """A frame's x, y and z axes, as red, green and blue arrows."""
        return cls("axes", {"pos": pos, "quat": quat, "length": length, "visible": visible})
