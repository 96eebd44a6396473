"""The cost of one contact with an elliptic friction cone, through its first two derivatives.

Split the contact's error into n along the normal and a part of length t across it. With weight w, friction mu and
impedance ratio k, the cost is

    0                                       apart:    n >= mu t
    w (n^2 + k t^2) / 2                     stuck:    k t < -mu n
    w (n - mu t)^2 / (2 (1 + mu^2 / k))     sliding:  otherwise

and the contact's force is minus its gradient.
"""

import warp as wp

from .algebra import Symmetric, Vec3, add, inner, mul, scaled_identity, sub, symmetric_outer
from .data import Contact
from .lanes import Real, at_least, if_less, lane_sqrt, real
from .softness import IMPEDANCE_RATIO


@wp.struct
class ConeState:
    gradient: Vec3
    # The Hessian is: stiffness face face^T + across (1 - normal normal^T - slip slip^T).
    stiffness: Real
    across: Real
    face: Vec3
    slip: Vec3  # the unit direction of sliding, or zero when stuck


@wp.func
def cone_state(contact: Contact, error: Vec3) -> ConeState:
    zero = real(0.0)
    mu = contact.friction
    n = inner(error, contact.normal)
    tangent = error - contact.normal * n
    t = lane_sqrt(inner(tangent, tangent))
    sliding = if_less(t * IMPEDANCE_RATIO, -(mu * n), zero, real(1.0))
    inverse_t = sliding / at_least(t, 1e-12)
    depth = n - sliding * mu * t
    stiffness = if_less(n, mu * t, contact.weight / (1.0 + sliding * mu * mu * (1.0 / IMPEDANCE_RATIO)), zero)
    across = stiffness * ((1.0 - sliding) * IMPEDANCE_RATIO - depth * mu * inverse_t)
    slip = tangent * inverse_t
    gradient = contact.normal * (stiffness * depth) + tangent * across
    return ConeState(gradient, stiffness, across, contact.normal - slip * mu, slip)


@wp.func
def cone_hessian(contact: Contact, state: ConeState) -> Symmetric:
    normal_part = symmetric_outer(contact.normal * -state.across, contact.normal)
    slip_part = symmetric_outer(state.slip * -state.across, state.slip)
    face_part = symmetric_outer(state.face * state.stiffness, state.face)
    return scaled_identity(state.across) + normal_part + slip_part + face_part


@wp.func
def cone_curvature(contact: Contact, state: ConeState, step: Vec3) -> Real:
    """step^T Hessian step."""
    normal = inner(step, contact.normal)
    slip = inner(step, state.slip)
    face = inner(step, state.face)
    return state.stiffness * face * face + state.across * (inner(step, step) - normal * normal - slip * slip)
