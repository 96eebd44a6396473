"""Rigid-body inertia, and how motions, forces and inertias shift from one origin to another."""

import warp as wp

from .algebra import (
    Mat3,
    Spatial,
    SpatialMatrix,
    Symmetric,
    Vec3,
    add,
    add_cross,
    add_cross_columns,
    columns,
    cross3,
    cross_columns,
    mul,
    transposed,
    upper_triangle,
)
from .lanes import Real


@wp.struct
class RigidInertia:
    mass: Real
    moment: Vec3  # mass times the centre of mass
    rotational: Symmetric  # about the origin


@wp.func
def apply_inertia(inertia: RigidInertia, motion: Spatial) -> Spatial:
    return Spatial(
        add_cross(inertia.rotational * motion.angular, inertia.moment, motion.linear),
        add_cross(motion.linear * inertia.mass, motion.angular, inertia.moment),
    )


@wp.func
def add_rigid(m: SpatialMatrix, inertia: RigidInertia) -> SpatialMatrix:
    h = inertia.moment
    c = m.coupling
    coupling = Mat3(
        Vec3(c.x.x, c.x.y + h.z, c.x.z - h.y),
        Vec3(c.y.x - h.z, c.y.y, c.y.z + h.x),
        Vec3(c.z.x + h.y, c.z.y - h.x, c.z.z),
    )
    linear = Symmetric(m.linear.diagonal + Vec3(inertia.mass, inertia.mass, inertia.mass), m.linear.off)
    return SpatialMatrix(m.angular + inertia.rotational, coupling, linear)


@wp.func
def motion_at(motion: Spatial, point: Vec3) -> Spatial:
    return Spatial(motion.angular, add_cross(motion.linear, motion.angular, point))


@wp.func
def force_from(force: Vec3, point: Vec3) -> Spatial:
    """What a force that acts at `point` is at the origin."""
    return Spatial(cross3(point, force), force)


@wp.func
def force_from(wrench: Spatial, point: Vec3) -> Spatial:
    return Spatial(add_cross(wrench.angular, point, wrench.linear), wrench.linear)


@wp.func
def inertia_from(linear: Symmetric, point: Vec3) -> SpatialMatrix:
    """What an inertia that is felt at `point` is at the origin."""
    coupling = cross_columns(point, columns(linear))
    return SpatialMatrix(upper_triangle(cross_columns(point, transposed(coupling))), coupling, linear)


@wp.func
def inertia_from(m: SpatialMatrix, point: Vec3) -> SpatialMatrix:
    coupling = add_cross_columns(m.coupling, point, columns(m.linear))
    angular = transposed(add_cross_columns(columns(m.angular), point, transposed(m.coupling)))
    return SpatialMatrix(upper_triangle(add_cross_columns(angular, point, transposed(coupling))), coupling, m.linear)
