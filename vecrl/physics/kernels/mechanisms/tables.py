"""The model's mechanisms. `vecrl.physics.mechanism_tables` fills these structs, field for field."""

import warp as wp

from vecrl.physics.records import POOLED

from ..softness import Softness

# The first `Real` and the length of each array that lies in the pool.
Places = wp.struct(type("Places", (), {"__annotations__": dict.fromkeys(POOLED, wp.vec2i), "__module__": __name__}))


@wp.struct
class Mount:
    body: int  # these two are -1 for the world
    link: int
    pos: wp.vec3
    quat: wp.vec4


@wp.struct
class Entry:
    dof: int
    place: int
    weight: float  # the part that does not depend on the pose


@wp.struct
class Line:
    """A row of a Jacobian. Its entries are in the order of their dofs, after one whose dof is -1."""

    tree: int  # of its first dof
    first_entry: int
    end_entry: int


@wp.struct
class Stretch:
    first: Mount
    second: Mount
    weight: float
    # Its direction in the reference pose, along the axes of each end's root.
    first_direction: wp.vec3
    second_direction: wp.vec3


@wp.struct
class Transmission:
    """It has the line of the same index."""

    first_stretch: int
    end_stretch: int
    site: Mount  # on the world, if there is none
    force: wp.vec3
    torque: wp.vec3
    is_chain: int  # whether each of its dofs carries the next. As in MuJoCo, only then is its damping late


@wp.struct
class Equality:
    softness: Softness
    curving: float  # the share of the acceleration that the present velocities cause, which it makes up for
    most_correction: float  # of the acceleration that closes a gap
    line: int  # the first of its own
    row: int


@wp.struct
class Weld:
    equality: Equality
    first: Mount
    second: Mount
    torque_scale: float  # it has six rows, or three if this is zero


@wp.struct
class Coupling:
    equality: Equality
    follower: int  # transmissions
    leader: int
    origin: float
    constant: float
    factors: wp.vec4


@wp.struct
class Tendon:
    transmission: int
    spring_row: int  # each of these is -1 if there is none
    friction_row: int
    limit_row: int  # the upper limit has the next
    stiffness: float
    slack: wp.vec2
    damping: float
    is_cable: int
    stable_share: float
    friction: float
    friction_weight: float
    friction_damping: float
    limits: wp.vec2  # with the margin taken off
    limit: Softness


@wp.struct
class Drive:
    transmission: int
    row: int
    gain: wp.vec3
    bias: wp.vec3
    force_range: wp.vec2
    stable_share: float
    has_activation: int
    acts_early: int
    uptake: float  # in a step, the activation gains this share of the control ...
    decay: float  # ... and loses this share of itself
    activation_range: wp.vec2


@wp.struct
class FluidBox:
    """Along each of its axes, it resists a speed v with (viscous + drag |v|) v."""

    mount: Mount
    wind: wp.vec3
    viscous: float
    drag: wp.vec3
    turning_viscous: float
    turning_drag: wp.vec3


@wp.struct
class DofPlace:
    place: int  # in Newton's matrix
    mass_start: int  # the mass matrix has its entry for dof j at this index plus j


@wp.struct
class MechanismTables:
    entries: wp.array[Entry]
    lines: wp.array[Line]
    row_lines: wp.array[int]
    stretches: wp.array[Stretch]
    transmissions: wp.array[Transmission]
    welds: wp.array[Weld]
    couplings: wp.array[Coupling]
    tendons: wp.array[Tendon]
    drives: wp.array[Drive]
    boxes: wp.array[FluidBox]
    dof_places: wp.array[DofPlace]
    place_trees: wp.array[int]
    moving_trees: wp.array[int]  # in the order of their places
    tied_to: wp.array[int]  # for each tree, the first of those that rows join it to
    fluid_step: float  # dt if the fluid's drag is implicit, and otherwise zero
    places: Places
