"""The kernel. One launch serves a block's requests, runs its physics steps and writes link states."""

from typing import Any

import warp as wp

from vecrl.physics.records import BALL_JOINTS, CONTACTS, MECHANISMS, PLANE, TURNING

from . import WIDTH
from .burdens import bear_burdens
from .collide.bodies import collide_bodies
from .collide.contacts import Tally, add_touch, limit_ball_joints
from .collide.plane import collide_plane
from .collide.terrain import collide_terrain
from .controls.bounces import bounce_contacts
from .controls.contact_filters import average_filtered_forces
from .controls.force_sensors import begin_with_contacts, write_force_sensors
from .controls.requests import clear_optional_state, note_restitution
from .data import Lists, Span, Table, Workspace
from .delays import deliver_targets, queue_targets
from .imus import write_accelerometers
from .integrate import average_forces, implicit_damping, integrate, remember_state, remember_step
from .inverse_weights import compute_inverse_weights
from .joint_cost import make_joint_terms
from .kinematics import kinematics
from .lanes import Real, any_positive, at_least, claim, compiled_with, declare, if_positive, inlined_func, larger, real
from .mechanisms.damping import damp_mechanisms
from .mechanisms.inverse_weights import weigh_mechanisms
from .mechanisms.newton import solve_islands
from .mechanisms.stages import divide_pool, make_rows
from .mechanisms.tendons import average_drive_forces
from .outputs import write_link_states
from .prefetch import fetch_the_rest, plan_fetch
from .rnea import rnea_forward
from .solve import solve, span_of
from .stiff_joints import may_be_unsteady, stabilise_joints
from .tables import Model, ModelTables, Tree
from .workspace import lay_out, share_of

Blocks = wp.array2d[Real]
Cursor = wp.array[int]  # the next block that no CPU thread has claimed

# Threads claim 32 environments at a time, so that no two of them write to one pair of cache lines.
BLOCKS_PER_CLAIM = max(32 // WIDTH, 1)


@wp.struct
class Steps:
    count: int
    earlier: int  # those of the same control step, which the means of forces go on from


@wp.func
def has_work(model: Model, table: Table, steps: Steps) -> bool:
    requests = table[model.row.needs_reset] + table[model.row.needs_weights]
    for index in range(model.trees.shape[0]):
        requests = requests + table[model.row.needs_poses + index]
    return steps.count > 0 or any_positive(requests)


@wp.func
def serve_requests(model: Model, table: Table, work: Workspace) -> None:
    resetting = table[model.row.needs_reset]
    if any_positive(resetting):
        for row in range(model.initial_state.shape[0]):
            table[row] = if_positive(resetting, real(model.initial_state[row]), table[row])
        clear_optional_state(model, table, resetting)
    if any_positive(table[model.row.needs_weights]):
        note_restitution(model, table)
        for index in range(model.trees.shape[0]):
            compute_inverse_weights(model, model.trees[index], table, work)
    for index in range(model.trees.shape[0]):
        placed = table[model.row.needs_poses + index]
        if any_positive(placed):
            remember_state(model, model.trees[index], index, table, placed)
            table[model.row.was_placed + index] = larger(table[model.row.was_placed + index], placed)
            table[model.row.needs_poses + index] = real(0.0)
    table[model.row.needs_reset] = real(0.0)
    table[model.row.needs_weights] = real(0.0)


def make_kernel(module: Any, variant: Any) -> Any:
    """Only a `compiler.Variant` is compiled in: one kernel serves every scene that fits it."""
    has_terrain, has_body_pairs, has_local_lists = variant.terrain, variant.body_pairs, variant.local_lists is not None
    has_contacts = bool(variant.features & CONTACTS)
    has_mechanisms, has_turning = bool(variant.features & MECHANISMS), bool(variant.features & TURNING)
    shares_pool = has_mechanisms and has_local_lists and not variant.local_lists.pool
    local_reals, arrays_in = lay_out(variant)

    @inlined_func
    def collide(model: Model, tree: Tree, table: Table, work: Workspace, before: Tally) -> Tally:
        tally = Tally(before.slots, before.touching)
        for index in range(tree.first_ground_pair, tree.end_ground_pair):
            pair = model.pairs[index]
            ground = pair.second
            count = 0
            if model.shapes[ground].kind == PLANE:
                count = collide_plane(model, table, work, pair)
            elif wp.static(has_terrain):
                count = collide_terrain(model, table, work, pair)
            for touch in range(count):
                tally = add_touch(model, table, work, pair, work.touches[touch], tally)
        if wp.static(has_body_pairs):
            tally = collide_bodies(model, tree, table, work, tally)
        return tally

    @inlined_func
    def physics_step(
        model: Model, table: Table, work: Workspace, earlier_steps: int, is_last: bool, is_stiff: bool
    ) -> None:
        trees = model.trees.shape[0]
        for index in range(trees):
            rnea_forward(model, model.trees[index], index, table, work)
        if wp.static(has_mechanisms):
            make_rows(model, table, work)
        # Each tree's own contacts, and last those between trees.
        tally = Tally(0, real(0.0))
        for index in range(trees + 1):
            first = tally.slots
            tree = model.forest
            if index < trees:
                tree = model.trees[index]
                if compiled_with(BALL_JOINTS) and model.ball_limits > 0:
                    tally = limit_ball_joints(model, tree, table, work, tally)
            if wp.static(has_contacts):
                tally = collide(model, tree, table, work, tally)
            work.spans[index] = Span(first, tally.slots)
        make_joint_terms(model, model.forest, table, work)
        if is_stiff:
            stabilise_joints(model, table, work)
        if wp.static(has_body_pairs):
            bear_burdens(model, table, work, work.spans[trees])
        if compiled_with(CONTACTS) and any_positive(table[model.row.most_restitution]):
            bounce_contacts(model, table, work, tally.slots)
        if wp.static(has_mechanisms):
            solve_islands(model, table, work)
        else:
            solve(model, table, work)
        average_forces(model, table, work, tally.slots, earlier_steps)
        remember_step(model, table, work, is_last)
        if wp.static(has_mechanisms):
            average_drive_forces(model, table, work, earlier_steps)
            damp_mechanisms(model, table, work)
        else:
            implicit_damping(model, table, work)
        integrate(model, table, work)
        dropped = at_least(tally.touching - float(model.max_contacts), 0.0)
        table[model.row.dropped_contacts] = table[model.row.dropped_contacts] + dropped

    @inlined_func
    def run_block(model: Model, table: Table, work: Workspace, block: int, steps: Steps) -> None:
        reweighs = any_positive(table[model.row.needs_weights])
        serve_requests(model, table, work)
        if wp.static(has_mechanisms):  # noqa: SIM102 (Warp drops a branch only if its whole test is static)
            if reweighs:
                weigh_mechanisms(model, table, work)
        is_stiff = steps.count > 0 and may_be_unsteady(model, table)
        has_delays = bool(True)
        senses_forces = steps.count > 0 and any_positive(table[model.row.has_force_sensor])
        # After the steps comes a look back at the last one, for sensors, and then one at the present.
        for step in range(steps.count + 2):
            looks_back = step == steps.count
            if looks_back and senses_forces:
                begin_with_contacts(model, table, work, span_of(work, model.trees.shape[0]).end)
            for index in range(model.trees.shape[0]):
                if not looks_back or senses_forces or any_positive(table[model.row.tree_has_imu + index]):
                    back = wp.where(looks_back, model.row.last_root_quat - model.row.root_quat, 0)
                    kinematics(model, model.trees[index], index, table, work, back)
                    if looks_back:
                        write_accelerometers(model, model.trees[index], index, table, work)
            if looks_back and senses_forces:
                write_force_sensors(model, table, work)
            if step < steps.count:
                physics_step(model, table, work, steps.earlier + step, step == steps.count - 1, is_stiff)
                if compiled_with(CONTACTS) and model.contact_filters.shape[0] > 0:
                    contacts = span_of(work, model.trees.shape[0]).end
                    average_filtered_forces(model, work, block, contacts, steps.earlier + step)
                if has_delays:
                    has_delays = deliver_targets(model, table)
        if has_delays and steps.count > 0:
            queue_targets(model, table)
        for index in range(model.trees.shape[0]):
            write_link_states(model, model.trees[index], index, table, work)

    @inlined_func
    def run_blocks(model: Model, blocks: Blocks, lists: Lists, cursor: Cursor, first: int, steps: Steps) -> None:
        memory = wp.array(ptr=wp.uint64(0), shape=(local_reals,), dtype=Real)
        declare(memory, local_reals)
        work = arrays_in(memory, lists)
        if wp.static(has_mechanisms):
            divide_pool(model, work)
        if wp.static(has_local_lists):
            run_block(model, blocks[first], work, first, steps)
        else:
            last = blocks.shape[0] - 1
            block = claim(cursor, BLOCKS_PER_CLAIM)
            plan_fetch(model, work, blocks[wp.min(block, last)], steps.count > 0 and block <= last)
            while block <= last:
                following = block + 1
                if following % BLOCKS_PER_CLAIM == 0:
                    following = claim(cursor, BLOCKS_PER_CLAIM)
                if wp.static(WIDTH > 1):
                    fetch_the_rest(model, work)
                plan_fetch(model, work, blocks[wp.min(following, last)], steps.count > 0 and following <= last)
                if has_work(model, blocks[block], steps):
                    run_block(model, blocks[block], work, block, steps)
                block = following

    @wp.kernel(module=module, enable_backward=False)
    def step_blocks(model: ModelTables, blocks: Blocks, lists: Lists, cursor: Cursor, steps: Steps) -> None:
        """A CUDA thread runs one block. A CPU thread claims blocks until none is left, with one workspace for all."""
        block = wp.tid()
        if wp.static(has_local_lists):
            if has_work(model, blocks[block], steps):
                own = Lists()
                own.contacts = share_of(lists.contacts, block, blocks.shape[0])
                own.tangents = share_of(lists.tangents, block, blocks.shape[0])
                if wp.static(has_turning):
                    own.turnings = share_of(lists.turnings, block, blocks.shape[0])
                if wp.static(shares_pool):
                    own.pool = share_of(lists.pool, block, blocks.shape[0])
                run_blocks(model, blocks, own, cursor, block, steps)
        else:
            run_blocks(model, blocks, lists, cursor, block, steps)

    return step_blocks
