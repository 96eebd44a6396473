"""The scratch space of mechanisms."""

import warp as wp

from ..algebra import Spatial, Vec3
from ..lanes import Real


@wp.struct
class Reading:
    """Of a transmission."""

    length: Real
    speed: Real


@wp.struct
class Row:
    """It resists its line's acceleration with `pull`, kept between `least` and `most`."""

    pull: Real  # at the solver's present accelerations
    weight: Real  # how fast that rises with the line's acceleration
    least: Real
    most: Real
    rate: Real  # the line's acceleration along the search direction
    late_damping: Real  # times dt: see `implicit_damping`


@wp.struct
class Turning:
    """The part of a contact that resists its bodies' relative turning."""

    axes: int  # none, the normal, or all three
    friction: wp.vec2  # about the normal, and across it
    error: Vec3
    error_step: Vec3


@wp.struct
class Lever:
    """A dof's place in Newton's matrix, and the motion that a unit of it gives to some frame."""

    place: int
    motion: Spatial


@wp.struct
class Island:
    """One tree's copy of the solver's state for its island: the trees that rows and contacts join it to."""

    first_place: int  # in Newton's matrix, of its island, in any lane
    label: Real  # the island's first tree
    live: Real  # 1 until it has converged
    first_part: Real  # the tree's shares of two sums over the island
    second_part: Real
    scale: Real
    descent: Real  # minus the cost's slope along the search direction
    body_slope: Real  # these two are the tree's own
    body_curvature: Real
    # The line search.
    searching: Real
    step: Real
    low: Real
    high: Real
    last_move: Real
