"""A contact as the solver sees it: its cost under the scene's cone, and how it moves and loads its two bodies."""

import warp as wp

from vecrl.physics.records import CONES, COUPLING, PYRAMIDS

from .algebra import Symmetric, Vec3, add, mul, sub
from .cone import cone_derivatives, cone_gradient, cone_hessian
from .data import Contact, Workspace
from .lanes import Real, compiled_with
from .pyramid import pyramid_derivatives, pyramid_gradient, pyramid_hessian
from .spatial import force_from, motion_at
from .tables import Model


@wp.func
def has_pyramids(model: Model) -> bool:
    return compiled_with(PYRAMIDS) and (not compiled_with(CONES) or model.pyramidal != 0)


@wp.func
def can_move(other: int) -> bool:
    """Of a contact's other body."""
    return compiled_with(COUPLING) and other >= 0


@wp.func
def contact_gradient(model: Model, work: Workspace, slot: int) -> Vec3:
    """Minus the force on the contact's first body."""
    if has_pyramids(model):
        return pyramid_gradient(work.contacts[slot], work.tangents[slot])
    return cone_gradient(work.contacts[slot], model.impedance_ratio)


@wp.func
def contact_hessian(model: Model, work: Workspace, slot: int) -> Symmetric:
    if has_pyramids(model):
        return pyramid_hessian(work.contacts[slot], work.tangents[slot], work.contacts[slot].error)
    return cone_hessian(work.contacts[slot], model.impedance_ratio)


@wp.func
def contact_derivatives(model: Model, work: Workspace, slot: int, step: Real) -> tuple[Real, Real]:
    """The cost's slope and curvature along `error_step`, after `step` of it."""
    if has_pyramids(model):
        return pyramid_derivatives(work.contacts[slot], work.tangents[slot], step)
    return cone_derivatives(work.contacts[slot], model.impedance_ratio, step)


@wp.func
def point_on_other(work: Workspace, body: int, other: int, point: Vec3) -> Vec3:
    return point + (work.origin[body] - work.origin[other])


@wp.func
def contact_velocity(work: Workspace, contact: Contact) -> Vec3:
    """That of its point on its first body, less the same on the other. It needs the frames."""
    body = contact.body
    other = contact.other
    velocity = motion_at(work.frame[body].velocity, contact.point).linear
    if can_move(other):
        on_other = point_on_other(work, body, other, contact.point)
        velocity = velocity - motion_at(work.frame[other].velocity, on_other).linear
    return velocity


@wp.func
def relative_motion(work: Workspace, slot: int) -> Vec3:
    """How `motion` moves the contact's point on its first body, less the same on the other."""
    body = work.contacts[slot].body
    other = work.contacts[slot].other
    point = work.contacts[slot].point
    motion = motion_at(work.motion[body], point).linear
    if can_move(other):
        motion = motion - motion_at(work.motion[other], point_on_other(work, body, other, point)).linear
    return motion


@wp.func
def add_contact_load(work: Workspace, slot: int, force: Vec3) -> None:
    body = work.contacts[slot].body
    other = work.contacts[slot].other
    point = work.contacts[slot].point
    work.load[body] = work.load[body] + force_from(force, point)
    if can_move(other):
        work.load[other] = work.load[other] + force_from(force * -1.0, point_on_other(work, body, other, point))
