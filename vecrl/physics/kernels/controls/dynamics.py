"""The kernel that gives Jacobians, mass matrices and bias forces at the present state."""

from typing import Any

import warp as wp

from vecrl.physics.records import JACOBIAN, MASS_MATRIX

from ..algebra import Spatial, add, mul, zero3, zero6, zero6x6
from ..data import Lists, Table, Workspace, read3, write
from ..joints import add_dof_motion, dof_column, project_on_dof
from ..kinematics import kinematics
from ..lanes import Real, any_positive, declare, inlined_func, real
from ..prefetch import plan_fetch
from ..rnea import bias_acceleration, body_inertia, inertial_force
from ..scales import arm_to
from ..spatial import add_rigid, force_from, inertia_from, motion_at
from ..tables import Model, ModelTables, Tree
from ..workspace import lay_out


@wp.struct
class Quantity:
    kind: int
    tree: int
    frame: int  # of a Jacobian
    blocks: wp.array2d[Real]  # laid out as the table is. Entries that are always zero are never written


@wp.func
def write_jacobian(model: Model, tree: Tree, table: Table, work: Workspace, frame: int, rows: Table) -> None:
    columns = tree.end_dof - tree.first_dof
    body = int(model.frames[frame].body)
    arm = arm_to(model, table, work, body, model.frames[frame].pos)
    while body >= 0:
        for dof in range(model.bodies[body].first_dof, model.bodies[body].end_dof):
            motion = motion_at(add_dof_motion(model, work, dof, zero6(), real(1.0)), arm)
            first = dof - tree.first_dof
            write(rows, first, motion.linear.x)
            write(rows, first + columns, motion.linear.y)
            write(rows, first + 2 * columns, motion.linear.z)
            write(rows, first + 3 * columns, motion.angular.x)
            write(rows, first + 4 * columns, motion.angular.y)
            write(rows, first + 5 * columns, motion.angular.z)
        if body > tree.first_body:
            arm = arm + work.offset[body]
        body = model.bodies[body].parent


@wp.func
def write_mass_matrix(model: Model, tree: Tree, table: Table, work: Workspace, rows: Table) -> None:
    """The composite rigid-body algorithm."""
    for body in range(tree.first_body, tree.end_body):
        work.articulated_inertia[body] = add_rigid(zero6x6(), body_inertia(model, table, work, body))
    for body in range(tree.end_body - 1, tree.first_body - 1, -1):
        composite = work.articulated_inertia[body]
        for dof in range(model.bodies[body].first_dof, model.bodies[body].end_dof):
            write_couplings(model, tree, table, work, body, dof, dof_column(model, work, dof, composite), rows)
        parent = model.bodies[body].parent
        if parent >= 0:
            carried = inertia_from(composite, work.offset[body])
            work.articulated_inertia[parent] = work.articulated_inertia[parent] + carried


@wp.func
def write_couplings(
    model: Model, tree: Tree, table: Table, work: Workspace, own_body: int, dof: int, column: Spatial, rows: Table
) -> None:
    """The entries between a dof and those that carry it. `column` is the force that accelerates it."""
    size = tree.end_dof - tree.first_dof
    body = int(own_body)
    force = column * real(1.0)
    while body >= 0:
        for other in range(model.bodies[body].first_dof, wp.min(model.bodies[body].end_dof, dof + 1)):
            entry = project_on_dof(model, work, other, force)
            if other == dof:
                entry = entry + table[model.row.armature + dof]
            write(rows, (dof - tree.first_dof) * size + other - tree.first_dof, entry)
            write(rows, (other - tree.first_dof) * size + dof - tree.first_dof, entry)
        if body > tree.first_body:
            force = force_from(force, work.offset[body])
        body = model.bodies[body].parent


@wp.func
def write_bias_force(model: Model, tree: Tree, index: int, table: Table, work: Workspace, rows: Table) -> None:
    """The recursive Newton-Euler algorithm, with no dof accelerating and no force but gravity."""
    for body in range(tree.first_body, tree.end_body):
        acceleration = Spatial(zero3(), read3(table, model.row.gravity + 3 * index) * -1.0)
        if body > tree.first_body:
            acceleration = bias_acceleration(model, table, work, body, model.row.dof_vel)
        work.motion[body] = acceleration
        rigid = body_inertia(model, table, work, body)
        work.force[body] = inertial_force(rigid, acceleration, work.frame[body].velocity.angular)
    for body in range(tree.end_body - 1, tree.first_body - 1, -1):
        for dof in range(model.bodies[body].first_dof, model.bodies[body].end_dof):
            write(rows, dof - tree.first_dof, project_on_dof(model, work, dof, work.force[body]))
        parent = model.bodies[body].parent
        if parent >= 0:
            work.force[parent] = work.force[parent] + force_from(work.force[body], work.offset[body])


def make_kernel(module: Any, variant: Any) -> Any:
    """Of the variant, only the lengths of the work arrays count."""
    local_reals, arrays_in = lay_out(variant)

    @inlined_func
    def write_block(model: Model, table: Table, quantities: wp.array[Quantity], block: int) -> None:
        memory = wp.array(ptr=wp.uint64(0), shape=(local_reals,), dtype=Real)
        declare(memory, local_reals)
        work = arrays_in(memory, Lists())
        plan_fetch(model, work, table, False)
        placed = int(-1)
        for index in range(quantities.shape[0]):
            quantity = quantities[index]
            own = quantity.tree
            tree = model.trees[own]
            rows = quantity.blocks[block]
            if own != placed:
                kinematics(model, tree, own, table, work, 0)
                placed = own
            if quantity.kind == JACOBIAN:
                write_jacobian(model, tree, table, work, quantity.frame, rows)
            elif quantity.kind == MASS_MATRIX:
                write_mass_matrix(model, tree, table, work, rows)
            else:
                write_bias_force(model, tree, own, table, work, rows)

    @wp.kernel(module=module, enable_backward=False)
    def find_dynamics(
        first: int, model: ModelTables, blocks: wp.array2d[Real], quantities: wp.array[Quantity], stale: wp.array[Real]
    ) -> None:
        """With an empty `stale`, every block is."""
        block = first + wp.tid()
        is_stale = stale.shape[0] == 0
        if not is_stale:
            is_stale = any_positive(stale[block])
        if is_stale:
            write_block(model, blocks[block], quantities, block)

    return find_dynamics
