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

    @property
    def inverse(self) -> "Pose":
        return Pose.of(-np.asarray(self.pos) @ self.rotation, np.multiply(self.quat, (-1, -1, -1, 1)))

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
    # Turning is resisted about this many axes: none, the normal, or all three. The two frictions are lengths.
    # They are not compared, so that an old checkpoint's asset still equals its file's.
    turning_axes: int = field(default=0, compare=False)
    torsional_friction: float = field(default=0.0, compare=False)
    rolling_friction: float = field(default=0.0, compare=False)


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
    # The pose and the radii of the ellipsoid that a hull stands for. Only terrain and rays meet the hull.
    ellipsoid: tuple[Pose, Vector] | None = field(default=None, compare=False)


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
class Anchor:
    """A frame on a link, which may belong to another tree of the same MJCF file."""

    link: str | None  # None for the world, as the asset's own `pose` sees it
    pose: Pose = Pose()


@dataclass(frozen=True)
class Transmission:
    """A length, along which a force can act: a weighted sum of dofs' positions and of distances between anchors.

    A force on `site` acts through `gear`, a force and then a torque in the site's frame. That adds no length.
    """

    dofs: tuple[tuple[str, float], ...] = ()
    stretches: tuple[tuple[Anchor, Anchor, float], ...] = ()
    site: Anchor | None = None
    gear: tuple[float, float, float, float, float, float] = (0.0,) * 6

    @property
    def anchors(self) -> list[Anchor]:
        ends = [anchor for first, second, _ in self.stretches for anchor in (first, second)]
        return [*ends, self.site] if self.site else ends

    def times(self, factor: float) -> "Transmission":
        dofs = tuple((dof, weight * factor) for dof, weight in self.dofs)
        return replace(self, dofs=dofs, stretches=tuple((a, b, weight * factor) for a, b, weight in self.stretches))


@dataclass(frozen=True)
class Tendon:
    name: str
    transmission: Transmission
    limits: tuple[float, float] | None = None
    margin: float = 0.0
    limit_softness: Softness = Softness()
    stiffness: float = 0.0
    slack: tuple[float, float] = (0.0, 0.0)  # the lengths between which the spring gives no force
    damping: float = 0.0
    is_cable: bool = False  # whether its spring and damper only pull, and only when it is taut
    friction: float = 0.0
    friction_softness: Softness = Softness()


@dataclass(frozen=True)
class Weld:
    """Holds two anchors together. With a `torque_scale` of zero they may turn, as in MuJoCo's `connect`."""

    name: str
    first: Anchor
    second: Anchor
    torque_scale: float = 0.0
    softness: Softness = Softness()


@dataclass(frozen=True)
class Coupling:
    """Keeps one length at a polynomial in another's distance from `origin`. The constant term comes first."""

    name: str
    follower: Transmission
    leader: Transmission
    polynomial: tuple[float, float, float, float, float]
    origin: float = 0.0
    softness: Softness = Softness()


@dataclass(frozen=True)
class Fluid:
    """What an asset moves in. It drags on each link as on the box that has the same inertia."""

    density: float
    viscosity: float
    wind: Vector
    boxes: tuple[tuple[Anchor, Vector], ...]  # each with the lengths of its sides


@dataclass(frozen=True)
class Drive:
    """An actuator that a joint's own drive cannot stand for.

    Its force is gain * input + bias. Each of those two is a constant, a factor on the length, and one on the speed.
    The input is the control, or an activation that follows it.
    """

    transmission: Transmission
    gain: Vector
    bias: Vector = (0.0, 0.0, 0.0)
    force_range: tuple[float, float] | None = None
    dynamics: Literal["none", "integrator", "filter", "filterexact"] = "none"
    time_constant: float = 1.0
    activation_range: tuple[float, float] | None = None
    acts_early: bool = False  # whether the force uses the activation at the end of the step


@dataclass(frozen=True)
class Actuator:
    """Turns a control u into `scale * clip(u) + offset`: the joint's target if there is stiffness, else a force.

    With a `drive`, that is the drive's control instead, and `dof` is empty.
    """

    name: str
    dof: str
    scale: float
    offset: float = 0.0
    control_range: tuple[float, float] | None = None
    stiffness: float = 0.0
    damping: float = 0.0
    drive: Drive | None = None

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
    # These two are not compared either. The first is -1 for the root, and for every link of an old checkpoint's asset.
    parent: int = field(default=-1, compare=False)
    own_inertial: Inertial | None = field(default=None, compare=False)  # of a merged link with mass, in its own frame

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
    # What acts beyond the tree of joints. Something that spans two trees is listed in one of them.
    welds: tuple[Weld, ...] = ()
    couplings: tuple[Coupling, ...] = ()
    tendons: tuple[Tendon, ...] = ()
    fluid: Fluid | None = None
    # Whether MuJoCo, given only the file, would find the same masses, frames and shapes.
    as_written: bool = field(default=True, compare=False)
    asset_root: str = field(default="", compare=False)  # from the file's folder, for finding its visual meshes

    @property
    def dofs(self) -> list[Joint]:
        return [dof for joint in self.joints for dof in joint.dofs]

    @property
    def joints(self) -> list[Joint]:
        return [body.joint for body in self.bodies if body.joint]

    @property
    def drives(self) -> list[Drive]:
        return [actuator.drive for actuator in self.actuators if actuator.drive]

    @property
    def transmissions(self) -> list[Transmission]:
        coupled = [side for coupling in self.couplings for side in (coupling.follower, coupling.leader)]
        return [*coupled, *(each.transmission for each in self.tendons), *(each.transmission for each in self.drives)]

    @property
    def has_mechanisms(self) -> bool:
        return bool(self.welds or self.transmissions or self.fluid)

    def __repr__(self) -> str:
        mass = sum(body.inertial.mass for body in self.bodies)
        return f"Asset({self.name!r}, {mass:.4g} kg, {len(self.joints)} joints, {len(self.links)} links)"
