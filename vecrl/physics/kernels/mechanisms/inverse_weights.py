"""The inverse weights of welds and transmissions. They go on from what `compute_inverse_weights` left of each tree."""

import warp as wp

from ..algebra import add, mul, splat, zero6
from ..data import Table, Workspace
from ..joints import project_on_dof
from ..lanes import Real, if_less, real
from ..spatial import force_from
from ..tables import Model
from .lines import add_wrench, arm_of, push_on_site, start_line
from .tables import Line, Mount


@wp.func
def weigh_mechanisms(model: Model, table: Table, work: Workspace) -> None:
    for index in range(model.mechanisms.welds.shape[0]):
        moving, turning = inverse_weights_of(model, table, work, model.mechanisms.welds[index].first)
        other_moving, other_turning = inverse_weights_of(model, table, work, model.mechanisms.welds[index].second)
        table[model.row.weld_inverse_weight + 2 * index] = moving + other_moving
        table[model.row.weld_inverse_weight + 2 * index + 1] = turning + other_turning
    for index in range(model.mechanisms.transmissions.shape[0]):
        transmission = model.mechanisms.transmissions[index]
        line = model.mechanisms.lines[index]
        start_line(model, work, line)
        for part in range(transmission.first_stretch, transmission.end_stretch):
            stretch = model.mechanisms.stretches[part]
            first = force_from(splat(stretch.first_direction * stretch.weight), arm_of(work, stretch.first))
            second = force_from(splat(stretch.second_direction * -stretch.weight), arm_of(work, stretch.second))
            add_wrench(model, work, line, stretch.first.body, first)
            add_wrench(model, work, line, stretch.second.body, second)
        push_on_site(model, work, line, transmission)
        table[model.row.transmission_inverse_weight + index] = mobility_along(model, work, line)


@wp.func
def inverse_weights_of(model: Model, table: Table, work: Workspace, mount: Mount) -> tuple[Real, Real]:
    """Of moving and of turning. A link that cannot turn takes the first for both."""
    body = mount.body
    if body < 0:
        return real(0.0), real(0.0)
    moving = table[model.row.link_inverse_weight + mount.link]
    mobility = work.articulated_inertia[body].angular.diagonal
    turning = (mobility.x + mobility.y + mobility.z) / 3.0
    return moving, if_less(turning, moving * 1e-9, moving, turning)


@wp.func
def mobility_along(model: Model, work: Workspace, line: Line) -> Real:
    """J M^-1 J^T, which the ABA's backward pass gives as a sum of squares."""
    for index in range(model.forest.end_body):
        work.load[index] = zero6()
    total = real(0.0)
    entry = line.end_entry - 1
    for index in range(model.forest.end_body - 1, -1, -1):
        body = model.bodies[index]
        load = work.load[index]
        for dof in range(body.end_dof - 1, body.first_dof - 1, -1):
            residual = project_on_dof(model, work, dof, load)
            if model.mechanisms.entries[entry].dof == dof:
                residual = residual + work.jacobian[entry]
                entry -= 1
            total = total + residual * residual * work.pivot[dof].inverse_inertia
            load = load + work.pivot[dof].response * residual
        if body.parent >= 0:
            work.load[body.parent] = work.load[body.parent] + force_from(load, work.offset[index])
    return total
