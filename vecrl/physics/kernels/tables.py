"""The model, which all environments share. `vecrl.physics.model` fills these structs, field for field."""

import warp as wp

from vecrl.physics.layout import FIELDS

from .lanes import Real
from .mechanisms.tables import MechanismTables
from .softness import Softness

# The first row of each field of the table.
Rows = wp.struct(type("Rows", (), {"__annotations__": dict.fromkeys(FIELDS, int), "__module__": __name__}))


@wp.struct
class Tree:
    """One actor, or all of them together, as ranges in the other tables."""

    first_body: int
    end_body: int
    first_dof: int
    first_joint: int  # the first dof after a free root's six
    end_dof: int
    first_link: int
    end_link: int
    first_frame: int
    end_frame: int
    first_ground_pair: int
    end_ground_pair: int
    first_body_pair: int
    end_body_pair: int
    down: wp.vec3


@wp.struct
class Body:
    tree: int
    parent: int
    link: int  # which holds its mass; -1 if it has none
    link_pos: wp.vec3
    first_dof: int  # it has one, or a ball joint's three, or a free root's six
    end_dof: int
    has_hinge: int
    pos: wp.vec3  # in the parent's frame
    quat: wp.vec4
    half_turned_quat: wp.vec4  # `quat` with the joint at pi
    cone_angle: float  # the limit of a ball joint, or zero
    gravity_compensation: float
    softness_scale: float
    scale_row: int  # of the table, or zero if it is not an actor's only body
    tumbles: int  # whether it is a free body on its own
    principal_axes: wp.vec4
    moments: wp.vec3  # in rising order, over the middle one


@wp.struct
class Dof:
    is_rotational: int  # or else prismatic
    axis: wp.vec3
    resists: int  # whether it has joint terms; a free root's seldom do
    reference: float
    stiffness: float
    spring_position: float
    target_range: wp.vec2
    margin: float
    limit: Softness
    friction_weight: float
    friction_damping: float


@wp.struct
class Link:
    """A link or a site, on its body."""

    body: int
    pos: wp.vec3
    quat: wp.vec4
    weighed_apart: int  # whether its inverse weight is taken at `weighed_at`, and not at the body's centre of mass
    weighed_at: wp.vec3
    force_point: wp.vec3  # from `pos`, along the body's axes; zero for the link that has the body's centre of mass
    frame: int  # the link's place among the frames


@wp.struct
class Part:
    """A link in its tree. A merged one has a share of its body's mass."""

    parent: int
    mass_share: float
    offset: wp.vec3  # of its centre of mass from the body's. This and its inertia are along the body's axes
    moments: wp.vec3  # per unit mass
    products: wp.vec3


@wp.struct
class Bound:
    """A capsule in a body's frame."""

    pos: wp.vec3
    half: wp.vec3  # from its centre to one end
    radius: float
    reach: float


@wp.struct
class Shape:
    kind: int
    body: int  # -1 for a ground
    link: int
    moves: int
    is_ellipsoid: int  # of a hull: `size` then has its radii, and only terrain meets its vertices
    pos: wp.vec3  # in the body's frame
    axes: wp.mat33  # as rows
    size: wp.vec3
    reach: float  # the radius of a sphere around it
    thickness: float  # half of its least
    bound: Bound
    first_vertex: int
    end_vertex: int
    friction_share: float  # of its link's friction
    file_friction: float  # its link's, as an MJCF file gave it


@wp.struct
class Pair:
    first: int  # shapes
    second: int
    margin: float
    softness: Softness
    frictionless: int
    mixing: int
    friction_shares: wp.vec2  # of each link's friction
    least_friction: float
    turning_axes: int
    turning_friction: wp.vec2  # torsional, and rolling
    deepest: float  # the overlap that no impact may exceed, or zero for any


@wp.struct
class BodyPair:
    first: int
    second: int
    first_bound: Bound
    second_bound: Bound
    margin: float
    sweeps: int  # whether fast shapes are also tested where they would meet
    first_pair: int
    end_pair: int


@wp.struct
class Face:
    a: wp.vec3
    b: wp.vec3
    c: wp.vec3
    normal: wp.vec3


@wp.struct
class Ridge:
    start: wp.vec3
    end: wp.vec3
    outward: wp.vec3
    face_normal: wp.vec3  # of one of its two faces


@wp.struct
class TerrainTables:
    """Lengths are in cells from `origin`. Cell (i, j) has the entries from starts[i size[1] + j] to the next start."""

    origin: wp.vec3
    scale: float  # cells per metre
    size: wp.vec2i
    footprint: wp.vec2  # where the surface ends; it starts at (1, 1)
    bottom: float
    faces: wp.array[Face]
    face_starts: wp.array[int]
    face_ids: wp.array[int]
    ridges: wp.array[Ridge]
    ridge_starts: wp.array[int]
    ridge_ids: wp.array[int]
    tops: wp.array[float]
    levels: wp.array[float]
    ceilings: wp.array[float]
    ceiling_starts: wp.array[int]


@wp.struct
class DampingSteps:
    in_solve: float  # these two are dt or zero
    after_solve: float
    unsteadiness: float  # 2 dt if it is neither, and otherwise -dt: see `stiff_joints`


@wp.struct
class ContactFilter:
    """The contact forces that one actor's links get from some others."""

    first_link: int
    end_link: int
    others: wp.array[int]  # 1 for those that count: the ground, and then each link
    blocks: wp.array2d[Real]  # laid out as the table is, with three rows for each of its links


@wp.struct
class ModelTables:
    trees: wp.array[Tree]
    forest: Tree
    bodies: wp.array[Body]
    dofs: wp.array[Dof]
    joint_dofs: wp.array[int]  # the dofs that are not a free root's
    links: wp.array[Link]
    parts: wp.array[Part]
    touching_links: wp.array[int]  # those that can feel a contact
    frames: wp.array[Link]
    shapes: wp.array[Shape]
    vertices: wp.array[wp.vec3]
    pairs: wp.array[Pair]
    body_pairs: wp.array[BodyPair]
    terrains: wp.array[TerrainTables]  # the terrain and the scenery; a call can point here, not to an argument
    initial_state: wp.array[float]
    row: Rows
    optional_rows: wp.vec2i
    busy_rows: wp.array[int]
    dt: float
    max_contacts: int
    ball_limits: int
    pyramidal: int
    impedance_ratio: float
    joint_damping: DampingSteps
    drive_damping: DampingSteps
    follows_mujoco: int  # or else heavy loads and deep overlaps are treated better
    stable_share: float  # of a joint's inertia: see `stiff_joints`
    armature_share: float
    slowest_tumble: float  # a squared spin, up to which a lone body takes Euler's step
    mechanisms: MechanismTables
    contact_filters: wp.array[ContactFilter]  # none until somebody asks


# A copy of these at each call would triple the time that CUDA takes to compile.
Model = wp.ref[ModelTables]
Terrain = wp.ref[TerrainTables]
