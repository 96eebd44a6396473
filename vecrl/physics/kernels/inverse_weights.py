"""Inverse weights, MuJoCo's `body_invweight0` and `dof_invweight0`: inverse inertias at the reference pose.

They scale the softness of constraints, so that a heavy robot sinks no deeper than a light one. They follow each
environment's own masses and armature.
"""

import warp as wp

from vecrl.physics.records import BEARABLE

from .aba import aba_backward
from .algebra import (
    Mat3,
    SpatialMatrix,
    Vec3,
    add,
    inner,
    mul,
    scaled_identity,
    symmetric_outer,
    transposed,
    zero3,
    zero6,
)
from .data import Table, Workspace
from .joints import add_dof_motion, has_free_root
from .kinematics import reference_kinematics
from .lanes import Real, at_least, if_less, real, smaller
from .rnea import body_inertia, centre_of_mass
from .scales import arm_to
from .spatial import inertia_from
from .tables import Model, Tree

LIGHTEST_LIMB = 48.0  # a tree's mass times a link's inverse weight. Real robots' feet reach 40, and stay as in MuJoCo


@wp.func
def compute_inverse_weights(model: Model, tree: Tree, table: Table, work: Workspace) -> None:
    zero = real(0.0)
    reference_kinematics(model, tree, work)
    for index in range(tree.first_body, tree.end_body):
        work.inertia[index] = body_inertia(model, table, work, index)
    for dof in range(tree.first_dof, tree.end_dof):
        work.curvature[dof] = table[model.row.armature + dof]
        work.gradient[dof] = zero
    aba_backward(model, tree, work)
    mass = real(0.0)
    for index in range(tree.first_body + wp.where(has_free_root(tree), 0, 1), tree.end_body):
        mass = mass + work.inertia[index].mass
    table[model.row.moving_mass + model.bodies[tree.first_body].tree] = mass

    # From the root down, replace each body's articulated inertia by its mobility, J M^-1 J^T.
    for index in range(tree.first_body, tree.end_body):
        body = model.bodies[index]
        mobility = SpatialMatrix(scaled_identity(zero), Mat3(zero3(), zero3(), zero3()), scaled_identity(zero))
        if body.parent >= 0:
            mobility = dual(inertia_from(dual(work.articulated_inertia[body.parent]), work.offset[index] * -1.0))
        for dof in range(body.first_dof, body.end_dof):
            pivot = work.pivot[dof]
            axis = add_dof_motion(model, work, dof, zero6(), real(1.0))
            carried = mobility * pivot.response
            own = pivot.inverse_inertia + inner(pivot.response, carried)
            table[model.row.dof_inverse_weight + dof] = own
            mobility = mobility + symmetric_outer(axis, carried) + symmetric_outer(carried + axis * own, axis)
        work.articulated_inertia[index] = mobility
        for dof in range(body.first_dof, body.end_dof - 2, 3):  # a ball or a free joint has no preferred axis
            row = model.row.dof_inverse_weight + dof
            mean = (table[row] + table[row + 1] + table[row + 2]) / 3.0
            for same in range(row, row + 3):
                table[same] = mean
        eased = real(1.0)
        if body.link >= 0:
            weight = inverse_weight_at(mobility, centre_of_mass(model, table, work, index)) * body.softness_scale
            table[model.row.body_inverse_weight + index] = weight
            eased = smaller(softest(model, index, mass) / at_least(weight, 1e-30), eased)
        for dof in range(body.first_dof, body.end_dof):
            own = table[model.row.dof_inverse_weight + dof]
            limit = own * eased
            if model.dofs[dof].is_rotational == 0:
                limit = smaller(own, softest(model, index, mass))
            table[model.row.limit_inverse_weight + dof] = limit

    for index in range(tree.first_link, tree.end_link):
        link = model.links[index]
        carrier = link.body
        weight = table[model.row.body_inverse_weight + carrier]
        if link.weighed_apart != 0:
            point = arm_to(model, table, work, carrier, link.weighed_at)
            weight = inverse_weight_at(work.articulated_inertia[carrier], point)
        table[model.row.link_inverse_weight + index] = smaller(weight, softest(model, carrier, mass))


@wp.func
def softest(model: Model, index: int, tree_mass: Real) -> Real:
    """A light link may have to bear its whole tree. One on a slide does so through a stop, with no lever between."""
    if model.follows_mujoco != 0:
        return real(1e30)
    body = model.bodies[index]
    slides = bool(False)
    if body.end_dof == body.first_dof + 1:
        dof = body.first_dof
        slides = model.dofs[dof].is_rotational == 0
    return wp.where(slides, BEARABLE, LIGHTEST_LIMB) / at_least(tree_mass, 1e-30)


@wp.func
def dual(m: SpatialMatrix) -> SpatialMatrix:
    """Swaps the angular and linear parts, after which a mobility shifts just as an inertia does."""
    return SpatialMatrix(m.linear, transposed(m.coupling), m.angular)


@wp.func
def inverse_weight_at(at_origin: SpatialMatrix, point: Vec3) -> Real:
    mobility = dual(inertia_from(dual(at_origin), point * -1.0))
    linear = mobility.linear.diagonal
    angular = mobility.angular.diagonal
    moving = (linear.x + linear.y + linear.z) / 3.0
    turning = (angular.x + angular.y + angular.z) / 3.0
    # A wheel on a fixed axle cannot move its centre, and would otherwise be infinitely hard.
    return if_less(moving, turning * 1e-9, turning, moving)
