"""Islands: the sets of trees that rows and contacts join, in each lane.

All take their iterations side by side, but each has its own step and its own test of convergence. So what happens
on one island changes no bit on another.
"""

import warp as wp

from ..contact_cost import can_move
from ..data import Span, Workspace
from ..lanes import Real, any_less, any_positive, if_less, if_positive, larger, magnitude, real, smaller
from ..tables import Model
from .matrix import place_of_tree


@wp.func
def find_islands(model: Model, work: Workspace, between_trees: Span) -> None:
    trees = model.trees.shape[0]
    for tree in range(trees):
        work.islands[tree].label = real(float(model.mechanisms.tied_to[tree]))
    for slot in range(between_trees.first, between_trees.end):
        if can_move(work.contacts[slot].other):
            one = label_of(model, work, work.contacts[slot].body)
            other = label_of(model, work, work.contacts[slot].other)
            later = larger(one, other)
            earlier = if_positive(work.contacts[slot].weight, smaller(one, other), later)
            if any_less(earlier, later):
                for tree in range(trees):
                    label = work.islands[tree].label
                    work.islands[tree].label = if_positive(magnitude(label - later), label, earlier)
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        for before in range(index + 1):
            first = model.mechanisms.moving_trees[before]
            if any_less(magnitude(work.islands[first].label - work.islands[tree].label), real(0.5)):
                work.islands[tree].first_place = place_of_tree(model, first)
                break


@wp.func
def label_of(model: Model, work: Workspace, body: int) -> Real:
    tree = model.bodies[body].tree
    return work.islands[tree].label


@wp.func
def tree_of_contact(model: Model, work: Workspace, slot: int) -> int:
    body = work.contacts[slot].body
    return model.bodies[body].tree


@wp.func
def still_matters(model: Model, work: Workspace, slot: int) -> bool:
    """Whether a contact touches in some lane whose island has not converged."""
    tree = tree_of_contact(model, work, slot)
    return any_positive(work.contacts[slot].weight * work.islands[tree].live)


@wp.func
def set_parts(work: Workspace, tree: int, first: Real, second: Real) -> None:
    work.islands[tree].first_part = first
    work.islands[tree].second_part = second


@wp.func
def add_parts(work: Workspace, tree: int, first: Real, second: Real) -> None:
    set_parts(work, tree, work.islands[tree].first_part + first, work.islands[tree].second_part + second)


@wp.func
def sum_parts(model: Model, work: Workspace, tree: int) -> tuple[Real, Real]:
    """Over the tree's island."""
    first = real(0.0)
    second = real(0.0)
    for index in range(model.mechanisms.moving_trees.shape[0]):
        other = model.mechanisms.moving_trees[index]
        apart = magnitude(work.islands[other].label - work.islands[tree].label)
        first = if_less(apart, real(0.5), first + work.islands[other].first_part, first)
        second = if_less(apart, real(0.5), second + work.islands[other].second_part, second)
    return first, second
