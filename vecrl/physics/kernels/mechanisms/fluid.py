"""MuJoCo's inertia-box model of a fluid: viscous and quadratic drag along each principal axis of a link."""

import warp as wp

from ..algebra import (
    Mat3,
    Spatial,
    SpatialMatrix,
    Symmetric,
    Vec3,
    add,
    mul,
    splat,
    sub,
    symmetric_outer,
    transposed,
)
from ..data import Workspace
from ..lanes import magnitude
from ..quaternions import to_matrix
from ..spatial import force_from, inertia_from, motion_at
from ..tables import Model
from .lines import arm_of, quat_of


@wp.func
def resistance(axes: Mat3, velocity: Vec3, viscous: float, drag: wp.vec3) -> Symmetric:
    """The matrix with viscous + drag |speed| along each of the axes."""
    own = transposed(axes) * velocity
    x = symmetric_outer(axes.x * (viscous + magnitude(own.x) * drag[0]), axes.x)
    y = symmetric_outer(axes.y * (viscous + magnitude(own.y) * drag[1]), axes.y)
    return x + y + symmetric_outer(axes.z * (viscous + magnitude(own.z) * drag[2]), axes.z)


@wp.func
def add_fluid_forces(model: Model, work: Workspace) -> None:
    """Adds them to the bias forces. If they are implicit, `drags` gets their slopes by the bodies' velocities."""
    step = model.mechanisms.fluid_step
    for index in range(model.mechanisms.boxes.shape[0]):
        box = model.mechanisms.boxes[index]
        body = box.mount.body
        arm = arm_of(work, box.mount)
        axes = to_matrix(quat_of(work, box.mount))
        spin = work.frame[body].velocity.angular
        flow = motion_at(work.frame[body].velocity, arm).linear - splat(box.wind)
        torque = resistance(axes, spin, box.turning_viscous, box.turning_drag) * spin
        force = resistance(axes, flow, box.viscous, box.drag) * flow
        work.force[body] = work.force[body] + force_from(Spatial(torque, force), arm)
        if step > 0.0:
            slope = inertia_from(resistance(axes, flow, box.viscous * step, box.drag * (2.0 * step)), arm)
            turning = resistance(axes, spin, box.turning_viscous * step, box.turning_drag * (2.0 * step))
            work.drags[index] = SpatialMatrix(slope.angular + turning, slope.coupling, slope.linear)
