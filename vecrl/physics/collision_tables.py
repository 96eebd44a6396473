"""The model's shapes, and the pairs of them that the kernel tests, in the order in which it solves them."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vecrl.assets import geometry
from vecrl.assets.description import Link, Shape, as_vector
from vecrl.physics import records
from vecrl.physics.blueprint import GROUND, Blueprint, Placement
from vecrl.physics.pairs import Collider, PairFinder
from vecrl.physics.records import BOX, CAPSULE, CYLINDER, HULL, PLANE, SPHERE, TERRAIN, Record

# The most points at which a shape touches a plane.
POINTS = {SPHERE: 1, CAPSULE: 2, BOX: 4, CYLINDER: 4, HULL: 4}
SLACK = 1e-4  # m; it keeps rounding from culling what touches
# The default `max_contacts` has this many spare for terrain, and for contacts between bodies.
SPARE_CONTACTS = 16
ELLIPSOID_OUTLINE = 1.1  # its hull, grown by this factor, holds it
DEEPEST = 0.5  # of the overlap at which two shapes would come out on the wrong side


def _points_between(rounder: int, other: int, between_boxes: int = records.FLAT_TOUCHES) -> int:
    if rounder == other == BOX:
        return between_boxes
    return POINTS[rounder] if rounder == SPHERE or other == CAPSULE else records.FLAT_TOUCHES


class CollisionTables:
    def __init__(self, blueprint: Blueprint) -> None:
        self.shapes: list[Record] = []
        self.vertices: list[Sequence[float]] = []
        self.pairs: list[Record] = []
        self.body_pairs: list[Record] = []
        self._blueprint = blueprint
        self._colliders: list[Collider] = []
        self._tree_of: dict[int, int] = {}  # for each shape that moves
        self._bounds: dict[tuple[int, ...], Record] = {}  # around sets of shapes
        self.ground_friction = max((ground.surface.friction for ground in blueprint.grounds), default=0.0)
        for index, ground in enumerate(blueprint.grounds):
            share = ground.surface.friction / self.ground_friction if self.ground_friction else 1.0
            in_file = ground.name in blueprint.file_grounds
            self._colliders.append(Collider(index, GROUND, ground.link, ground.name, ground.surface, share, in_file))
            if index == len(blueprint.planes):
                self.shapes.append({"kind": TERRAIN, "body": -1, "link": -1})
            else:
                pos, axes = ground.pose.pos, ground.pose.rotation.T
                self.shapes.append({"kind": PLANE, "body": -1, "link": -1, "pos": pos, "axes": axes})
            self.shapes[-1]["file_friction"] = self.ground_friction

    def add_link(self, actor: Placement, link: Link, tree: int, body: int, index: int) -> None:
        """The last three are places in the model's tables."""
        for shape in link.shapes if actor.collide else ():
            share = shape.surface.friction / link.friction if link.friction else 1.0
            in_file = actor.name in self._blueprint.file_actors
            key = (actor.name, link.name)
            collider = Collider(
                len(self.shapes),
                key,
                link.name,
                shape.name,
                actor.changed(shape.surface),
                share,
                in_file,
                actor,
                link.body,
            )
            self._colliders.append(collider)
            if collider.moves:
                self._tree_of[collider.index] = tree
            self._add_shape(shape, link, moves=collider.moves, body=body, index=index)
            self.shapes[-1] |= {"friction_share": share, "file_friction": actor.friction * link.friction}

    def find_pairs(self, groups: Sequence[Record]) -> None:
        """Gives each tree the pairs in which it alone moves. The last group gets those between two trees."""
        finder = PairFinder(self._blueprint)
        grounds = [collider for collider in self._colliders if not collider.actor]
        solids = [collider for collider in self._colliders if collider.actor]
        on_ground: dict[int, list[Record]] = defaultdict(list)
        between: dict[int, dict[tuple[int, int], list[Record]]] = defaultdict(lambda: defaultdict(list))
        for solid, ground in itertools.product(solids, grounds):
            if pair := finder.pair(solid, ground):
                on_ground[self._tree_of[solid.index]].append(pair)
        # The kernel wants the rounder shape first, and spreads its points along the axes of the smaller.
        ranks = {solid.index: self._precedence(self.shapes[solid.index]) for solid in solids}
        actor_of = {self.shapes[solid.index]["body"]: solid.key[0] for solid in solids}
        for both in itertools.combinations(solids, 2):
            first, second = both if ranks[both[0].index] <= ranks[both[1].index] else both[::-1]
            if pair := finder.pair(first, second):
                trees = {self._tree_of[collider.index] for collider in both if collider.moves}
                bodies = self.shapes[both[0].index]["body"], self.shapes[both[1].index]["body"]
                between[trees.pop() if len(trees) == 1 else len(groups) - 1][min(bodies), max(bodies)].append(pair)

        for index, group in enumerate(groups):
            group.update(first_ground_pair=len(self.pairs), first_body_pair=len(self.body_pairs))
            self.pairs += on_ground[index]
            group.update(end_ground_pair=len(self.pairs))
            for (one, other), pairs in between[index].items():
                self._add_body_pair((one, other), pairs, actor_of[one] != actor_of[other])
            group.update(end_body_pair=len(self.body_pairs))

    def count_contacts(self, has_mechanisms: bool) -> tuple[int, int]:
        """Returns how many can occur, and how many there is room for by default."""
        kinds = [(self.shapes[pair["first"]]["kind"], self.shapes[pair["second"]]["kind"]) for pair in self.pairs]
        on_planes = sum(POINTS[first] for first, second in kinds if second == PLANE)
        on_terrain = [POINTS[first] for first, second in kinds if second == TERRAIN]
        between_boxes = records.BOX_TOUCHES if has_mechanisms else records.FLAT_TOUCHES
        between = sum(_points_between(first, second, between_boxes) for first, second in kinds if second < PLANE)
        solids = {
            pair[side]
            for both in self.body_pairs
            for pair in self.pairs[both["first_pair"] : both["end_pair"]]
            for side in ("first", "second")
        }
        possible = on_planes + records.TERRAIN_TOUCHES * len(on_terrain) + between
        usual = on_planes + sum(on_terrain) + 2 * len(on_terrain) + SPARE_CONTACTS * bool(on_terrain)
        usual += min(between, SPARE_CONTACTS + 2 * sum(POINTS[self.shapes[shape]["kind"]] for shape in solids))
        return possible, min(usual, possible)

    @property
    def touching_links(self) -> list[int]:
        return sorted({self.shapes[pair[side]]["link"] for pair in self.pairs for side in ("first", "second")} - {-1})

    @functools.cached_property
    def resists_turning(self) -> bool:
        return any(pair["turning_axes"] for pair in self.pairs)

    def count_points_with_others(self, tree: int) -> int:
        """How many contacts can join a tree's moving links to those of other trees."""
        trees = self._tree_of
        return sum(
            _points_between(self.shapes[first]["kind"], self.shapes[second]["kind"])
            for first, second in ((pair["first"], pair["second"]) for pair in self.pairs)
            if first in trees and second in trees and (trees[first] == tree) != (trees[second] == tree)
        )

    @functools.cached_property
    def frictionless_links(self) -> set[int]:
        """Those that touch something, but only where an MJCF file's `condim` is 1."""
        links: dict[bool, set[int]] = {True: set(), False: set()}
        for pair in self.pairs if any(pair["frictionless"] for pair in self.pairs) else ():
            links[pair["frictionless"]] |= {self.shapes[pair[side]]["link"] for side in ("first", "second")}
        return links[True] - links[False]

    def _add_shape(self, shape: Shape, link: Link, moves: bool, body: int, index: int) -> None:
        outline = shape
        if shape.ellipsoid:
            shape = geometry.about_its_ellipsoid(shape)
            outline = replace(shape, vertices=tuple(map(as_vector, np.multiply(shape.vertices, ELLIPSOID_OUTLINE))))
        pose = link.pose @ shape.pose
        self.shapes.append(
            {
                "kind": records.SHAPE_CODES[shape.kind],
                "body": body,
                "link": index,
                "moves": moves,
                "is_ellipsoid": shape.ellipsoid is not None,
                "pos": pose.pos,
                "axes": pose.rotation.T,
                "size": shape.size,
                "reach": 1.001 * geometry.reach(shape) + SLACK,
                "thickness": min(shape.size[: 2 if shape.kind in ("sphere", "capsule") else 3]),
                "bound": records.shape_bound(outline, pose),
                "first_vertex": len(self.vertices),
                "end_vertex": len(self.vertices) + len(shape.vertices),
            }
        )
        self.vertices += shape.vertices

    def _add_body_pair(self, bodies: tuple[int, int], pairs: list[Record], is_between_actors: bool) -> None:
        shapes = sorted({pair[side] for pair in pairs for side in ("first", "second")})
        first, second = (self._bound_of(*(s for s in shapes if self.shapes[s]["body"] == body)) for body in bodies)
        if is_between_actors or not self._blueprint.follows_mujoco:
            for pair in pairs:
                pair["deepest"] = DEEPEST * sum(self.shapes[pair[side]]["thickness"] for side in ("first", "second"))
        self.body_pairs.append(
            {
                "first": bodies[0],
                "second": bodies[1],
                "first_bound": first,
                "second_bound": second,
                "margin": max(pair["margin"] for pair in pairs) + SLACK * (1 + first["reach"] + second["reach"]),
                "sweeps": is_between_actors,
                "first_pair": len(self.pairs),
                "end_pair": len(self.pairs) + len(pairs),
            }
        )
        self.pairs += pairs

    def _bound_of(self, *shapes: int) -> Record:
        if shapes not in self._bounds:
            self._bounds[shapes] = records.joined_bound([self.shapes[shape]["bound"] for shape in shapes])
        return self._bounds[shapes]

    @staticmethod
    def _precedence(shape: Record) -> tuple[int, float]:
        return min(shape["kind"], BOX), float(np.round(shape["reach"], 9))
