"""What an asset is: a tree of rigid bodies, the named links that ride on them, and their shapes.

Checkpoints store these classes field by field, so a new field needs a default that keeps an old asset's behaviour.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from vecrl.rotations import Array, matrix_from_quat, quat_multiply

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]
ShapeKind = Literal["sphere", "capsule", "box", "cylinder"]


def as_vector(values: ArrayLike) -> Vector:
    x, y, z = np.asarray(values, float).tolist()
    return x, y, z


@dataclass(frozen=True)
class Pose:
    pos: Vector = (0.0, 0.0, 0.0)
    quat: Quaternion = (0.0, 0.0, 0.0, 1.0)

    @classmethod
    def of(cls, pos: ArrayLike, quat: ArrayLike) -> "Pose":
        x, y, z, w = np.asarray(quat, float).tolist()
        return cls(as_vector(pos), (x, y, z, w))

    @property
    def rotation(self) -> Array:
        return matrix_from_quat(self.quat)

    def apply(self, point: ArrayLike) -> Array:
        return np.asarray(self.pos) + self.rotation @ np.asarray(point, float)

    def __matmul__(self, child: "Pose") -> "Pose":
        return Pose.of(self.apply(child.pos), quat_multiply(self.quat, child.quat))


@dataclass(frozen=True)
class Inertial:
    mass: float = 0.0
    com: Vector = (0.0, 0.0, 0.0)
    # About the centre of mass, along the axes of the frame that `com` is in.
    inertia: tuple[Vector, Vector, Vector] = ((0.0, 0.0, 0.0),) * 3

    @classmethod
    def of(cls, mass: float, com: ArrayLike, inertia: ArrayLike) -> "Inertial":
        x, y, z = map(as_vector, np.asarray(inertia, float))
        return cls(float(mass), as_vector(com), (x, y, z))


@dataclass(frozen=True)
class Shape:
    kind: ShapeKind
    # A box's half extents; otherwise (radius, radius, half length along z), a capsule's caps not counted.
    size: Vector
    pose: Pose = Pose()  # in its link's frame


@dataclass(frozen=True)
class Joint:
    """A joint with one degree of freedom. A limit of None is no limit."""

    name: str
    kind: Literal["hinge", "slide"]
    axis: Vector  # a unit vector in the child's frame
    lower: float | None = None
    upper: float | None = None
    effort_limit: float | None = None
    velocity_limit: float | None = None
    damping: float = 0.0
    friction: float = 0.0


@dataclass(frozen=True)
class Body:
    """A link together with every link that is fixed to it."""

    link: int  # the link whose frame is this body's
    parent: int  # -1 for the root
    pose: Pose  # in the parent's frame, with the joint at zero
    joint: Joint | None  # None for the root
    inertial: Inertial


@dataclass(frozen=True)
class Link:
    name: str
    body: int
    pose: Pose = Pose()  # in the body's frame
    shapes: tuple[Shape, ...] = ()
    sensed_by: int = -1  # the link above, if a contact sensor there feels this link too
    collision_meshes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Asset:
    """A robot or an object, ready for `Scene.add_actor`. Bodies and links are in depth-first order."""

    name: str
    bodies: tuple[Body, ...]
    links: tuple[Link, ...]

    @property
    def joints(self) -> list[Joint]:
        return [body.joint for body in self.bodies if body.joint]

    def __repr__(self) -> str:
        mass = sum(body.inertial.mass for body in self.bodies)
        return f"Asset({self.name!r}, {mass:.4g} kg, {len(self.joints)} joints, {len(self.links)} links)"
