"""Featherstone's articulated-body algorithm (ABA), which solves H `direction` = -`gradient` in linear time.

The Hessian of a contact with something fixed is a 6x6 block on one body, and a joint's is one number on the
diagonal. So the Newton matrix H is the mass matrix of a heavier tree, and neither of the two is ever formed.
"""

import warp as wp

from .algebra import (
    Mat3,
    Spatial,
    SpatialMatrix,
    Symmetric,
    add,
    add_inner,
    add_outer,
    add_scaled,
    ldl_factor,
    ldl_solve,
    mul,
    sub,
    transposed,
    upper_triangle,
    zero3,
    zero6,
    zero6x6,
)
from .data import Pivot, Workspace, read3, write
from .joints import add_dof_motion, dof_column, has_free_root, project_on_dof
from .lanes import Real
from .prefetch import fetch_ahead
from .spatial import add_rigid, force_from, inertia_from, motion_at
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
    backward_bodies(model, work, tree.first_body, tree.end_body, False)


@wp.func
def aba(model: Model, tree: Tree, work: Workspace) -> None:
    """Both passes for one tree, with each body's `force` as a bias force. A free root is solved in one piece."""
    first = tree.first_body + wp.where(has_free_root(tree), 1, 0)
    backward_bodies(model, work, first, tree.end_body, True)
    if has_free_root(tree):
        solve_free_root(work, tree.first_body, tree.first_dof)
    for index in range(first, tree.end_body):
        forward_body(model, work, index, True)


@wp.func
def backward_bodies(model: Model, work: Workspace, first: int, end: int, is_biased: bool) -> None:
    left = int(end)
    while left > first:
        left = backward_chain(model, work, first, left, is_biased)


@wp.func
def backward_chain(model: Model, work: Workspace, first: int, end: int, is_biased: bool) -> int:
    """Goes back from `end` while each body's parent is the one before it. Returns the last body that it took.

    Along such a chain the articulated inertia stays in registers, which keeps a robot within the L1 cache.
    """
    inertia = zero6x6()
    load = zero6()
    for index in range(end - 1, first - 1, -1):
        fetch_ahead(model, work)
        whole, bias = take_articulated_body(work, index, inertia, load, is_biased)
        rest, carried = pass_to_parent(model, work, index, whole, bias)
        parent = model.bodies[index].parent
        if parent != index - 1 or index == first:
            if parent >= 0:
                add_to_articulated_body(work, parent, rest, carried)
            return index
        inertia = rest
        load = carried
    return first


@wp.func
def take_articulated_body(
    work: Workspace, body: int, inertia: SpatialMatrix, load: Spatial, is_biased: bool
) -> tuple[SpatialMatrix, Spatial]:
    """Adds the body's own inertia and bias force to those given, and what was added to it, which this clears."""
    whole = add_rigid(inertia, work.inertia[body])
    bias = load
    if is_biased:
        bias = load + work.force[body]
    if work.is_added_to[body] == 0:
        return whole, bias
    work.is_added_to[body] = 0
    return whole + work.articulated_inertia[body], bias + work.load[body]


@wp.func
def pass_to_parent(
    model: Model, work: Workspace, index: int, inertia: SpatialMatrix, load: Spatial
) -> tuple[SpatialMatrix, Spatial]:
    """What the parent feels through the body's joint, at its own origin."""
    body = model.bodies[index]
    first = body.first_dof
    if body.has_hinge != 0:
        # A hinge has a path without branches, on which more of the matrix stays in registers.
        axis = work.axis[first]
        offset = work.offset[index]
        column = Spatial(inertia.angular * axis, transposed(inertia.coupling) * axis)
        residual = add_inner(work.gradient[first], axis, load.angular)
        scale = pivot_on(work, first, column, add_inner(work.curvature[first], axis, column.angular), residual)
        # Shifting first gives the processor work while it waits for the pivot's division.
        moved = force_from(column, offset)
        response = moved * scale
        shifted = inertia_from(inertia, offset)
        return add_outer(shifted, response, moved), add_scaled(force_from(load, offset), response, residual)
    rest = wp.copy(inertia)
    carried = wp.copy(load)
    for dof in range(body.end_dof - 1, first - 1, -1):
        own_column = dof_column(model, work, dof, rest)
        own_inertia = work.curvature[dof] + project_on_dof(model, work, dof, own_column)
        own_residual = work.gradient[dof] + project_on_dof(model, work, dof, carried)
        own_response = own_column * pivot_on(work, dof, own_column, own_inertia, own_residual)
        rest = add_outer(rest, own_response, own_column)
        carried = add_scaled(carried, own_response, own_residual)
    if body.parent < 0:
        return rest, carried
    return inertia_from(rest, work.offset[index]), force_from(carried, work.offset[index])


@wp.func
def pivot_on(work: Workspace, dof: int, column: Spatial, inertia: Real, residual: Real) -> Real:
    """Takes U, D and -u, in Featherstone's symbols. Fills the dof's `pivot` and `direction`, and returns -1 / D."""
    scale = -1.0 / inertia
    work.pivot[dof] = Pivot(column * scale, -scale)
    work.direction[dof] = residual * scale
    return scale


@wp.func
def solve_free_root(work: Workspace, body: int, dof: int) -> None:
    """Solves its 6x6 system by a Schur complement. The dofs are three translations, then three rotations."""
    inertia, load = take_articulated_body(work, body, zero6x6(), zero6(), True)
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
            load = add_scaled(load, work.pivot[dof].response, residual)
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
    if body.has_hinge != 0:
        parent = body.parent
        hinge = body.first_dof
        carried = motion_at(work.motion[parent], work.offset[index])
        rate = dof_rate(work, hinge, carried, substitute)
        work.motion[index] = Spatial(add_scaled(carried.angular, work.axis[hinge], rate), carried.linear)
        return
    motion = zero6()
    if body.parent >= 0:
        motion = motion_at(work.motion[body.parent], work.offset[index])
    for dof in range(body.first_dof, body.end_dof):
        motion = add_dof_motion(model, work, dof, motion, dof_rate(work, dof, motion, substitute))
    work.motion[index] = motion


@wp.func
def dof_rate(work: Workspace, dof: int, carrier: Spatial, substitute: bool) -> Real:
    """Its `direction`, which back-substitution completes with the motion of what carries the dof."""
    if substitute:
        response = work.pivot[dof].response
        turning = add_inner(work.direction[dof], response.angular, carrier.angular)
        work.direction[dof] = add_inner(turning, response.linear, carrier.linear)
    return work.direction[dof]
