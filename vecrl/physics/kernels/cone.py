"""The cost of one contact with an elliptic friction cone, through its first two derivatives.

Split the contact's error into n along the normal and a part of length t across it. With weight w, friction mu and
impedance ratio k, the cost is

    0                                       apart:    n >= mu t
    w (n^2 + k t^2) / 2                     stuck:    k t < -mu n
    w (n - mu t)^2 / (2 (1 + mu^2 / k))     sliding:  otherwise

and the contact's force is minus its gradient.
"""

import warp as wp

from .algebra import Symmetric, Vec3, add, add_outer, add_scaled, inner, mul, scaled_identity, sub
from .data import Contact
from .lanes import Real, at_least, if_less, if_positive, lane_sqrt, real


@wp.struct
class ConeState:
    """With slip = tangent * inverse_t and face = normal - mu slip:

    gradient = stiffness depth normal + across tangent
    Hessian  = stiffness face face^T + across (1 - normal normal^T - slip slip^T)
    """

    tangent: Vec3
    inverse_t: Real  # zero when stuck
    depth: Real
    stiffness: Real
    across: Real


@wp.func
def cone_state(contact: Contact, ratio: float, error: Vec3) -> ConeState:
    zero = real(0.0)
    mu = contact.friction
    n = inner(error, contact.normal)
    tangent = add_scaled(error, contact.normal, -n)
    t = lane_sqrt(inner(tangent, tangent))
    sliding = if_less(t * ratio, -(mu * n), zero, real(1.0))
    inverse_t = sliding / at_least(t, 1e-12)
    depth = n - sliding * mu * t
    stiffness = if_less(n, mu * t, if_positive(sliding, contact.sliding_weight, contact.weight), zero)
    across = stiffness * ((1.0 - sliding) * ratio - depth * mu * inverse_t)
    return ConeState(tangent, inverse_t, depth, stiffness, across)


@wp.func
def cone_gradient(contact: Contact, ratio: float) -> Vec3:
    state = cone_state(contact, ratio, contact.error)
    return add_scaled(state.tangent * state.across, contact.normal, state.stiffness * state.depth)


@wp.func
def cone_hessian(contact: Contact, ratio: float) -> Symmetric:
    return hessian_of(contact, cone_state(contact, ratio, contact.error))


@wp.func
def primal_dual_cone_hessian(contact: Contact, ratio: float, error: Vec3, pull: Vec3, trust: float) -> Symmetric:
    """The Hessian at a blend of `error` and of the error at which a stuck contact gives `pull`."""
    stuck = at_least(contact.weight * ratio, 1e-30)
    implied = add_scaled(pull, contact.normal, inner(pull, contact.normal) * (ratio - 1.0))
    state = cone_state(contact, ratio, add_scaled(error * trust, implied, (1.0 - trust) / stuck))
    state.across = state.across * (trust * stuck / (stuck - (1.0 - trust) * state.across))
    return hessian_of(contact, state)


@wp.func
def hessian_of(contact: Contact, state: ConeState) -> Symmetric:
    slip = state.tangent * state.inverse_t
    face = add_scaled(contact.normal, slip, -contact.friction)
    hessian = add_outer(scaled_identity(state.across), contact.normal * -state.across, contact.normal)
    return add_outer(add_outer(hessian, slip * -state.across, slip), face * state.stiffness, face)


@wp.func
def cone_derivatives(contact: Contact, ratio: float, step: Real) -> tuple[Real, Real]:
    """The cost's slope and curvature along `error_step`, after `step` of it."""
    rate = contact.error_step
    state = cone_state(contact, ratio, contact.error + rate * step)
    normal = inner(rate, contact.normal)
    tangent = inner(rate, state.tangent)
    slip = tangent * state.inverse_t
    face = normal - slip * contact.friction
    slope = state.stiffness * state.depth * normal + state.across * tangent
    return slope, state.stiffness * face * face + state.across * (inner(rate, rate) - normal * normal - slip * slip)
