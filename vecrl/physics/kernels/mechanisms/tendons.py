"""The rows of tendons, and of the drives that act through a transmission of their own."""

import warp as wp

from ..data import Table, Workspace, write
from ..lanes import Real, at_least, if_less, if_positive, is_less, lane_sqrt, larger, real, smaller
from ..softness import soft_constraint
from ..tables import Model
from .data import Row
from .equalities import LEAST_INVERSE_WEIGHT, UNBOUNDED
from .tables import Tendon


@wp.func
def within(value: Real, bounds: wp.vec2) -> Real:
    return smaller(larger(value, real(bounds[0])), real(bounds[1]))


@wp.func
def row_force(row: Row) -> Real:
    """Along its line."""
    return -smaller(larger(row.pull, row.least), row.most)


@wp.struct
class Spring:
    """A force along a transmission, and how fast that falls with its length and its speed."""

    force: Real
    stiffness: Real
    damping: Real
    bounds: wp.vec2
    stable_share: float  # of the transmission's inertia. Beyond, it is made stable as in `stiff_joints`


@wp.func
def inverse_weight_of(model: Model, table: Table, transmission: int) -> Real:
    return at_least(table[model.row.transmission_inverse_weight + transmission], LEAST_INVERSE_WEIGHT)


@wp.func
def spring_row(model: Model, table: Table, work: Workspace, transmission: int, spring: Spring) -> Row:
    zero = real(0.0)
    late = model.drive_damping.after_solve * float(model.mechanisms.transmissions[transmission].is_chain)
    unsteadiness = wp.where(late + model.drive_damping.in_solve > 0.0, -model.dt, 2.0 * model.dt)
    room = spring.stable_share / inverse_weight_of(model, table, transmission)
    is_stiff = is_less(room, spring.stiffness * (model.dt * model.dt) + spring.damping * unsteadiness)
    lag = if_positive(is_stiff, at_least(spring.stiffness * model.dt - spring.damping - room / model.dt, 0.0), zero)
    weight = if_positive(is_stiff, (spring.damping + lag) * model.dt, spring.damping * model.drive_damping.in_solve)
    least = real(spring.bounds[0])
    most = real(spring.bounds[1])
    late_damping = spring.damping * is_less(least, spring.force) * is_less(spring.force, most) * (1.0 - is_stiff) * late
    return Row(lag * work.readings[transmission].speed - spring.force, weight, -most, -least, zero, late_damping)


@wp.func
def tension(tendon: Tendon, stretch: Real, speed: Real) -> tuple[Real, Real]:
    """That of its spring and damper, and its slope by the speed. A cable's damper fades with its spring."""
    spring = stretch * tendon.stiffness
    damper = speed * tendon.damping
    if tendon.is_cable == 0:
        return spring + damper, real(tendon.damping)
    bound = at_least(if_positive(damper, spring * 2.0, spring), 0.0)
    share = bound / at_least(lane_sqrt(bound * bound + damper * damper), 1e-20)
    return at_least(spring, 0.0) + damper * share, share * share * share * tendon.damping


@wp.func
def make_tendon_rows(model: Model, table: Table, work: Workspace) -> None:
    zero = real(0.0)
    for index in range(model.mechanisms.tendons.shape[0]):
        tendon = model.mechanisms.tendons[index]
        transmission = tendon.transmission
        length = work.readings[transmission].length
        speed = work.readings[transmission].speed
        inverse_weight = inverse_weight_of(model, table, transmission)
        row = tendon.spring_row
        if row >= 0:
            pull, damping = tension(tendon, length - within(length, tendon.slack), speed)
            is_slack = is_less(real(tendon.slack[0]), length) * is_less(length, real(tendon.slack[1]))
            stiffness = (1.0 - is_slack) * tendon.stiffness
            bounds = wp.vec2(-UNBOUNDED, wp.where(tendon.is_cable == 0, UNBOUNDED, 0.0))
            work.rows[row] = spring_row(
                model, table, work, transmission, Spring(-pull, stiffness, damping, bounds, tendon.stable_share)
            )
        rubbing = tendon.friction_row
        if rubbing >= 0:
            slope = tendon.friction_weight / inverse_weight
            most = real(tendon.friction)
            work.rows[rubbing] = Row(slope * speed * tendon.friction_damping, slope, -most, most, zero, zero)
        for end in range(wp.where(tendon.limit_row >= 0, 2, 0)):
            side = 1.0 - 2.0 * float(end)
            weight, push = soft_constraint(tendon.limit, (length - tendon.limits[end]) * side, inverse_weight)
            error = speed * tendon.limit.damping - push * side
            least = real(wp.min(-side * UNBOUNDED, 0.0))
            work.rows[tendon.limit_row + end] = Row(weight * error, weight, least, least + UNBOUNDED, zero, zero)


@wp.func
def make_drive_rows(model: Model, table: Table, work: Workspace) -> None:
    """Also takes each activation to the end of the step."""
    for index in range(model.mechanisms.drives.shape[0]):
        drive = model.mechanisms.drives[index]
        transmission = drive.transmission
        length = work.readings[transmission].length
        speed = work.readings[transmission].speed
        effort = table[model.row.controls + index] * 1.0
        if drive.has_activation != 0:
            before = table[model.row.activations + index] * 1.0
            after = within(before + (effort * drive.uptake - before * drive.decay), drive.activation_range)
            write(table, model.row.activations + index, after)
            effort = if_positive(real(float(drive.acts_early)), after, before)
        by_length = effort * drive.gain[1] + drive.bias[1]
        by_speed = effort * drive.gain[2] + drive.bias[2]
        force = effort * drive.gain[0] + drive.bias[0] + by_length * length + by_speed * speed
        row = drive.row
        spring = Spring(
            force, at_least(-by_length, 0.0), at_least(-by_speed, 0.0), drive.force_range, drive.stable_share
        )
        work.rows[row] = spring_row(model, table, work, transmission, spring)


@wp.func
def average_drive_forces(model: Model, table: Table, work: Workspace, earlier_steps: int) -> None:
    """Adds their part to the means that `average_forces` has just updated."""
    for index in range(model.mechanisms.drives.shape[0]):
        row = model.mechanisms.drives[index].row
        transmission = model.mechanisms.drives[index].transmission
        line = model.mechanisms.lines[transmission]
        force = row_force(work.rows[row]) / float(earlier_steps + 1)
        for entry in range(line.first_entry, line.end_entry):
            dof = model.mechanisms.entries[entry].dof
            if model.dofs[dof].resists != 0:
                write(table, model.row.dof_force + dof, table[model.row.dof_force + dof] + work.jacobian[entry] * force)
