"""Solves with the Newton matrix in linear time, by Featherstone's articulated-body recursion.

The Hessian of a contact with something fixed is a 6x6 block on one body, and a joint's is one number on the
diagonal. So the Newton matrix is the mass matrix of a heavier tree, and neither of the two is ever formed.
"""

import warp as wp

from vecrl.physics.records import BALL_JOINTS, FREE_ROOTS

from .algebra import (
    Mat3,
    Spatial,
    SpatialMatrix,
    Symmetric,
    add,
    divide,
    factor,
    inner,
    mul,
    sub,
    symmetric_outer,
    transposed,
    upper_triangle,
    zero3,
    zero6,
)
from .data import Pivot, Workspace, read3, write
from .joints import add_dof_motion, along_dof, dof_column, has_free_root
from .lanes import compiled_with
from .spatial import as_matrix, force_from, inertia_from, motion_at
from .tables import Model, Tree


@wp.func
def add_to_body(work: Workspace, body: int, inertia: SpatialMatrix, load: Spatial) -> None:
    """For the next `eliminate`. The first one overwrites, which saves clearing and copying a matrix for each body."""
    if work.is_added_to[body] != 0:
        work.articulated[body] = work.articulated[body] + inertia
        work.load[body] = work.load[body] + load
    else:
        work.articulated[body] = inertia
        work.load[body] = load
        work.is_added_to[body] = 1


@wp.func
def eliminate(model: Model, tree: Tree, work: Workspace) -> None:
    """Leaves to root. Takes the inertias, `curvature` and `gradient`; gives `pivot` and a partial `direction`."""
    for index in range(tree.end_body - 1, tree.first_body - 1, -1):
        eliminate_body(model, work, index, zero6())


@wp.func
def accelerate(model: Model, tree: Tree, work: Workspace) -> None:
    """`eliminate` and `spread` for one tree, with each body's `force` too. A free root is solved in one piece."""
    first = tree.first_body + wp.where(has_free_root(tree), 1, 0)
    for index in range(tree.end_body - 1, first - 1, -1):
        eliminate_body(model, work, index, work.force[index])
    if has_free_root(tree):
        accelerate_free_root(work, tree.first_body, tree.first_dof)
    for index in range(first, tree.end_body):
        spread_to_body(model, work, index, True)


@wp.func
def gathered(work: Workspace, body: int, force: Spatial) -> tuple[SpatialMatrix, Spatial]:
    """A body's own inertia and a force on it, with all that `add_to_body` gave."""
    inertia = as_matrix(work.inertia[body])
    if work.is_added_to[body] == 0:
        return inertia, force
    work.is_added_to[body] = 0
    return inertia + work.articulated[body], force + work.load[body]


@wp.func
def eliminate_body(model: Model, work: Workspace, index: int, force: Spatial) -> None:
    body = model.bodies[index]
    inertia, load = gathered(work, index, force)
    if body.end_dof == body.first_dof + 1:  # outside a loop, more of the matrix stays in registers
        inertia, load = eliminate_dof(model, work, body.first_dof, inertia, load)
    elif compiled_with(FREE_ROOTS) or compiled_with(BALL_JOINTS):
        for dof in range(body.end_dof - 1, body.first_dof - 1, -1):
            rest, carried = eliminate_dof(model, work, dof, inertia, load)
            inertia = rest
            load = carried
    if body.parent >= 0:
        offset = work.offset[index]
        add_to_body(work, body.parent, inertia_from(inertia, offset), force_from(load, offset))


@wp.func
def eliminate_dof(
    model: Model, work: Workspace, dof: int, inertia: SpatialMatrix, load: Spatial
) -> tuple[SpatialMatrix, Spatial]:
    column = dof_column(model, work, dof, inertia)
    inverse_inertia = 1.0 / (along_dof(model, work, dof, column) + work.curvature[dof])
    response = column * -inverse_inertia
    residual = work.gradient[dof] + along_dof(model, work, dof, load)
    work.pivot[dof] = Pivot(response, inverse_inertia)
    work.direction[dof] = -(residual * inverse_inertia)
    return inertia + symmetric_outer(response, column), load + response * residual


@wp.func
def accelerate_free_root(work: Workspace, body: int, dof: int) -> None:
    """Its dofs are along the world's axes: three that slide, then three that turn."""
    inertia, load = gathered(work, body, work.force[body])
    sliding = factor(inertia.linear + Symmetric(read3(work.curvature, dof), zero3()))
    rows = transposed(inertia.coupling)
    carried = Mat3(divide(rows.x, sliding), divide(rows.y, sliding), divide(rows.z, sliding))
    push = divide(load.linear + read3(work.gradient, dof), sliding)
    turning = inertia.angular + Symmetric(read3(work.curvature, dof + 3), zero3())
    torque = inertia.coupling * push - (load.angular + read3(work.gradient, dof + 3))
    angular = divide(torque, factor(turning - upper_triangle(inertia.coupling * carried)))
    linear = (push + carried * angular) * -1.0
    write(work.direction, dof, linear)
    write(work.direction, dof + 3, angular)
    work.motion[body] = Spatial(angular, linear)


@wp.func
def eliminate_again(model: Model, tree: Tree, work: Workspace) -> None:
    """The same for the gradient in `conjugate`, with the pivots that `eliminate` left."""
    for index in range(tree.first_body, tree.end_body):
        work.load[index] = zero6()
    for index in range(tree.end_body - 1, tree.first_body - 1, -1):
        body = model.bodies[index]
        load = work.load[index]
        for dof in range(body.end_dof - 1, body.first_dof - 1, -1):
            residual = work.conjugate[dof].residual + along_dof(model, work, dof, load)
            work.direction[dof] = -(residual * work.pivot[dof].inverse_inertia)
            load = load + work.pivot[dof].response * residual
        if body.parent >= 0:
            work.load[body.parent] = work.load[body.parent] + force_from(load, work.offset[index])


@wp.func
def spread(model: Model, tree: Tree, work: Workspace, substitute: bool) -> None:
    """Root to leaves. Gives each body's `motion` along `direction`, which `substitute` first completes."""
    for index in range(tree.first_body, tree.end_body):
        spread_to_body(model, work, index, substitute)


@wp.func
def spread_to_body(model: Model, work: Workspace, index: int, substitute: bool) -> None:
    body = model.bodies[index]
    motion = zero6()
    if body.parent >= 0:
        motion = motion_at(work.motion[body.parent], work.offset[index])
    for dof in range(body.first_dof, body.end_dof):
        if substitute:
            work.direction[dof] = work.direction[dof] + inner(work.pivot[dof].response, motion)
        motion = add_dof_motion(model, work, dof, motion, work.direction[dof])
    work.motion[index] = motion
