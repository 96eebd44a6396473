"""Which shapes can touch, and what surface they make together."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vecrl.assets.description import Softness, Surface
from vecrl.assets.geometry import overlapping_links, parent_body
from vecrl.physics.blueprint import Blueprint, LinkKey, Placement
from vecrl.physics.records import (
    GEOMETRIC,
    LARGER,
    LEAST_FRICTION,
    MIXING_CODES,
    PRODUCT,
    SMALLER,
    Record,
    softness_record,
)


@dataclass(frozen=True)
class Collider:
    """A shape of an actor, or a ground."""

    index: int  # in the model's shapes
    key: LinkKey
    link: str
    name: str
    surface: Surface
    friction_share: float  # of its link's friction, which is that of the link's roughest shape
    in_file: bool  # of the scene
    actor: Placement | None = None
    body: int = -1  # in its actor

    @functools.cached_property
    def kind(self) -> str:
        """All that bears on mixing, in a form that is quick to hash."""
        return repr((self.surface, self.friction_share, self.in_file))

    @functools.cached_property
    def moves(self) -> bool:
        return self.actor is not None and (self.body > 0 or not self.actor.fixed_base)


class PairFinder:
    def __init__(self, blueprint: Blueprint) -> None:
        self._rules = blueprint.rules
        self._least_time_constant = blueprint.least_time_constant
        self._excluded = set(blueprint.excluded)
        self._mixtures: dict[tuple[str, str], Record] = {}
        for actor in blueprint.actors.values():
            if actor.self_collision and not actor.asset.contact_rules:
                keys = [(actor.name, link.name) for link in actor.asset.links]
                self._excluded |= {frozenset((keys[a], keys[b])) for a, b in overlapping_links(actor.asset)}

    def pair(self, first: Collider, second: Collider) -> Record | None:
        """Returns None if the two never touch. `first` is not a ground."""
        assert first.actor
        same_actor = first.actor is second.actor
        if not (first.moves or second.moves) or frozenset((first.key, second.key)) in self._excluded:
            return None
        if same_actor and (first.body == second.body or not first.actor.self_collision):
            return None
        rules = first.actor.asset.contact_rules if same_actor or (first.in_file and second.in_file) else None
        if rules is None:
            return None if _parent_of(first, second) else self._mixed(first, second)

        for *names, surface in rules.shape_pairs:
            if {first.name, second.name} == set(names):
                return self._record(first, second, surface, LARGER, (0.0, 0.0))
        a, b = first.surface, second.surface
        attracted = a.contype & b.conaffinity or b.contype & a.conaffinity
        links = (first.link, second.link)
        parent = _parent_of(first, second) if rules.filter_parents else None
        # MuJoCo lets a body hit a parent that is welded to the world.
        related = parent is not None and (parent.body > 0 or not first.actor.asset.anchored)
        if not attracted or related or links in rules.excluded_links or links[::-1] in rules.excluded_links:
            return None
        return self._mixed(first, second)

    def _mixed(self, first: Collider, second: Collider) -> Record:
        """A scene of many shapes has few kinds of surface, so each mixture is worked out once."""
        kinds = first.kind, second.kind
        if kinds not in self._mixtures:
            self._mixtures[kinds] = self._mix(first, second)
        return self._mixtures[kinds] | {"first": first.index, "second": second.index}

    def _mix(self, first: Collider, second: Collider) -> Record:
        a, b = first.surface, second.surface
        # What a user adds to a file's scene has the friction that they gave it.
        mixing = MIXING_CODES[self._rules.friction_mixing] if first.in_file and second.in_file else PRODUCT
        shares = first.friction_share, second.friction_share
        if a.priority == b.priority:
            surface = Surface(
                frictionless=a.frictionless and b.frictionless,
                softness=_mean(a.softness, b.softness),
                turning_axes=max(a.turning_axes, b.turning_axes),
                torsional_friction=_mixed_length(a.torsional_friction, b.torsional_friction, mixing),
                rolling_friction=_mixed_length(a.rolling_friction, b.rolling_friction, mixing),
            )
        else:
            surface = a if a.priority > b.priority else b
            if mixing != PRODUCT:
                mixing, shares = LARGER, (shares[0] * (surface is a), shares[1] * (surface is b))
        return self._record(first, second, replace(surface, friction=0.0, margin=a.margin + b.margin), mixing, shares)

    def _record(
        self, first: Collider, second: Collider, surface: Surface, mixing: int, shares: tuple[float, float]
    ) -> Record:
        return {
            "first": first.index,
            "second": second.index,
            "margin": surface.margin,
            "softness": softness_record(surface.softness, self._least_time_constant),
            "frictionless": surface.frictionless,
            "mixing": mixing,
            "friction_shares": shares,
            "least_friction": surface.friction,
            "turning_axes": surface.turning_axes,
            "turning_friction": (
                max(surface.torsional_friction, LEAST_FRICTION),
                max(surface.rolling_friction, LEAST_FRICTION) * (surface.turning_axes > 1),
            ),
        }


def _parent_of(first: Collider, second: Collider) -> Collider | None:
    """The one of the two whose body is the other's parent, if either is."""
    for parent, child in ((first, second), (second, first)):
        if child.actor and child.actor is parent.actor and parent_body(child.actor.asset, child.body) == parent.body:
            return parent
    return None


def _mixed_length(a: float, b: float, mixing: int) -> float:
    """Torsional and rolling friction are lengths, which have no product. Outside an MJCF scene, the larger holds."""
    return math.sqrt(a * b) if mixing == GEOMETRIC else min(a, b) if mixing == SMALLER else max(a, b)


def _mean(a: Softness, b: Softness) -> Softness:
    solrefs = np.array([a.solref, b.solref])
    solref: Any = solrefs.mean(0) if solrefs[:, 0].min() > 0 else solrefs.min(0)
    return Softness(tuple(solref), tuple(np.mean([a.solimp, b.solimp], 0)))
