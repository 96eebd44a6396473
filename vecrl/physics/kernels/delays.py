"""Hands delayed targets to the drives when they are due.

A setter writes `waiting_targets` and `target_wait`. One that still waits when a launch ends moves to the joint's queue,
out of the next call's way. The queue is in the order of arrival, and a newer target drops those that it overtakes.
"""

import warp as wp

from vecrl.physics.layout import QUEUE_LENGTH

from .data import Table
from .lanes import Real, any_positive, at_least, if_less, if_positive, is_less, larger, real
from .tables import Model

QUEUED = -1.0  # the `target_wait` of a joint that has had no call since its newest target moved to the queue


@wp.func
def deliver_targets(model: Model, table: Table) -> bool:
    """Counts one step down. Returns whether any target is still on its way."""
    longest = real(0.0)
    row = model.row
    for joint in range(model.joint_dofs.shape[0]):
        dof = model.joint_dofs[joint]
        wait = table[row.target_wait + dof]
        if any_positive(table[row.queued_wait + joint * QUEUE_LENGTH]):
            advance_queue(model, table, joint, is_less(wait, real(0.0)) + is_less(real(1.0), wait))
            next_due = table[row.queued_wait + joint * QUEUE_LENGTH]
            longest = larger(longest, next_due)
            wait = if_positive(next_due, wait, at_least(wait, 0.0))  # as if nothing had been queued
            table[row.target_wait + dof] = wait
        if any_positive(wait):
            acting = table[row.dof_targets + dof]
            arriving = if_positive(wait, table[row.waiting_targets + dof], acting)
            table[row.dof_targets + dof] = if_less(real(1.0), wait, acting, arriving)
            table[row.target_wait + dof] = if_positive(wait, wait - 1.0, wait)
            longest = larger(longest, wait - 1.0)
    return any_positive(longest)


@wp.func
def advance_queue(model: Model, table: Table, joint: int, kept: Real) -> None:
    """Where `kept` is zero, a newer target has arrived, and the queue is emptied."""
    zero = real(0.0)
    waits = model.row.queued_wait + joint * QUEUE_LENGTH
    values = model.row.queued_targets + joint * QUEUE_LENGTH
    acting = model.row.dof_targets + model.joint_dofs[joint]
    due = kept * is_less(zero, table[waits]) * is_less(table[waits], real(1.5))
    table[acting] = if_positive(due, table[values], table[acting])
    for slot in range(QUEUE_LENGTH):
        if not any_positive(table[waits + slot]):
            break
        later = wp.min(slot + 1, QUEUE_LENGTH - 1)
        moved_up = table[waits + later] * float(later - slot)
        left = at_least(if_positive(due, moved_up, table[waits + slot]) - 1.0, 0.0) * kept
        table[values + slot] = if_positive(left, if_positive(due, table[values + later], table[values + slot]), zero)
        table[waits + slot] = left


@wp.func
def queue_targets(model: Model, table: Table) -> None:
    zero = real(0.0)
    row = model.row
    for joint in range(model.joint_dofs.shape[0]):
        dof = model.joint_dofs[joint]
        wait = table[row.target_wait + dof]
        if any_positive(wait):
            homeless = is_less(zero, wait)
            for slot in range(joint * QUEUE_LENGTH, (joint + 1) * QUEUE_LENGTH):
                held = table[row.queued_wait + slot]
                is_free = is_less(zero, wait) * (1.0 - is_less(zero, held) * is_less(held, wait))
                value = if_positive(homeless, table[row.waiting_targets + dof], zero)
                table[row.queued_wait + slot] = if_positive(is_free, wait * homeless, held)
                table[row.queued_targets + slot] = if_positive(is_free, value, table[row.queued_targets + slot])
                homeless = homeless * (1.0 - is_free)
                if not any_positive(held):
                    break
            table[row.dropped_targets] = larger(table[row.dropped_targets], homeless)
            table[row.target_wait + dof] = if_positive(wait, real(QUEUED), wait)
