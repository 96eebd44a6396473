"""Featherstone's articulated-body algorithm (ABA), which solves H `direction` = -`gradient` in linear time.

The Hessian of a contact with something fixed is a 6x6 block on one body, and a joint's is one number on the
diagonal. So the Newton matrix H is the mass matrix of a heavier tree, and neither of the two is ever formed.
"""

import warp as wp

from vecrl.physics.records import BALL_JOINTS, FREE_ROOTS

from .algebra import (
    Mat3,
    Spatial,
    SpatialMatrix,
    Symmetric,
    add,
    inner,
    ldl_factor,
    ldl_solve,
    mul,
    sub,
    symmetric_outer,
    transposed,
    upper_triangle,
    zero3,
    zero6,
)
from .data import Pivot, Workspace, read3, write
from .joints import add_dof_motion, dof_column, has_free_root, project_on_dof
from .lanes import compiled_with
from .spatial import as_matrix, force_from, inertia_from, motion_at
from .tables import Model, Tree


@wp.func
def add_to_articulated_body(work: Workspace, body: int, inertia: SpatialMatrix, load: Spatial) -> None:
    """Adds to its inertia and bias force. The first call overwrites, which saves clearing a matrix for each body."""
    if work.is_added_to[body] != 0:
        work.articulated_inertia[body] = work.articulated_inertia[body] + inertia
        work.load[body] = work.load[body] + load
    else:
        work.articulated_inertia[body] = inertia
        work.load[body] = load
        work.is_added_to[body] = 1


@wp.func
def aba_backward(model: Model, tree: Tree, work: Workspace) -> None:
    """Leaves to root. Takes the inertias, `curvature` and `gradient`; gives `pivot` and a partial `direction`."""
    for index in range(tree.end_body - 1, tree.first_body - 1, -1):
        aba_backward_body(model, work, index, zero6())


@wp.func
def aba(model: Model, tree: Tree, work: Workspace) -> None:
    """Both passes for one tree, with each body's `force` as a bias force. A free root is solved in one piece."""
    first = tree.first_body + wp.where(has_free_root(tree), 1, 0)
    for index in range(tree.end_body - 1, first - 1, -1):
        aba_backward_body(model, work, index, work.force[index])
    if has_free_root(tree):
        solve_free_root(work, tree.first_body, tree.first_dof)
    for index in range(first, tree.end_body):
        forward_body(model, work, index, True)


@wp.func
def take_articulated_body(work: Workspace, body: int, force: Spatial) -> tuple[SpatialMatrix, Spatial]:
    """A body's articulated inertia and bias force: its own, plus what was added to it, which this clears."""
    inertia = as_matrix(work.inertia[body])
    if work.is_added_to[body] == 0:
        return inertia, force
    work.is_added_to[body] = 0
    return inertia + work.articulated_inertia[body], force + work.load[body]


@wp.func
def aba_backward_body(model: Model, work: Workspace, index: int, force: Spatial) -> None:
    body = model.bodies[index]
    inertia, load = take_articulated_body(work, index, force)
    if body.end_dof == body.first_dof + 1:  # outside a loop, more of the matrix stays in registers
        inertia, load = aba_backward_dof(model, work, body.first_dof, inertia, load)
    elif compiled_with(FREE_ROOTS) or compiled_with(BALL_JOINTS):
        for dof in range(body.end_dof - 1, body.first_dof - 1, -1):
            rest, carried = aba_backward_dof(model, work, dof, inertia, load)
            inertia = rest
            load = carried
    if body.parent >= 0:
        offset = work.offset[index]
        add_to_articulated_body(work, body.parent, inertia_from(inertia, offset), force_from(load, offset))


@wp.func
def aba_backward_dof(
    model: Model, work: Workspace, dof: int, inertia: SpatialMatrix, load: Spatial
) -> tuple[SpatialMatrix, Spatial]:
    """In Featherstone's symbols, `column` is U, `inverse_inertia` is 1 / D, and `residual` is -u."""
    column = dof_column(model, work, dof, inertia)
    inverse_inertia = 1.0 / (project_on_dof(model, work, dof, column) + work.curvature[dof])
    response = column * -inverse_inertia
    residual = work.gradient[dof] + project_on_dof(model, work, dof, load)
    work.pivot[dof] = Pivot(response, inverse_inertia)
    work.direction[dof] = -(residual * inverse_inertia)
    return inertia + symmetric_outer(response, column), load + response * residual


@wp.func
def solve_free_root(work: Workspace, body: int, dof: int) -> None:
    """Solves its 6x6 system by a Schur complement. The dofs are three translations, then three rotations."""
    inertia, load = take_articulated_body(work, body, work.force[body])
    sliding = ldl_factor(inertia.linear + Symmetric(read3(work.curvature, dof), zero3()))
    rows = transposed(inertia.coupling)
    carried = Mat3(ldl_solve(rows.x, sliding), ldl_solve(rows.y, sliding), ldl_solve(rows.z, sliding))
    push = ldl_solve(load.linear + read3(work.gradient, dof), sliding)
    turning = inertia.angular + Symmetric(read3(work.curvature, dof + 3), zero3())
    torque = inertia.coupling * push - (load.angular + read3(work.gradient, dof + 3))
    angular = ldl_solve(torque, ldl_factor(turning - upper_triangle(inertia.coupling * carried)))
    linear = (push + carried * angular) * -1.0
    write(work.direction, dof, linear)
    write(work.direction, dof + 3, angular)
    work.motion[body] = Spatial(angular, linear)


@wp.func
def aba_backward_bias(model: Model, tree: Tree, work: Workspace) -> None:
    """The backward pass for bias forces alone: it takes the residual in `conjugate`, and reuses each `pivot`."""
    for index in range(tree.first_body, tree.end_body):
        work.load[index] = zero6()
    for index in range(tree.end_body - 1, tree.first_body - 1, -1):
        body = model.bodies[index]
        load = work.load[index]
        for dof in range(body.end_dof - 1, body.first_dof - 1, -1):
            residual = work.conjugate[dof].residual + project_on_dof(model, work, dof, load)
            work.direction[dof] = -(residual * work.pivot[dof].inverse_inertia)
            load = load + work.pivot[dof].response * residual
        if body.parent >= 0:
            work.load[body.parent] = work.load[body.parent] + force_from(load, work.offset[index])


@wp.func
def aba_forward(model: Model, tree: Tree, work: Workspace) -> None:
    """Root to leaves. Completes `direction` by back-substitution, and gives each body's `motion` along it."""
    for index in range(tree.first_body, tree.end_body):
        forward_body(model, work, index, True)


@wp.func
def propagate_accelerations(model: Model, tree: Tree, work: Workspace) -> None:
    """Sets each body's `motion` to its Jacobian times `direction`."""
    for index in range(tree.first_body, tree.end_body):
        forward_body(model, work, index, False)


@wp.func
def forward_body(model: Model, work: Workspace, index: int, substitute: bool) -> None:
    body = model.bodies[index]
    motion = zero6()
    if body.parent >= 0:
        motion = motion_at(work.motion[body.parent], work.offset[index])
    for dof in range(body.first_dof, body.end_dof):
        if substitute:
            work.direction[dof] = work.direction[dof] + inner(work.pivot[dof].response, motion)
        motion = add_dof_motion(model, work, dof, motion, work.direction[dof])
    work.motion[index] = motion
