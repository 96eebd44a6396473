"""What the stages pass to each other: the shared model, a block's column of the table, and its scratch space."""

import warp as wp

from vecrl.physics.layout import FIELDS

from .algebra import Mat3, Spatial, SpatialMatrix, Vec3
from .lanes import Real
from .quaternions import Quat
from .spatial import RigidInertia

# The first row of each field of the table.
Rows = wp.struct(type("Rows", (), {"__annotations__": dict.fromkeys(FIELDS, int), "__module__": __name__}))
Table = wp.array[Real]


@wp.struct
class Tree:
    """One actor, as ranges in the model's other tables."""

    first_body: int
    end_body: int
    first_dof: int
    first_joint: int  # the first dof after a free root's six
    end_dof: int
    first_link: int
    end_link: int
    first_shape: int
    end_shape: int
    down: wp.vec3


@wp.struct
class Body:
    parent: int
    link: int
    first_dof: int
    end_dof: int
    pos: wp.vec3  # in the parent's frame
    quat: wp.vec4
    half_turned_quat: wp.vec4  # `quat` with the joint at pi


@wp.struct
class Dof:
    turns: int  # or else it slides
    axis: wp.vec3


@wp.struct
class Link:
    body: int
    pos: wp.vec3
    quat: wp.vec4


@wp.struct
class Shape:
    kind: int
    body: int
    link: int
    pos: wp.vec3  # in the body's frame
    axes: wp.mat33  # as rows
    size: wp.vec3
    reach: float  # the radius of a sphere around it


@wp.struct
class Model:
    trees: wp.array[Tree]
    bodies: wp.array[Body]
    dofs: wp.array[Dof]
    links: wp.array[Link]
    shapes: wp.array[Shape]
    initial_state: wp.array[float]
    row: Rows
    dt: float
    max_contacts: int


@wp.struct
class Frame:
    pos: Vec3
    quat: Quat
    rotation: Mat3
    velocity: Spatial


@wp.struct
class Contact:
    """A point at which some lane touches. In the other lanes its weight is zero."""

    body: int
    link: int
    point: Vec3  # from the body's origin
    normal: Vec3
    friction: Real
    weight: Real
    sliding_weight: Real
    error: Vec3  # the point's acceleration, less the one that the contact asks for
    error_step: Vec3  # how `error` changes along the search direction


@wp.struct
class JointTerms:
    """The forces on one joint, as functions of its acceleration a."""

    inertia: Real  # armature and damping resist with inertia a + damping_force
    damping_force: Real
    drive_force: Real  # the drive gives clip(drive_force - drive_slope a, effort_limit)
    drive_slope: Real
    effort_limit: Real
    friction_force: Real  # dry friction resists with clip(friction_force + friction_slope a, friction_limit)
    friction_slope: Real
    friction_limit: Real
    limit_reference: Real  # the nearer limit resists with limit_weight (a - limit_reference) ...
    limit_weight: Real
    limit_side: Real  # ... if that pushes this way: +1 or -1
    any_friction: bool  # in some lane
    any_limit: bool


@wp.struct
class Pivot:
    """What eliminating one dof from the Newton matrix leaves behind."""

    response: Spatial  # the dof's acceleration rises by response . (acceleration of what carries it)
    inverse_inertia: Real


@wp.struct
class Workspace:
    """Local arrays of the kernel. Nothing in them outlives a physics step."""

    # Per body.
    frame: wp.array[Frame]
    offset: wp.array[Vec3]  # from the parent's origin
    inertia: wp.array[RigidInertia]
    force: wp.array[Spatial]  # what the body needs, beyond gravity and external forces, to accelerate as it does
    motion: wp.array[Spatial]  # an acceleration on its way from the root to the leaves
    load: wp.array[Spatial]  # a force on its way from the leaves to the root
    articulated: wp.array[SpatialMatrix]
    # Per dof.
    axis: wp.array[Vec3]
    terms: wp.array[JointTerms]
    pivot: wp.array[Pivot]
    acceleration: wp.array[Real]
    gradient: wp.array[Real]
    curvature: wp.array[Real]  # what the joint adds to the Newton matrix's diagonal
    direction: wp.array[Real]
    # In the order of the model's shapes.
    contacts: wp.array[Contact]


@wp.func
def read3(table: Table, row: int) -> Vec3:
    return Vec3(table[row], table[row + 1], table[row + 2])


@wp.func
def read_quat(table: Table, row: int) -> Quat:
    return Quat(read3(table, row), table[row + 3])


@wp.func
def write(table: Table, row: int, value: Real) -> None:
    # Adding zero turns -0 into 0. The sign of a zero is the one thing that a neighbour's contact can change.
    table[row] = value + 0.0


@wp.func
def write(table: Table, row: int, value: Vec3) -> None:
    write(table, row, value.x)
    write(table, row + 1, value.y)
    write(table, row + 2, value.z)


@wp.func
def write(table: Table, row: int, value: Quat) -> None:
    write(table, row, value.vector)
    write(table, row + 3, value.w)
