"""Solves with the Newton matrix in linear time, by Featherstone's articulated-body recursion.

The Hessian of a contact with something fixed is a 6x6 block on one body, and a joint's is one number on the
diagonal. So the Newton matrix is the mass matrix of a heavier tree, and neither of the two is ever formed.
"""

import warp as wp

from .algebra import Spatial, SpatialMatrix, add, inner, mul, symmetric_outer, zero6
from .data import Pivot, Workspace
from .joints import add_dof_motion, along_dof, dof_column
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
        body = model.bodies[index]
        inertia = as_matrix(work.inertia[index])
        load = zero6()
        if work.is_added_to[index] != 0:
            inertia = inertia + work.articulated[index]
            load = work.load[index]
            work.is_added_to[index] = 0
        for dof in range(body.end_dof - 1, body.first_dof - 1, -1):
            column = dof_column(model, work, dof, inertia)
            inverse_inertia = 1.0 / (along_dof(model, work, dof, column) + work.curvature[dof])
            response = column * -inverse_inertia
            residual = work.gradient[dof] + along_dof(model, work, dof, load)
            work.pivot[dof] = Pivot(response, inverse_inertia)
            work.direction[dof] = -(residual * inverse_inertia)
            inertia = inertia + symmetric_outer(response, column)
            load = load + response * residual
        if body.parent >= 0:
            offset = work.offset[index]
            add_to_body(work, body.parent, inertia_from(inertia, offset), force_from(load, offset))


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
        body = model.bodies[index]
        motion = zero6()
        if body.parent >= 0:
            motion = motion_at(work.motion[body.parent], work.offset[index])
        for dof in range(body.first_dof, body.end_dof):
            if substitute:
                work.direction[dof] = work.direction[dof] + inner(work.pivot[dof].response, motion)
            motion = add_dof_motion(model, work, dof, motion, work.direction[dof])
        work.motion[index] = motion
