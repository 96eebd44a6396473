"""Keeps springs and dampers stable, however stiff they are for the inertia that they move.

A step is stable while dt^2 stiffness + 2 dt (explicit damping) < 4 inertia + 2 dt (implicit damping). Well inside
that bound, nothing here acts. Beyond, all damping becomes implicit, and more is added. That tends to backward Euler.
"""

import warp as wp

from .aba import aba_backward
from .data import Table, Workspace
from .lanes import Real, any_less, at_least, if_less, larger, real, smaller
from .tables import Model

SWINGING = 0.1  # so low that real arms, whose drives swing a little in MuJoCo too, stay as they are there


@wp.func
def may_be_unsteady(model: Model, table: Table) -> bool:
    """In some lane and some pose. That depends on parameters alone, so it holds for a whole launch."""
    for dof in range(model.forest.end_dof):
        if model.dofs[dof].resists != 0:
            # Its armature is the least inertia that a joint can have in any pose.
            room = table[model.row.armature + dof] * model.armature_share
            if any_less(room, unsteadiness(model, table, dof)):
                return True
    return False


@wp.func
def stabilise_joints(model: Model, table: Table, work: Workspace) -> None:
    for dof in range(model.forest.end_dof):
        work.curvature[dof] = table[model.row.armature + dof]
        work.gradient[dof] = real(0.0)
    aba_backward(model, model.forest, work)
    for dof in range(model.forest.end_dof):
        if model.dofs[dof].resists != 0:
            # The pivot knows the present pose, and the inverse weight knows of a light parent.
            inertia = smaller(1.0 / work.pivot[dof].inverse_inertia, 1.0 / table[model.row.dof_inverse_weight + dof])
            room = larger(inertia * model.stable_share, table[model.row.armature + dof] * model.armature_share)
            stabilise(model, table, work, dof, room)


@wp.func
def unsteadiness(model: Model, table: Table, dof: int) -> Real:
    """The left side of the bound, less half of the damping's part of the right."""
    strength = table[model.row.drive_strength + dof]
    stiffness = table[model.row.drive_stiffness + dof] * strength + model.dofs[dof].stiffness
    drive = table[model.row.drive_damping + dof] * strength * model.drive_damping.unsteadiness
    joint = table[model.row.joint_damping + dof] * model.joint_damping.unsteadiness
    # Damping after the solve does not act on a saturated drive, which then swings from one limit to the other.
    swinging = table[model.row.drive_damping + dof] * strength * (model.drive_damping.after_solve * SWINGING)
    swinging = if_less(table[model.row.dof_effort_limits + dof], real(1e30), swinging, real(0.0))
    return larger(stiffness * (model.dt * model.dt) + drive + joint, swinging)


@wp.func
def stabilise(model: Model, table: Table, work: Workspace, dof: int, room: Real) -> None:
    """The added damping goes to the drive and to the spring by their stiffness, so the effort limit still holds."""
    load = unsteadiness(model, table, dof)
    strength = table[model.row.drive_strength + dof]
    drive_stiffness = table[model.row.drive_stiffness + dof] * strength
    drive_damping = table[model.row.drive_damping + dof] * strength
    joint_damping = table[model.row.joint_damping + dof]
    spring = model.dofs[dof].stiffness
    stiffness = at_least(drive_stiffness + spring, 1e-30)
    lag = at_least(stiffness * model.dt - (drive_damping + joint_damping) - room / model.dt, 0.0) / stiffness
    speed = table[model.row.dof_vel + dof]
    old = work.terms[dof]
    inertia = table[model.row.armature + dof] + (joint_damping + lag * spring) * model.dt
    slope = (drive_damping + lag * drive_stiffness) * model.dt
    work.terms[dof].inertia = if_less(room, load, inertia, old.inertia)
    work.terms[dof].drive_slope = if_less(room, load, slope, old.drive_slope)
    passive_force = old.passive_force + lag * spring * speed
    work.terms[dof].passive_force = if_less(room, load, passive_force, old.passive_force)
    drive_force = old.drive_force - lag * drive_stiffness * speed
    work.terms[dof].drive_force = if_less(room, load, drive_force, old.drive_force)
