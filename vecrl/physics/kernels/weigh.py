"""Inverse weights: how readily each body and dof accelerates with every joint at zero.

They scale the softness of constraints, so that a heavy robot sinks no deeper than a light one. They follow each
environment's own masses and armature.
"""

import warp as wp

from .algebra import (
    Mat3,
    SpatialMatrix,
    add,
    inner,
    mul,
    scaled_identity,
    symmetric_outer,
    transposed,
    zero3,
    zero6,
)
from .articulated import eliminate
from .data import Frame, Model, Table, Tree, Workspace, read3
from .inertia import body_inertia
from .joints import add_dof_motion
from .kinematics import place_body, place_root
from .lanes import Real, if_less, real
from .quaternions import splat_quat, to_matrix
from .spatial import as_matrix, inertia_from


@wp.func
def weigh(model: Model, tree: Tree, table: Table, work: Workspace) -> None:
    zero = real(0.0)
    upright = splat_quat(wp.vec4(0.0, 0.0, 0.0, 1.0))
    place_root(model, tree, work, Frame(zero3(), upright, to_matrix(upright), zero6()))
    for index in range(tree.first_body, tree.end_body):
        if index > tree.first_body:
            place_body(model, work, index, zero, zero)
        work.articulated[index] = as_matrix(body_inertia(model, table, work, index))
    for dof in range(tree.first_dof, tree.end_dof):
        work.curvature[dof] = table[model.row.armature + dof]
        work.gradient[dof] = zero
    eliminate(model, tree, work)

    # From the root down, replace each body's articulated inertia by its mobility: acceleration per unit of force.
    for index in range(tree.first_body, tree.end_body):
        body = model.bodies[index]
        mobility = SpatialMatrix(scaled_identity(zero), Mat3(zero3(), zero3(), zero3()), scaled_identity(zero))
        if body.parent >= 0:
            mobility = dual(inertia_from(dual(work.articulated[body.parent]), work.offset[index] * -1.0))
        for dof in range(body.first_dof, body.end_dof):
            pivot = work.pivot[dof]
            axis = add_dof_motion(model, work, dof, zero6(), real(1.0))
            carried = mobility * pivot.response
            own = pivot.inverse_inertia + inner(pivot.response, carried)
            table[model.row.dof_inverse_weight + dof] = own
            mobility = mobility + symmetric_outer(axis, carried) + symmetric_outer(carried + axis * own, axis)
        work.articulated[index] = mobility
        com = work.frame[index].rotation * read3(table, model.row.com + 3 * body.link)
        at_com = dual(inertia_from(dual(mobility), com * -1.0))
        table[model.row.body_inverse_weight + index] = body_inverse_weight(at_com)


@wp.func
def dual(m: SpatialMatrix) -> SpatialMatrix:
    """Swaps the angular and linear parts, after which a mobility shifts just as an inertia does."""
    return SpatialMatrix(m.linear, transposed(m.coupling), m.angular)


@wp.func
def body_inverse_weight(mobility: SpatialMatrix) -> Real:
    linear = mobility.linear.diagonal
    angular = mobility.angular.diagonal
    moving = (linear.x + linear.y + linear.z) / 3.0
    turning = (angular.x + angular.y + angular.z) / 3.0
    # A wheel on a fixed axle cannot move its centre, and would otherwise be infinitely hard.
    return if_less(moving, turning * 1e-9, turning, moving)
