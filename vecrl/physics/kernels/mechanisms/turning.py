"""Contacts that also resist turning: MuJoCo's condim 4 and 6.

The relative turning, times its friction over the sliding friction, is more of the same slip. So the cone's cost is as
in `cone`, with a longer tangent, and the pyramid has two more edges for each axis.
"""

import warp as wp

from vecrl.physics.records import LEAST_FRICTION, TURNING

from ..algebra import (
    Mat3,
    Spatial,
    SpatialMatrix,
    Vec3,
    add,
    cross3,
    inner,
    mul,
    outer3,
    scaled_identity,
    splat,
    sub,
    symmetric_outer,
    zero3,
)
from ..cone import cone_state
from ..contact_cost import can_move, contact_gradient, has_pyramids
from ..data import Contact, Workspace
from ..lanes import at_least, compiled_with, lane_sqrt, real
from ..pyramid import edge_weights, pyramid_hessian
from ..tables import Model, Pair
from .data import Turning


@wp.func
def resists_turning(work: Workspace, slot: int) -> bool:
    if compiled_with(TURNING):
        return work.turnings[slot].axes > 0
    return False


@wp.func
def begin_turning(work: Workspace, pair: Pair, slot: int) -> None:
    """Completes a contact that has just been listed."""
    body = work.contacts[slot].body
    other = work.contacts[slot].other
    spin = work.frame[body].velocity.angular * 1.0
    if can_move(other):
        spin = spin - work.frame[other].velocity.angular
    work.turnings[slot] = Turning(pair.turning_axes, pair.turning_friction, spin * pair.softness.damping, zero3())


@wp.func
def relative_turning(work: Workspace, slot: int) -> Vec3:
    """How `motion` turns the contact's first body, less the same for the other."""
    body = work.contacts[slot].body
    other = work.contacts[slot].other
    if can_move(other):
        return work.motion[body].angular - work.motion[other].angular
    return work.motion[body].angular


@wp.func
def turning_error(work: Workspace, slot: int) -> Spatial:
    return Spatial(work.turnings[slot].error, work.contacts[slot].error)


@wp.func
def contact_wrench(model: Model, work: Workspace, slot: int) -> Spatial:
    """Minus the torque and the force on any contact's first body, at its point."""
    if resists_turning(work, slot):
        error = turning_error(work, slot)
        return turning_hessian(model, work, slot, error) * error
    return Spatial(zero3(), contact_gradient(model, work, slot))


@wp.func
def turning_hessian(model: Model, work: Workspace, slot: int, error: Spatial) -> SpatialMatrix:
    """The cost is of the second degree along any ray, so its gradient is this times the error."""
    if has_pyramids(model):
        return turning_pyramid(work.contacts[slot], work.turnings[slot], work.tangents[slot], error)
    return turning_cone(work.contacts[slot], work.turnings[slot], model.impedance_ratio, error)


@wp.func
def turning_cone(contact: Contact, turning: Turning, ratio: float, error: Spatial) -> SpatialMatrix:
    normal = contact.normal
    mu = at_least(contact.friction, LEAST_FRICTION)
    about = (turning.friction[0] * turning.friction[0]) / (mu * mu)
    across = (turning.friction[1] * turning.friction[1]) / (mu * mu)
    metric = scaled_identity(across) + symmetric_outer(normal * (about - across), normal)
    depth = inner(error.linear, normal)
    tangent = Spatial(metric * error.angular, error.linear - normal * depth)
    length = lane_sqrt(at_least(inner(tangent.linear, tangent.linear) + inner(tangent.angular, error.angular), 0.0))
    upright = Contact()
    upright.normal = splat(wp.vec3(1.0, 0.0, 0.0))
    upright.friction = mu
    upright.weight = contact.weight
    upright.sliding_weight = contact.sliding_weight
    state = cone_state(upright, ratio, Vec3(depth, length, real(0.0)))
    slip = tangent * state.inverse_t
    face = Spatial(zero3(), normal) + slip * -mu
    stuck = SpatialMatrix(
        scaled_identity(across * state.across) + symmetric_outer(normal * ((about - across) * state.across), normal),
        Mat3(zero3(), zero3(), zero3()),
        scaled_identity(state.across) + symmetric_outer(normal * -state.across, normal),
    )
    return stuck + symmetric_outer(slip * -state.across, slip) + symmetric_outer(face * state.stiffness, face)


@wp.func
def turning_pyramid(contact: Contact, turning: Turning, tangent: Vec3, error: Spatial) -> SpatialMatrix:
    normal = contact.normal
    depth = inner(error.linear, normal)
    angular = scaled_identity(real(0.0))
    lean = zero3()
    weight = real(0.0)
    for index in range(turning.axes):
        axis = normal * turning.friction[0]
        if index == 1:
            axis = tangent * turning.friction[1]
        elif index == 2:
            axis = cross3(normal, tangent) * turning.friction[1]
        both, difference = edge_weights(contact, depth, inner(axis, error.angular))
        angular = angular + symmetric_outer(axis * both, axis)
        lean = lean + axis * difference
        weight = weight + both
    linear = pyramid_hessian(contact, tangent, error.linear) + symmetric_outer(normal * weight, normal)
    return SpatialMatrix(angular, outer3(lean, normal), linear)
