"""Keeps a rigid loop closed through an impact.

A weld's rows allow for the curve that its points follow at the velocities with which the step began. After an impact
the step is taken at quite other velocities, so the rows are corrected and the island is solved again.
"""

import warp as wp

from ..algebra import Vec3, add, cross3, inner, mul, splat, sub, zero3
from ..data import Table, Workspace
from ..lanes import any_positive, if_positive, is_less, real
from ..tables import Model

TOLERATED_GAP = 3e-4  # m


@wp.func
def curving_of(model: Model, table: Table, work: Workspace, carrier: int, point: int, ahead: float) -> Vec3:
    """A point's acceleration when no dof accelerates, at the velocities of `ahead` seconds into the step."""
    arm = work.arms[point] * 1.0
    velocity = zero3()  # these two are relative to the parent of the body that has been reached
    acceleration = zero3()
    index = int(carrier)
    while index >= 0:
        body = model.bodies[index]
        spin = zero3()
        slide = zero3()
        for dof in range(body.first_dof, body.end_dof):
            rate = work.axis[dof] * (table[model.row.dof_vel + dof] + work.acceleration[dof] * ahead)
            if model.dofs[dof].is_rotational != 0:
                spin = spin + rate
            else:
                slide = slide + rate
        swing = cross3(spin, arm)
        acceleration = acceleration + cross3(spin, velocity * 2.0 + swing)
        velocity = velocity + swing + slide
        if body.parent >= 0:
            arm = arm + work.offset[index]
        index = body.parent
    return acceleration


@wp.func
def added_curving(model: Model, table: Table, work: Workspace, carrier: int, point: int) -> Vec3:
    after = curving_of(model, table, work, carrier, point, model.dt)
    return after - curving_of(model, table, work, carrier, point, 0.0)


@wp.func
def correct_curving(model: Model, table: Table, work: Workspace) -> bool:
    """Counts each correction in its tree's `first_part`. Returns whether there is any."""
    corrects = bool(False)
    for index in range(model.mechanisms.welds.shape[0]):
        weld = model.mechanisms.welds[index]
        if weld.equality.curving < 1.0:
            added = added_curving(model, table, work, weld.first.body, 2 * index)
            added = added - added_curving(model, table, work, weld.second.body, 2 * index + 1)
            most = 2.0 * TOLERATED_GAP / (model.dt * model.dt)
            lanes = is_less(real(most * most), inner(added, added))
            if any_positive(lanes):
                corrects = True
                tree = model.mechanisms.lines[weld.equality.line].tree
                work.islands[tree].first_part = work.islands[tree].first_part + lanes
                for part in range(3):
                    along = inner(splat(wp.vec3(float(part == 0), float(part == 1), float(part == 2))), added)
                    row = work.rows[weld.equality.row + part]
                    corrected = row.pull + row.weight * along * weld.equality.curving
                    work.rows[weld.equality.row + part].pull = if_positive(lanes, corrected, row.pull)
    return corrects
