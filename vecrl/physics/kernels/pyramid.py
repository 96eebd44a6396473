"""The cost of one contact with a pyramidal friction cone, through its first two derivatives.

Each of the four edges, normal +- mu tangent, costs weight x^2 / 2 while the error x along it is negative.
"""

import warp as wp

from .algebra import Symmetric, Vec3, add, add_outer, add_scaled, cross3, inner, mul, sub, symmetric_outer
from .data import Contact
from .lanes import Real, if_less, real


@wp.func
def edge_weights(contact: Contact, normal: Real, sideways: Real) -> tuple[Real, Real]:
    """The sum and the difference of two opposite edges' weights, given the error's parts along them."""
    zero = real(0.0)
    ahead = if_less(normal + sideways, zero, contact.weight, zero)
    behind = if_less(normal - sideways, zero, contact.weight, zero)
    return ahead + behind, ahead - behind


@wp.func
def in_pyramid(contact: Contact, tangent: Vec3, v: Vec3) -> Vec3:
    """The parts of v along the normal, and along the two tangents times the friction."""
    side = tangent * contact.friction
    return Vec3(inner(v, contact.normal), inner(v, side), inner(v, cross3(contact.normal, side)))


@wp.func
def local_hessian(contact: Contact, error: Vec3) -> Symmetric:
    sum_y, difference_y = edge_weights(contact, error.x, error.y)
    sum_z, difference_z = edge_weights(contact, error.x, error.z)
    return Symmetric(Vec3(sum_y + sum_z, sum_y, sum_z), Vec3(real(0.0), difference_z, difference_y))


@wp.func
def pyramid_gradient(contact: Contact, tangent: Vec3) -> Vec3:
    error = in_pyramid(contact, tangent, contact.error)
    local = local_hessian(contact, error) * error
    return contact.normal * local.x + (tangent * local.y + cross3(contact.normal, tangent) * local.z) * contact.friction


@wp.func
def pyramid_hessian(contact: Contact, tangent: Vec3, error: Vec3) -> Symmetric:
    local = local_hessian(contact, in_pyramid(contact, tangent, error))
    x = contact.normal
    y = tangent * contact.friction
    z = cross3(x, y)
    hessian = symmetric_outer(add_scaled(add_scaled(x * local.diagonal.x, y, local.off.z), z, local.off.y), x)
    hessian = add_outer(hessian, add_scaled(x * local.off.z, y, local.diagonal.y), y)
    return add_outer(hessian, add_scaled(x * local.off.y, z, local.diagonal.z), z)


@wp.func
def pyramid_derivatives(contact: Contact, tangent: Vec3, step: Real) -> tuple[Real, Real]:
    rate = in_pyramid(contact, tangent, contact.error_step)
    error = in_pyramid(contact, tangent, contact.error + contact.error_step * step)
    change = local_hessian(contact, error) * rate
    return inner(change, error), inner(change, rate)
