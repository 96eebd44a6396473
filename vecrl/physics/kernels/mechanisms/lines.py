"""Sparse rows of Jacobians: filling them from forces on bodies, and products with them."""

import warp as wp

from ..algebra import Spatial, Vec3, add, length3, mul, splat, sub, unit_or, zero3, zero6
from ..data import Table, Workspace
from ..joints import project_on_dof
from ..lanes import Real, fused, real
from ..quaternions import Quat, compose, splat_quat, to_matrix
from ..spatial import force_from
from ..tables import Model
from .data import Reading
from .tables import Line, Mount, Transmission


@wp.func
def arm_of(work: Workspace, mount: Mount) -> Vec3:
    """From its body's origin, or from the world's."""
    body = mount.body
    if body < 0:
        return splat(mount.pos)
    return work.frame[body].rotation * mount.pos


@wp.func
def quat_of(work: Workspace, mount: Mount) -> Quat:
    body = mount.body
    if body < 0:
        return splat_quat(mount.quat)
    return compose(work.frame[body].quat, splat_quat(mount.quat))


@wp.func
def velocity_of(work: Workspace, body: int) -> Spatial:
    if body < 0:
        return zero6()
    return work.frame[body].velocity


@wp.func
def from_parent(model: Model, work: Workspace, body: int) -> Vec3:
    if model.bodies[body].parent < 0:
        return work.origin[body]
    return work.offset[body]


@wp.func
def separation(model: Model, work: Workspace, first: int, second: int) -> Vec3:
    """From the second body's origin to the first's. Going along the tree keeps it exact far from the world's origin."""
    one = int(first)
    other = int(second)
    between = zero3()
    while one != other:
        if one > other:
            between = between + from_parent(model, work, one)
            one = model.bodies[one].parent
        else:
            between = between - from_parent(model, work, other)
            other = model.bodies[other].parent
    return between


@wp.func
def start_line(model: Model, work: Workspace, line: Line) -> None:
    for entry in range(line.first_entry, line.end_entry):
        work.jacobian[entry] = real(model.mechanisms.entries[entry].weight)


@wp.func
def add_wrench(model: Model, work: Workspace, line: Line, body: int, wrench: Spatial) -> None:
    """Adds the generalised forces of a wrench at a body's origin, for the dofs that the line has."""
    entry = line.end_entry - 1
    index = int(body)
    carried = wrench * real(1.0)
    while index >= 0 and entry >= line.first_entry:
        carrier = model.bodies[index]
        for dof in range(carrier.end_dof - 1, carrier.first_dof - 1, -1):
            while model.mechanisms.entries[entry].dof > dof:
                entry -= 1
            if model.mechanisms.entries[entry].dof == dof:
                work.jacobian[entry] = work.jacobian[entry] + project_on_dof(model, work, dof, carried)
                entry -= 1
        if carrier.parent >= 0:
            carried = force_from(carried, work.offset[index])
        index = carrier.parent


@wp.func
def add_line(model: Model, work: Workspace, line: Line, part: Line, factor: Real) -> None:
    """`line` has every dof of `part`."""
    entry = int(line.first_entry)
    for source in range(part.first_entry, part.end_entry):
        while model.mechanisms.entries[entry].dof < model.mechanisms.entries[source].dof:
            entry += 1
        work.jacobian[entry] = work.jacobian[entry] + work.jacobian[source] * factor


@wp.func
def line_times(model: Model, work: Workspace, line: Line, values: wp.array[Real], first: int) -> Real:
    """`values` has a number for each dof, from `first` on."""
    total = real(0.0)
    for entry in range(line.first_entry, line.end_entry):
        total = fused(work.jacobian[entry], values[first + model.mechanisms.entries[entry].dof], total)
    return total


@wp.func
def add_to_gradient(model: Model, work: Workspace, line: Line, pull: Real) -> None:
    for entry in range(line.first_entry, line.end_entry):
        dof = model.mechanisms.entries[entry].dof
        work.gradient[dof] = fused(work.jacobian[entry], pull, work.gradient[dof])


@wp.func
def line_of_row(model: Model, row: int) -> Line:
    line = model.mechanisms.row_lines[row]
    return model.mechanisms.lines[line]


@wp.func
def push_on_site(model: Model, work: Workspace, line: Line, transmission: Transmission) -> None:
    if transmission.site.body >= 0:
        axes = to_matrix(quat_of(work, transmission.site))
        wrench = Spatial(axes * transmission.torque, axes * transmission.force)
        add_wrench(model, work, line, transmission.site.body, force_from(wrench, arm_of(work, transmission.site)))


@wp.func
def measure_transmissions(model: Model, table: Table, work: Workspace) -> None:
    """Fills their lines and their readings."""
    for index in range(model.mechanisms.transmissions.shape[0]):
        transmission = model.mechanisms.transmissions[index]
        line = model.mechanisms.lines[index]
        start_line(model, work, line)
        length = line_times(model, work, line, table, model.row.dof_pos)
        for part in range(transmission.first_stretch, transmission.end_stretch):
            stretch = model.mechanisms.stretches[part]
            first = arm_of(work, stretch.first)
            second = arm_of(work, stretch.second)
            between = separation(model, work, stretch.first.body, stretch.second.body) + (first - second)
            length = length + length3(between) * stretch.weight
            force = unit_or(between, splat(wp.vec3(-1.0, 0.0, 0.0))) * stretch.weight
            add_wrench(model, work, line, stretch.first.body, force_from(force, first))
            add_wrench(model, work, line, stretch.second.body, force_from(force * -1.0, second))
        push_on_site(model, work, line, transmission)
        work.readings[index] = Reading(length, line_times(model, work, line, table, model.row.dof_vel))
