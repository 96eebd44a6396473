"""The kernel. One launch serves a block's requests, runs its physics steps and publishes the result."""

from typing import Any

import warp as wp

from .algebra import Spatial, SpatialMatrix, Vec3
from .collide import collide
from .constrain import constrain
from .data import Contact, Frame, JointTerms, Model, Pivot, Table, Workspace
from .inertia import inertia
from .integrate import average_forces, integrate
from .kinematics import kinematics
from .lanes import Real, any_positive, at_least, if_positive, real
from .publish import publish
from .solve import solve
from .spatial import RigidInertia
from .weigh import weigh


@wp.func
def physics_step(model: Model, table: Table, work: Workspace, earlier_steps: int) -> None:
    touching = real(0.0)
    for index in range(model.trees.shape[0]):
        tree = model.trees[index]
        if tree.end_dof > tree.first_dof:
            kinematics(model, tree, index, table, work)
            inertia(model, tree, index, table, work)
            tally = collide(model, tree, table, work, touching)
            constrain(model, tree, table, work)
            solve(model, tree, table, work, tally.slots)
            integrate(model, tree, index, table, work)
            average_forces(model, tree, table, work, tally.slots, earlier_steps)
            touching = tally.touching
    dropped = at_least(touching - float(model.max_contacts), 0.0)
    table[model.row.dropped_contacts] = table[model.row.dropped_contacts] + dropped


@wp.func
def run_block(model: Model, table: Table, work: Workspace, steps: int, earlier_steps: int) -> None:
    resetting = table[model.row.needs_reset]
    if any_positive(resetting):
        for row in range(model.initial_state.shape[0]):
            table[row] = if_positive(resetting, real(model.initial_state[row]), table[row])
    if any_positive(table[model.row.needs_weights]):
        for index in range(model.trees.shape[0]):
            weigh(model, model.trees[index], table, work)
    for step in range(steps):
        physics_step(model, table, work, earlier_steps + step)
    for index in range(model.trees.shape[0]):
        kinematics(model, model.trees[index], index, table, work)
        publish(model, model.trees[index], index, table, work)
    table[model.row.needs_reset] = real(0.0)
    table[model.row.needs_weights] = real(0.0)
    table[model.row.needs_poses] = real(0.0)


def make_kernel(module: Any, bodies: int, dofs: int, contacts: int) -> Any:
    """Only the sizes of the local arrays are compiled in: one kernel serves every scene that fits them."""

    @wp.func
    def run_with_workspace(model: Model, table: Table, steps: int, earlier_steps: int) -> None:
        work = Workspace(
            frame=wp.zeros(shape=bodies, dtype=Frame),
            offset=wp.zeros(shape=bodies, dtype=Vec3),
            inertia=wp.zeros(shape=bodies, dtype=RigidInertia),
            force=wp.zeros(shape=bodies, dtype=Spatial),
            motion=wp.zeros(shape=bodies, dtype=Spatial),
            load=wp.zeros(shape=bodies, dtype=Spatial),
            articulated=wp.zeros(shape=bodies, dtype=SpatialMatrix),
            axis=wp.zeros(shape=dofs, dtype=Vec3),
            terms=wp.zeros(shape=dofs, dtype=JointTerms),
            pivot=wp.zeros(shape=dofs, dtype=Pivot),
            acceleration=wp.zeros(shape=dofs, dtype=Real),
            gradient=wp.zeros(shape=dofs, dtype=Real),
            curvature=wp.zeros(shape=dofs, dtype=Real),
            direction=wp.zeros(shape=dofs, dtype=Real),
            contacts=wp.zeros(shape=contacts, dtype=Contact),
        )
        run_block(model, table, work, steps, earlier_steps)

    @wp.kernel(module=module)
    def step_blocks(model: Model, blocks: wp.array2d[Real], steps: int, earlier_steps: int) -> None:
        table = blocks[wp.tid()]
        requests = table[model.row.needs_reset] + table[model.row.needs_weights] + table[model.row.needs_poses]
        if steps > 0 or any_positive(requests):
            run_with_workspace(model, table, steps, earlier_steps)

    return step_blocks
