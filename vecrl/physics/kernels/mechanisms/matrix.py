"""Newton's matrix over the dofs, written out and factored.

It is kept as a lower triangle, row by row. Each dof has a place in it. Small trees come first and so are eliminated
last, since a thing that all fingers touch would otherwise join each finger to each. A row starts at its island's first
place, and the factorisation passes over what is zero in every lane.
"""

import warp as wp

from ..aba import add_to_articulated_body, take_articulated_body
from ..algebra import SpatialMatrix, Symmetric, Vec3, add, add_inner, mul, transposed, zero3, zero6, zero6x6
from ..data import Workspace
from ..joints import add_dof_motion, dof_column, project_on_dof
from ..lanes import Real, any_positive, fused, larger, magnitude, real
from ..prefetch import fetch_ahead
from ..spatial import force_from, inertia_from, motion_at
from ..tables import Model
from .data import Lever
from .lines import separation
from .tables import Line

LEAST_PIVOT = 1e-6  # of its diagonal entry. Only rounding gives less, and Newton's next step makes up for it


@wp.func
def row_start(place: int) -> int:
    return (place * (place + 1)) >> 1


@wp.func
def place_of_tree(model: Model, tree: int) -> int:
    """That of its first dof."""
    dof = model.trees[tree].first_dof
    return model.mechanisms.dof_places[dof].place


@wp.func
def place_of_body(model: Model, body: int) -> int:
    """That of its first dof; or -1 for the world, or for a fixed base."""
    if body < 0:
        return -1
    dof = model.bodies[body].first_dof
    if dof == model.bodies[body].end_dof:
        return -1
    return model.mechanisms.dof_places[dof].place


@wp.func
def crba(model: Model, work: Workspace) -> None:
    """The composite-rigid-body algorithm. It fills `masses` with each tree's mass matrix, less the armature."""
    for index in range(work.masses.shape[0]):
        work.masses[index] = real(0.0)
    for index in range(model.forest.end_body - 1, -1, -1):
        body = model.bodies[index]
        fetch_ahead(model, work)
        inertia, _ = take_articulated_body(work, index, zero6x6(), zero6(), False)
        for dof in range(body.first_dof, body.end_dof):
            start = model.mechanisms.dof_places[dof].mass_start
            force = dof_column(model, work, dof, inertia)
            above = int(index)
            while above >= 0:
                carrier = model.bodies[above]
                for other in range(carrier.first_dof, wp.min(carrier.end_dof, dof + 1)):
                    work.masses[start + other] = project_on_dof(model, work, other, force)
                if carrier.parent >= 0:
                    force = force_from(force, work.offset[above])
                above = carrier.parent
        if body.parent >= 0:
            add_to_articulated_body(work, body.parent, inertia_from(inertia, work.offset[index]), zero6())


@wp.func
def start_matrix(model: Model, work: Workspace) -> None:
    """The mass matrix, with `curvature` on its diagonal."""
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        first_dof = model.trees[tree].first_dof
        own_first = place_of_tree(model, tree)
        for dof in range(first_dof, model.trees[tree].end_dof):
            start = row_start(own_first + dof - first_dof)
            mass_start = model.mechanisms.dof_places[dof].mass_start
            for column in range(work.islands[tree].first_place, own_first):
                work.matrix[start + column] = real(0.0)
            own_start = start + own_first - first_dof
            for other in range(first_dof, dof):
                work.matrix[own_start + other] = work.masses[mass_start + other]
            work.matrix[own_start + dof] = work.masses[mass_start + dof] + work.curvature[dof]


@wp.func
def add_line_to_matrix(model: Model, work: Workspace, line: Line, weight: Real) -> None:
    for entry in range(line.first_entry, line.end_entry):
        place = model.mechanisms.entries[entry].place
        factor = work.jacobian[entry] * weight
        for earlier in range(line.first_entry, entry + 1):
            other = model.mechanisms.entries[earlier].place
            target = wp.where(other <= place, row_start(place) + other, row_start(other) + place)
            work.matrix[target] = fused(work.jacobian[earlier], factor, work.matrix[target])


@wp.func
def add_pair_to_matrix(model: Model, work: Workspace, first: int, second: int, hessian: SpatialMatrix) -> None:
    """For a cost on how one body moves relative to another, or to the world, at the first's origin."""
    count = int(0)
    one = int(first)
    other = int(second)
    arm = zero3()
    other_arm = zero3()
    if second >= 0:
        other_arm = separation(model, work, first, second)
    # Lists the dofs between the two, with falling places. A free root that comes last is left for a shorter way.
    root = int(-1)
    root_arm = zero3()
    root_side = float(1.0)
    while place_of_body(model, one) != place_of_body(model, other):
        is_first = place_of_body(model, one) > place_of_body(model, other)
        index = wp.where(is_first, one, other)
        side = wp.where(is_first, 1.0, -1.0)
        body = model.bodies[index]
        reach = arm * 1.0
        if is_first:
            one = body.parent
            if one >= 0:
                arm = arm + work.offset[index]
        else:
            reach = other_arm * 1.0
            other = body.parent
            if other >= 0:
                other_arm = other_arm + work.offset[index]
        if body.parent < 0 and place_of_body(model, wp.max(one, other)) < 0:
            root = place_of_body(model, index)
            root_arm = reach
            root_side = side
            break
        for dof in range(body.end_dof - 1, body.first_dof - 1, -1):
            motion = motion_at(add_dof_motion(model, work, dof, zero6(), real(side)), reach)
            work.levers[count] = Lever(model.mechanisms.dof_places[dof].place, motion)
            count += 1
    for lever in range(count):
        start = row_start(work.levers[lever].place)
        force = hessian * work.levers[lever].motion
        for later in range(lever, count):
            target = start + work.levers[later].place
            moved = work.levers[later].motion
            angular = add_inner(work.matrix[target], force.angular, moved.angular)
            work.matrix[target] = add_inner(angular, force.linear, moved.linear)
        if root >= 0:
            on_root = force_from(force, root_arm) * real(root_side)
            add_three(work, start + root, on_root.linear)
            add_three(work, start + root + 3, on_root.angular)
    if root >= 0:
        at_root = inertia_from(hessian, root_arm)
        add_triangle(work, root, at_root.linear)
        add_triangle(work, root + 3, at_root.angular)
        rows = transposed(at_root.coupling)
        add_three(work, row_start(root + 3) + root, rows.x)
        add_three(work, row_start(root + 4) + root, rows.y)
        add_three(work, row_start(root + 5) + root, rows.z)


@wp.func
def add_entry(work: Workspace, index: int, value: Real) -> None:
    work.matrix[index] = work.matrix[index] + value


@wp.func
def add_three(work: Workspace, first: int, values: Vec3) -> None:
    add_entry(work, first, values.x)
    add_entry(work, first + 1, values.y)
    add_entry(work, first + 2, values.z)


@wp.func
def add_triangle(work: Workspace, place: int, block: Symmetric) -> None:
    """On the diagonal, from `place` on."""
    add_entry(work, row_start(place) + place, block.diagonal.x)
    add_entry(work, row_start(place + 1) + place, block.off.z)
    add_entry(work, row_start(place + 1) + place + 1, block.diagonal.y)
    add_three(work, row_start(place + 2) + place, Vec3(block.off.y, block.off.x, block.diagonal.z))


@wp.func
def solve_matrix(model: Model, work: Workspace) -> None:
    """Solves matrix `direction` = -`gradient`, and spoils the matrix and `curvature`.

    Eliminating from the last place to the first fills in nothing within a tree.
    """
    dofs = model.forest.end_dof
    for dof in range(dofs):
        own = model.mechanisms.dof_places[dof].place
        work.solution[own] = -work.gradient[dof]
        work.curvature[own] = work.matrix[row_start(own) + own] * LEAST_PIVOT
    for place in range(dofs - 1, -1, -1):
        fetch_ahead(model, work)
        start = row_start(place)
        count = int(0)
        for other in range(first_column(model, work, place), place):
            work.columns[count] = other
            count += int(any_positive(magnitude(work.matrix[start + other])))
        inverse = 1.0 / larger(work.matrix[start + place], work.curvature[place])
        work.curvature[place] = inverse
        residual = work.solution[place] * 1.0
        for index in range(count):
            row = work.columns[index]
            target = row_start(row)
            factor = -(work.matrix[start + row] * inverse)
            work.solution[row] = fused(factor, residual, work.solution[row])
            for earlier in range(index + 1):
                column = work.columns[earlier]
                work.matrix[target + column] = fused(factor, work.matrix[start + column], work.matrix[target + column])
    for place in range(dofs):
        start = row_start(place)
        rest = work.solution[place] * 1.0
        for other in range(first_column(model, work, place), place):
            rest = fused(-work.matrix[start + other], work.solution[other], rest)
        work.solution[place] = rest * work.curvature[place]
    for dof in range(dofs):
        own = model.mechanisms.dof_places[dof].place
        work.direction[dof] = work.solution[own]


@wp.func
def first_column(model: Model, work: Workspace, place: int) -> int:
    tree = model.mechanisms.place_trees[place]
    return work.islands[tree].first_place
