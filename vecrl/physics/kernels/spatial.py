"""Rigid-body inertia, and how motions, forces and inertias shift from one origin to another."""

import warp as wp

from .algebra import (
    Mat3,
    Spatial,
    SpatialMatrix,
    Symmetric,
    Vec3,
    add,
    columns,
    cross3,
    cross_columns,
    mul,
    scaled_identity,
    sub,
    transposed,
    upper_triangle,
)
from .lanes import Real, real


@wp.struct
class RigidInertia:
    mass: Real
    moment: Vec3  # mass times the centre of mass
    rotational: Symmetric  # about the origin


@wp.func
def apply_inertia(inertia: RigidInertia, motion: Spatial) -> Spatial:
    return Spatial(
        inertia.rotational * motion.angular + cross3(inertia.moment, motion.linear),
        motion.linear * inertia.mass - cross3(inertia.moment, motion.angular),
    )


@wp.func
def as_matrix(inertia: RigidInertia) -> SpatialMatrix:
    h = inertia.moment
    zero = real(0.0)
    coupling = Mat3(Vec3(zero, h.z, -h.y), Vec3(-h.z, zero, h.x), Vec3(h.y, -h.x, zero))
    return SpatialMatrix(inertia.rotational, coupling, scaled_identity(inertia.mass))


@wp.func
def motion_at(motion: Spatial, point: Vec3) -> Spatial:
    return Spatial(motion.angular, motion.linear + cross3(motion.angular, point))


@wp.func
def force_from(force: Vec3, point: Vec3) -> Spatial:
    """What a force that acts at `point` is at the origin."""
    return Spatial(cross3(point, force), force)


@wp.func
def force_from(wrench: Spatial, point: Vec3) -> Spatial:
    return Spatial(wrench.angular + cross3(point, wrench.linear), wrench.linear)


@wp.func
def inertia_from(linear: Symmetric, point: Vec3) -> SpatialMatrix:
    """What an inertia that is felt at `point` is at the origin."""
    coupling = cross_columns(point, columns(linear))
    return SpatialMatrix(upper_triangle(cross_columns(point, transposed(coupling))), coupling, linear)


@wp.func
def inertia_from(m: SpatialMatrix, point: Vec3) -> SpatialMatrix:
    coupling = m.coupling + cross_columns(point, columns(m.linear))
    change = cross_columns(point, transposed(m.coupling)) + transposed(cross_columns(point, transposed(coupling)))
    return SpatialMatrix(m.angular + upper_triangle(change), coupling, m.linear)
