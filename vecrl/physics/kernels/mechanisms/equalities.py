"""The rows of welds and couplings."""

import warp as wp

from ..algebra import Spatial, Vec3, add, cross3, inner, mul, splat, sub, zero3, zero6
from ..data import Table, Workspace, read3
from ..lanes import Real, at_least, clip, lane_sqrt, magnitude, real
from ..quaternions import Quat, compose, to_matrix
from ..softness import impedance_at
from ..spatial import force_from, motion_at
from ..tables import Model
from .data import Row
from .lines import add_line, add_wrench, arm_of, line_times, quat_of, separation, start_line, velocity_of
from .tables import Equality

UNBOUNDED = 1e30
LEAST_INVERSE_WEIGHT = 1e-12


@wp.func
def weight_of(impedance: Real, inverse_weight: Real) -> Real:
    return impedance / ((1.0 - impedance) * at_least(inverse_weight, LEAST_INVERSE_WEIGHT))


@wp.func
def equality_row(equality: Equality, impedance: Real, inverse_weight: Real, gap: Real, speed: Real, bias: Real) -> Row:
    """`bias` is the gap's acceleration when no dof accelerates."""
    weight = weight_of(impedance, inverse_weight)
    correction = clip(impedance * gap * equality.softness.stiffness, real(equality.most_correction))
    error = correction + speed * equality.softness.damping + bias * equality.curving
    return Row(weight * error, weight, real(-UNBOUNDED), real(UNBOUNDED), real(0.0), real(0.0))


@wp.func
def bias_at(model: Model, table: Table, work: Workspace, body: int, arm: Vec3) -> Spatial:
    """The acceleration of a point on a body when no dof accelerates. RNEA left the body's, less gravity."""
    if body < 0:
        return zero6()
    spin = work.frame[body].velocity.angular
    carried = motion_at(work.motion[body], arm)
    gravity = read3(table, model.row.gravity + 3 * model.bodies[body].tree)
    return Spatial(carried.angular, (carried.linear + gravity) + cross3(spin, cross3(spin, arm)))


@wp.func
def make_weld_rows(model: Model, table: Table, work: Workspace) -> None:
    """The gap of a turn is the vector part of the quaternion between the two frames, as in MuJoCo."""
    for index in range(model.mechanisms.welds.shape[0]):
        weld = model.mechanisms.welds[index]
        first = arm_of(work, weld.first)
        second = arm_of(work, weld.second)
        work.arms[2 * index] = first
        work.arms[2 * index + 1] = second
        gap = separation(model, work, weld.first.body, weld.second.body) + (first - second)
        held = quat_of(work, weld.second)
        turn = compose(Quat(held.vector * -1.0, held.w), quat_of(work, weld.first))
        twist = turn.vector * weld.torque_scale
        impedance = impedance_at(weld.equality.softness, -lane_sqrt(inner(gap, gap) + inner(twist, twist)))
        bias = bias_at(model, table, work, weld.first.body, first)
        other_bias = bias_at(model, table, work, weld.second.body, second)
        for part in range(wp.where(weld.torque_scale == 0.0, 3, 6)):
            axis = splat(wp.vec3(float(part % 3 == 0), float(part % 3 == 1), float(part % 3 == 2)))
            wrench = Spatial(zero3(), axis)
            own_gap = inner(axis, gap)
            own_bias = inner(axis, bias.linear - other_bias.linear)
            if part >= 3:
                torque = to_matrix(held) * (axis * turn.w + cross3(turn.vector, axis)) * (0.5 * weld.torque_scale)
                other_spin = velocity_of(work, weld.second.body).angular
                spin = velocity_of(work, weld.first.body).angular - other_spin
                wrench = Spatial(torque, zero3())
                own_gap = inner(axis, twist)
                turning = bias.angular - other_bias.angular - cross3(other_spin, spin)
                own_bias = inner(torque, turning) - inner(spin, spin) * own_gap * 0.25
            line = model.mechanisms.lines[weld.equality.line + part]
            start_line(model, work, line)
            add_wrench(model, work, line, weld.first.body, force_from(wrench, first))
            add_wrench(model, work, line, weld.second.body, force_from(wrench * real(-1.0), second))
            speed = line_times(model, work, line, table, model.row.dof_vel)
            inverse_weight = table[model.row.weld_inverse_weight + 2 * index + part // 3]
            row = equality_row(weld.equality, impedance, inverse_weight, own_gap, speed, own_bias)
            work.rows[weld.equality.row + part] = row


@wp.func
def make_coupling_rows(model: Model, table: Table, work: Workspace) -> None:
    for index in range(model.mechanisms.couplings.shape[0]):
        coupling = model.mechanisms.couplings[index]
        follower = coupling.follower
        leader = coupling.leader
        own = coupling.equality.line
        x = work.readings[leader].length - coupling.origin
        c = coupling.factors
        gap = (work.readings[follower].length - coupling.constant) - x * (c[0] + x * (c[1] + x * (c[2] + x * c[3])))
        ratio = c[0] + x * (2.0 * c[1] + x * (3.0 * c[2] + x * (4.0 * c[3])))
        line = model.mechanisms.lines[own]
        start_line(model, work, line)
        add_line(model, work, line, model.mechanisms.lines[follower], real(1.0))
        add_line(model, work, line, model.mechanisms.lines[leader], -ratio)
        speed = work.readings[follower].speed - ratio * work.readings[leader].speed
        weights = model.row.transmission_inverse_weight
        inverse_weight = table[weights + follower] + table[weights + leader]
        impedance = impedance_at(coupling.equality.softness, -magnitude(gap))
        row = coupling.equality.row
        work.rows[row] = equality_row(coupling.equality, impedance, inverse_weight, gap, speed, real(0.0))
