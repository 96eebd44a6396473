"""Hardens the contacts and limits of a light actor that a heavy one touches, since it may have to bear that."""

import warp as wp

from vecrl.physics.records import BEARABLE

from .data import Span, Table, Workspace
from .lanes import Real, at_least, if_positive, larger, real, smaller
from .tables import Model

PASSES = 4  # a burden is passed on through at least this many actors
HARDEST = 1000.0  # float32 can solve no more


@wp.func
def bear_burdens(model: Model, table: Table, work: Workspace, between_trees: Span) -> None:
    """`unsolved` holds the greatest mass that each tree is in touch with, and then its factor."""
    if model.follows_mujoco != 0 or between_trees.end == between_trees.first:
        return
    trees = model.trees.shape[0]
    for tree in range(trees):
        work.unsolved[tree] = table[model.row.moving_mass + tree]
    for _ in range(PASSES):
        for slot in range(between_trees.first, between_trees.end):
            one = tree_of(model, work.contacts[slot].body)
            other = tree_of(model, work.contacts[slot].other)
            heavier = larger(work.unsolved[one], work.unsolved[other])
            work.unsolved[one] = if_positive(work.contacts[slot].weight, heavier, work.unsolved[one])
            work.unsolved[other] = if_positive(work.contacts[slot].weight, heavier, work.unsolved[other])
    for tree in range(trees):
        bearable = at_least(table[model.row.moving_mass + tree] * BEARABLE, 1e-30)
        factor = smaller(at_least(work.unsolved[tree] / bearable, 1.0), real(HARDEST))
        work.unsolved[tree] = factor
        for dof in range(model.trees[tree].first_joint, model.trees[tree].end_dof):
            work.terms[dof].limit_weight = work.terms[dof].limit_weight * factor
    for slot in range(between_trees.end):
        factor = factor_of(model, work, work.contacts[slot].body)
        if work.contacts[slot].other >= 0:
            factor = larger(factor, factor_of(model, work, work.contacts[slot].other))
        work.contacts[slot].weight = work.contacts[slot].weight * factor
        work.contacts[slot].sliding_weight = work.contacts[slot].sliding_weight * factor


@wp.func
def tree_of(model: Model, body: int) -> int:
    return model.bodies[body].tree


@wp.func
def factor_of(model: Model, work: Workspace, body: int) -> Real:
    tree = tree_of(model, body)
    return work.unsolved[tree]
