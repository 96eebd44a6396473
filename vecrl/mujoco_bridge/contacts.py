"""Which of MuJoCo's geoms touch, and with what surface.

MuJoCo's own rules hold within the scene's MJCF file. All that a task adds gets an explicit pair, since vecrl multiplies
two frictions where MuJoCo takes the larger. Terrain has too many geoms for that, so it goes by `TERRAIN_BIT`, and has
no say in the surface.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from vecrl.assets.description import Softness, Surface
from vecrl.assets.world import Ground
from vecrl.mujoco_bridge.ground import add_terrain
from vecrl.mujoco_bridge.members import GROUND_TYPES, Member, UnsupportedError
from vecrl.mujoco_bridge.restitution import bouncing_solref
from vecrl.physics.blueprint import GROUND
from vecrl.physics.pairs import Collider, PairFinder
from vecrl.physics.records import Record
from vecrl.sim.sim import Sim
from vecrl.support.rotations import Array

TERRAIN_BIT = 1 << 30  # of contype and conaffinity
TOP_PRIORITY = 10**6


class Contacts:
    """Adds the grounds and the pairs to a spec that has every member. A collider's `index` is its link's, or -1."""

    def __init__(self, spec: Any, sim: Sim, members: list[Member]) -> None:
        self._spec, self._blueprint, self._finder = spec, sim.core.blueprint, PairFinder(sim.core.blueprint)
        model = sim.core.model
        self._first_friction = model.initial[model.layout.rows["friction"]]
        self._pairs: dict[str, tuple[Collider, Collider]] = {}
        self._on_terrain: list[Collider] = []
        self._solids = [solid for member in members if member.placement.collide for solid in _colliders(member)]
        in_file = [geom for geom in spec.geoms if geom.type in GROUND_TYPES and (geom.contype or geom.conaffinity)]
        grounds = [*self._grounds_of_file(in_file), *self._add_planes()]
        self._exclude_in_file(grounds)
        known = {frozenset((pair.geomname1, pair.geomname2)): pair for pair in spec.pairs}
        for first, second in [*itertools.combinations(self._solids, 2), *itertools.product(self._solids, grounds)]:
            own = known.get(frozenset((first.name, second.name)))
            if own is not None and frozenset((first.key, second.key)) in self._blueprint.excluded:
                spec.delete(own)
            elif own is None and not (first.in_file and second.in_file) and (pair := self._finder.pair(first, second)):
                self._add_pair(first, second, pair)
        terrain = self._blueprint.terrain
        if terrain and terrain.ground.name not in self._blueprint.file_grounds:
            self._add_terrain(sim, terrain.ground)
        # Each pair's id, and its two links and the product of their shares of friction. MuJoCo sorts the pairs.
        self._rows: Any = None

    def set_surfaces(self, model: Any, friction: Array, restitution: Array) -> None:
        """Gives a compiled model one environment's values, which are for the links of all actors."""
        if self._rows is None:
            rows = [
                (model.pair(name).id, a.index, b.index, a.friction_share * b.friction_share)
                for name, (a, b) in self._pairs.items()
            ]
            self._rows = np.reshape(rows, (-1, 4)).T
        (ids, first, second), shares = self._rows[:3].astype(int), self._rows[3]
        friction, restitution = np.append(friction, 1), np.append(restitution, 0)  # for the ground's index
        model.pair_friction[ids, :2] = (friction[first] * friction[second] * shares)[:, None]
        bounce = np.maximum(restitution[first], restitution[second])
        model.pair_solreffriction[ids[bounce > 0]] = model.pair_solref[ids[bounce > 0]]
        model.pair_solref[ids[bounce > 0]] = bouncing_solref(bounce[bounce > 0], self._blueprint.dt)
        for solid in self._on_terrain:
            assert self._blueprint.terrain
            ground = self._blueprint.terrain.ground.surface.friction
            model.geom(solid.name).friction[0] = friction[solid.index] * solid.friction_share * ground
        for solid in self._solids:
            if solid.in_file and friction[solid.index] != self._first_friction[solid.index]:
                _overrule_friction(model, model.geom(solid.name), friction[solid.index] * solid.friction_share)
            if restitution[solid.index]:  # such a solref outranks the other geom's
                model.geom(solid.name).solref = bouncing_solref(restitution[solid.index], self._blueprint.dt)

    def _grounds_of_file(self, geoms: list[Any]) -> Iterator[Collider]:
        for index, geom in enumerate(geoms):
            geom.name = geom.name or f"vecrl_ground{index}"
            softness = Softness(tuple(geom.solref), tuple(geom.solimp))
            surface = Surface(geom.friction[0], geom.condim == 1, geom.margin, softness, geom.priority)
            yield Collider(-1, GROUND, geom.parent.name, geom.name, surface, surface.friction, True)

    def _add_planes(self) -> Iterator[Collider]:
        for index, plane in enumerate(self._blueprint.planes):
            if plane.name not in self._blueprint.file_grounds:
                geom = self._spec.worldbody.add_geom(name=f"vecrl_plane{index}", contype=0, conaffinity=0)
                geom.type, geom.size = mujoco.mjtGeom.mjGEOM_PLANE, (0, 0, 1)
                yield Collider(-1, GROUND, "world", geom.name, plane.surface, plane.surface.friction, False)

    def _exclude_in_file(self, grounds: list[Collider]) -> None:
        links = {(each.key, each.link) for each in (*self._solids, *grounds) if each.in_file}
        known = {frozenset((each.bodyname1, each.bodyname2)) for each in self._spec.excludes}
        for (key, name), (other_key, other_name) in itertools.combinations(sorted(links), 2):
            if frozenset((key, other_key)) in self._blueprint.excluded and frozenset((name, other_name)) not in known:
                self._spec.add_exclude(bodyname1=name, bodyname2=other_name)

    def _add_pair(self, first: Collider, second: Collider, record: Record) -> None:
        name = f"vecrl_pair{len(self._pairs)}"
        pair = self._spec.add_pair(name=name, geomname1=first.name, geomname2=second.name, margin=record["margin"])
        torsional, rolling = record["turning_friction"]
        pair.condim, pair.friction = _condim(record), (1, 1, torsional, rolling, rolling)
        pair.solref, pair.solimp = _mixed_softness(first.surface, second.surface)
        self._pairs[name] = first, second

    def _add_terrain(self, sim: Sim, ground: Ground) -> None:
        for geom in add_terrain(self._spec, sim):
            geom.contype, geom.conaffinity, geom.priority = 0, TERRAIN_BIT, -TOP_PRIORITY
        terrain = Collider(-1, GROUND, "world", "", ground.surface, ground.surface.friction, False)
        for solid in self._solids:
            if record := self._finder.pair(solid, terrain):
                geom = self._spec.geom(solid.name)
                geom.contype |= TERRAIN_BIT
                if solid.in_file and ground.surface.friction != 1:
                    raise UnsupportedError("it adds terrain with a friction other than 1 to an MJCF scene")
                if not solid.in_file:
                    geom.condim, geom.friction[1:] = _condim(record), record["turning_friction"]
                    geom.solref, geom.solimp = _mixed_softness(solid.surface, ground.surface)
                    self._on_terrain.append(solid)


def _colliders(member: Member) -> Iterator[Collider]:
    placement, in_file = member.placement, not member.prefix
    for index, link in enumerate(placement.asset.links):
        names = [name for name, own in member.geoms if own == index]
        shapes = link.shapes if len(names) == len(link.shapes) else link.shapes[:1] * len(names)
        for name, shape in zip(names, shapes, strict=False):
            share, surface = shape.surface.friction / link.friction if link.friction else 1.0, shape.surface
            key, number = (placement.name, link.name), member.first_link + index
            yield Collider(
                number, key, link.name, name, placement.changed(surface), share, in_file, placement, link.body
            )


def _condim(record: Record) -> int:
    return 1 if record["frictionless"] else 3 + record["turning_axes"]


def _mixed_softness(a: Surface, b: Surface) -> tuple[Array, Array]:
    """MuJoCo's rule, which it does not apply to an explicit pair."""
    ranking = [surface.softness for surface in (a, b) if surface.priority == max(a.priority, b.priority)]
    solrefs = np.array([softness.solref for softness in ranking])
    solref = solrefs.mean(0) if solrefs[:, 0].min() > 0 else solrefs.min(0)
    return solref, np.mean([softness.solimp for softness in ranking], axis=0)


def _overrule_friction(model: Any, geom: Any, friction: float) -> None:
    """In vecrl, a friction that the task has set outranks the file's rules. Of two such, the smaller does."""
    geom.friction[0], geom.condim = friction, max(geom.condim[0], 3)
    geom.priority = TOP_PRIORITY - min(round(1000 * friction), TOP_PRIORITY // 2)
    paired = (model.pair_geom1 == geom.id) | (model.pair_geom2 == geom.id)
    paired &= np.array([not model.pair(index).name.startswith("vecrl_") for index in range(model.npair)], bool)
    model.pair_friction[paired, :2] = friction
