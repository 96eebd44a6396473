"""What belongs to one block of environments: its column of the table, and its scratch space."""

import warp as wp

from .algebra import Mat3, Spatial, SpatialMatrix, Symmetric, Vec3
from .lanes import Real
from .mechanisms.data import Island, Lever, Reading, Row, Turning
from .quaternions import Quat
from .spatial import RigidInertia

Table = wp.array[Real]


@wp.struct
class Frame:
    quat: Quat
    rotation: Mat3
    velocity: Spatial


@wp.struct
class Touch:
    """Where the first shape of a pair comes nearest to the second."""

    point: Vec3  # on the first shape, from its body's origin
    normal: Vec3  # the way that the first is pushed
    gap: Real


@wp.struct
class Contact:
    """A point at which some lane touches. In the other lanes its weight is zero.

    Until the solve, `error_step` holds its velocity and the first number of `hessian` its gap, for `bounces`.
    """

    body: int
    other: int  # the body that is pushed the opposite way, or -1 if that cannot move
    link: int  # these two feel the force, unless they are -1
    other_link: int
    point: Vec3  # from the body's origin
    normal: Vec3
    friction: Real
    weight: Real  # MuJoCo's `efc_D`
    sliding_weight: Real
    error: Vec3  # J a - aref: the point's relative acceleration, less the reference acceleration
    error_step: Vec3  # how `error` changes along the search direction
    hessian: Symmetric  # of the cost by `error`, at the active-set method's last guess


@wp.struct
class Span:
    """A part of the list of contacts."""

    first: int
    end: int


@wp.struct
class JointTerms:
    """The forces on one joint, as functions of its acceleration a."""

    inertia: Real  # armature, damping and the spring resist with inertia a + passive_force
    passive_force: Real
    drive_force: Real  # the drive gives drive_force - drive_slope a, kept between least_drive and most_drive
    drive_slope: Real
    least_drive: Real
    most_drive: Real
    friction_force: Real  # dry friction resists with clip(friction_force + friction_slope a, friction_limit)
    friction_slope: Real
    friction_limit: Real
    friction_trial: Real  # the force that `solve_active_set` last guessed, before clipping
    limit_reference: Real  # the nearer limit resists with limit_weight (a - limit_reference) ...
    limit_weight: Real
    limit_side: Real  # ... if that pushes this way: +1 or -1
    any_friction: bool  # in some lane
    any_limit: bool


@wp.struct
class Pivot:
    """What the ABA's backward pass keeps of one dof: -U / D and 1 / D, in Featherstone's symbols."""

    response: Spatial  # the dof's acceleration rises by response . (acceleration of what carries it)
    inverse_inertia: Real


@wp.struct
class Kink:
    """A dof whose force is not linear along the search direction, in some lane."""

    dof: int
    saturates: Real  # 1 where its drive is one of the reasons


@wp.struct
class Conjugate:
    """One dof's share of the vectors of the conjugate gradient method."""

    solution: Real
    residual: Real
    search: Real
    tree_image: Real  # the search vector times the trees' part of the Newton matrix
    image: Real  # and times all of it


@wp.struct
class Lists:
    """Scratch space whose length depends on what can touch. The launch is handed those that are not local."""

    contacts: wp.array[Contact]
    tangents: wp.array[Vec3]  # of each contact, if cones are pyramids
    touches: wp.array[Touch]
    corners: wp.array[wp.vec4]
    conjugate: wp.array[Conjugate]
    turnings: wp.array[Turning]  # of each contact, if any resists turning
    pool: wp.array[Real]  # holds the arrays of `mechanisms`


@wp.struct
class WorkArrays:
    """Nothing in them outlives a physics step, and some share their memory: see `workspace`."""

    # Per body.
    origin: wp.array[Vec3]
    frame: wp.array[Frame]
    offset: wp.array[Vec3]  # from the parent's origin
    inertia: wp.array[RigidInertia]
    force: wp.array[Spatial]  # RNEA's force on the body: the bias force, to which Newton's method adds I a
    motion: wp.array[Spatial]  # an acceleration on its way from the root to the leaves
    load: wp.array[Spatial]  # a force on its way from the leaves to the root; in the ABA, the bias force
    articulated_inertia: wp.array[SpatialMatrix]  # what contacts and children add to `inertia` ...
    is_added_to: wp.array[int]  # ... and to `load`, if anything
    # Per dof.
    axis: wp.array[Vec3]
    terms: wp.array[JointTerms]
    pivot: wp.array[Pivot]
    acceleration: wp.array[Real]
    gradient: wp.array[Real]
    curvature: wp.array[Real]  # what the joint adds to the Newton matrix's diagonal
    direction: wp.array[Real]
    kinks: wp.array[Kink]
    # Per tree.
    spans: wp.array[Span]
    unsolved: wp.array[Real]  # 1 in the lanes where Newton's method must go on from `solve_active_set`
    # As in `Lists`.
    contacts: wp.array[Contact]
    tangents: wp.array[Vec3]
    touches: wp.array[Touch]
    corners: wp.array[wp.vec4]
    conjugate: wp.array[Conjugate]
    long_contacts: wp.array[Contact]  # takes the place of `contacts`, if that is short and runs full
    turnings: wp.array[Turning]
    pool: wp.array[Real]
    # In the pool.
    islands: wp.array[Island]  # per tree
    levers: wp.array[Lever]
    columns: wp.array[int]
    readings: wp.array[Reading]  # per transmission
    rows: wp.array[Row]
    jacobian: wp.array[Real]  # per entry of a line
    arms: wp.array[Vec3]  # of both points of each weld, since the frames do not last through the solve
    drags: wp.array[SpatialMatrix]  # per box in a fluid
    solution: wp.array[Real]  # per place in the matrix
    masses: wp.array[Real]
    matrix: wp.array[Real]
    # On a CPU: see `prefetch`.
    next_table: wp.array[Real]
    rows_fetched: int


Workspace = wp.ref[WorkArrays]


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
