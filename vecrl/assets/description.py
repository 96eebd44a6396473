"""What an asset is: a tree of rigid bodies, the named links that ride on them, and their shapes.

Checkpoints store these classes field by field, so a new field needs a default that keeps an old asset's behaviour.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from vecrl.support.rotations import Array, matrix_from_quat, quat_multiply

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]
ShapeKind = Literal["sphere", "capsule", "box", "cylinder", "hull"]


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
class Softness:
    """How a contact, a limit or dry friction yields, in MuJoCo's terms."""

    solref: tuple[float, float] = (0.02, 1.0)
    solimp: tuple[float, float, float, float, float] = (0.9, 0.95, 0.001, 0.5, 2.0)


@dataclass(frozen=True)
class Surface:
    """What a shape brings to a contact."""

    friction: float = 1.0
    frictionless: bool = False  # unless it meets a surface that is not, and does not outrank that one
    margin: float = 0.0
    softness: Softness = Softness()
    priority: int = 0
    contype: int = 1
    conaffinity: int = 1


@dataclass(frozen=True)
class Shape:
    kind: ShapeKind
    # The half extents of a box, or of the box around a hull; otherwise (radius, radius, half length along z),
    # a capsule's caps not counted.
    size: Vector
    pose: Pose = Pose()  # in its link's frame
    vertices: tuple[Vector, ...] = ()  # of a hull
    shortfall: float = 0.0  # how far its mesh sticks out of a hull
    surface: Surface = Surface()
    name: str = ""


@dataclass(frozen=True)
class Joint:
    """A limit of None is no limit. A ball's position is a rotation vector, and `upper` bounds its length."""

    name: str
    kind: Literal["hinge", "slide", "ball"]
    axis: Vector  # a unit vector in the child's frame
    lower: float | None = None
    upper: float | None = None
    effort_limit: float | None = None
    velocity_limit: float | None = None
    damping: float = 0.0
    friction: float = 0.0
    armature: float = 0.0
    stiffness: float = 0.0  # of a spring
    spring_position: float = 0.0
    reference: float | None = None  # where the file draws it, and so where it starts
    margin: float = 0.0  # a limit acts this much early
    limit_softness: Softness = Softness()
    friction_softness: Softness = Softness()

    @property
    def range(self) -> tuple[float, float]:
        return -np.inf if self.lower is None else self.lower, np.inf if self.upper is None else self.upper

    @property
    def start(self) -> float:
        return float(np.clip(0.0, *self.range)) if self.reference is None else self.reference

    @property
    def dofs(self) -> list["Joint"]:
        """One joint for each degree of freedom."""
        if self.kind != "ball":
            return [self]
        axes = zip("xyz", np.eye(3), strict=True)
        return [replace(self, name=f"{self.name}_{name}", axis=as_vector(axis), upper=None) for name, axis in axes]


@dataclass(frozen=True)
class Actuator:
    """Turns a control u into `scale * clip(u) + offset`: the joint's target if there is stiffness, else a force."""

    name: str
    dof: str
    scale: float
    offset: float = 0.0
    control_range: tuple[float, float] | None = None
    stiffness: float = 0.0
    damping: float = 0.0

    @property
    def range(self) -> tuple[float, float]:
        if self.control_range is None:
            return -np.inf, np.inf
        lower, upper = sorted(self.scale * control + self.offset for control in self.control_range)
        return lower, upper


@dataclass(frozen=True)
class Body:
    """A link together with every link that is fixed to it, in a frame at its joint."""

    link: int  # the link that carries the mass, whose axes are the body's; -1 between two joints of one link
    parent: int  # -1 for the root
    pose: Pose  # in the parent's frame, with the joint at zero
    joint: Joint | None  # None for the root
    inertial: Inertial  # in that link's frame
    gravity_compensation: float = 0.0
    softness_scale: float = 1.0  # of its contacts


@dataclass(frozen=True)
class Link:
    name: str
    body: int
    pose: Pose = Pose()  # in the body's frame
    shapes: tuple[Shape, ...] = ()
    sensed_by: int = -1  # the link above, if a contact sensor there feels this link too
    collision_meshes: tuple[str, ...] = ()  # unused, but saved checkpoints have it
    # Its contacts soften with how readily a point accelerates: this one, or else the body's centre of mass.
    weighed_at: Vector | None = None
    # In its own frame, if it has mass. Not compared, so that an old checkpoint's asset still equals its file's.
    own_com: Vector | None = field(default=None, compare=False)

    @property
    def friction(self) -> float:
        """That of its roughest shape."""
        return max((shape.surface.friction for shape in self.shapes), default=1.0)


@dataclass(frozen=True)
class Site:
    """A named frame with no mass or shape."""

    name: str
    link: int
    pose: Pose


@dataclass(frozen=True)
class ContactRules:
    """Which shapes of an MJCF file touch, beyond what their `contype` and `conaffinity` say."""

    excluded_links: tuple[tuple[str, str], ...] = ()
    shape_pairs: tuple[tuple[str, str, Surface], ...] = ()  # these always touch, with this surface
    filter_parents: bool = True


@dataclass(frozen=True)
class Asset:
    """A robot or an object, ready for `Scene.add_actor`. Bodies and links are in depth-first order."""

    name: str
    bodies: tuple[Body, ...]
    links: tuple[Link, ...]
    pose: Pose = Pose()  # of the root in an MJCF file's world
    anchored: bool = False  # whether the root is fixed to the world, or jointed to it
    # Only MJCF files give these five.
    free_joint: Joint | None = None  # the damping, armature and friction of a free root
    sites: tuple[Site, ...] = ()
    actuators: tuple[Actuator, ...] = ()
    keyframes: tuple[tuple[str, tuple[float, ...]], ...] = ()  # each a name, and a position for each dof
    contact_rules: ContactRules | None = None
    # Whether MuJoCo, given only the file, would find the same masses, frames and shapes.
    as_written: bool = field(default=True, compare=False)
    asset_root: str = field(default="", compare=False)  # from the file's folder, for finding its visual meshes

    @property
    def dofs(self) -> list[Joint]:
        return [dof for joint in self.joints for dof in joint.dofs]

    @property
    def joints(self) -> list[Joint]:
        return [body.joint for body in self.bodies if body.joint]

    def __repr__(self) -> str:
        mass = sum(body.inertial.mass for body in self.bodies)
        return f"Asset({self.name!r}, {mass:.4g} kg, {len(self.joints)} joints, {len(self.links)} links)"
