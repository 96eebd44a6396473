"""The model's shapes, and the pairs of them that the kernel tests, in the order in which it solves them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from vecrl.assets import geometry
from vecrl.assets.description import Link, Shape
from vecrl.physics import records
from vecrl.physics.blueprint import GROUND, Blueprint, Placement
from vecrl.physics.pairs import Collider, PairFinder
from vecrl.physics.records import BOX, CAPSULE, CYLINDER, HULL, PLANE, SPHERE, TERRAIN, Record

# The most points at which a shape touches a plane.
POINTS = {SPHERE: 1, CAPSULE: 2, BOX: 4, CYLINDER: 4, HULL: 4}
SLACK = 1e-4  # m; it keeps rounding from culling what touches
# The default `max_contacts` has this many spare for terrain, and for contacts between bodies.
SPARE_CONTACTS = 16


def _points_between(rounder: int, other: int) -> int:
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

    def add_link(self, actor: Placement, link: Link, tree: int, body: int, index: int) -> None:
        """The last three are places in the model's tables."""
        for shape in link.shapes if actor.collide else ():
            share = shape.surface.friction / link.friction if link.friction else 1.0
            in_file = actor.name in self._blueprint.file_actors
            key = (actor.name, link.name)
            collider = Collider(
                len(self.shapes), key, link.name, shape.name, shape.surface, share, in_file, actor, link.body
            )
            self._colliders.append(collider)
            if collider.moves:
                self._tree_of[collider.index] = tree
            self._add_shape(shape, link, moves=collider.moves, body=body, index=index)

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
        for both in itertools.combinations(solids, 2):
            # The kernel wants the rounder shape first, and spreads its points along the axes of the smaller.
            first, second = sorted(both, key=lambda collider: self._precedence(self.shapes[collider.index]))
            if pair := finder.pair(first, second):
                trees = {self._tree_of[collider.index] for collider in both if collider.moves}
                bodies = self.shapes[both[0].index]["body"], self.shapes[both[1].index]["body"]
                between[trees.pop() if len(trees) == 1 else len(groups) - 1][min(bodies), max(bodies)].append(pair)

        for index, group in enumerate(groups):
            group.update(first_ground_pair=len(self.pairs), first_body_pair=len(self.body_pairs))
            self.pairs += on_ground[index]
            group.update(end_ground_pair=len(self.pairs))
            for (one, other), pairs in between[index].items():
                self._add_body_pair(one, other, pairs)
            group.update(end_body_pair=len(self.body_pairs))

    def count_contacts(self) -> tuple[int, int]:
        """Returns how many can occur, and how many there is room for by default."""
        kinds = [(self.shapes[pair["first"]]["kind"], self.shapes[pair["second"]]["kind"]) for pair in self.pairs]
        on_planes = sum(POINTS[first] for first, second in kinds if second == PLANE)
        on_terrain = [POINTS[first] for first, second in kinds if second == TERRAIN]
        between = sum(_points_between(first, second) for first, second in kinds if second < PLANE)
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

    def friction_caveats(self, tree: Record) -> dict[int, str]:
        """For each link whose friction an MJCF file's rules may hide, counted from the tree's first: how."""
        mixings: dict[int, set[int | None]] = defaultdict(set)  # None where the link's friction plays no part
        for pair in self.pairs:
            for side, own, other in (("first", 0, 1), ("second", 1, 0)):
                shares = pair["friction_shares"]
                mixing = pair["mixing"] if shares[other] else records.PRODUCT
                mixings[self.shapes[pair[side]]["link"]].add(
                    None if pair["frictionless"] or not shares[own] else mixing
                )
        caveats = {}
        for index, link in enumerate(range(tree["first_link"], tree["end_link"])):
            if mixings[link] == {None}:
                caveats[index] = "has no effect, since the MJCF file's priorities, pairs or condim overrule it"
            elif records.LARGER in mixings[link]:
                caveats[index] = "acts only where it exceeds the other surface's, since the MJCF file takes the larger"
        return caveats

    def _add_shape(self, shape: Shape, link: Link, moves: bool, body: int, index: int) -> None:
        pose = link.pose @ shape.pose
        self.shapes.append(
            {
                "kind": records.SHAPE_CODES[shape.kind],
                "body": body,
                "link": index,
                "moves": moves,
                "pos": pose.pos,
                "axes": pose.rotation.T,
                "size": shape.size,
                "reach": 1.001 * geometry.reach(shape) + SLACK,
                "bound": records.shape_bound(shape, pose),
                "first_vertex": len(self.vertices),
                "end_vertex": len(self.vertices) + len(shape.vertices),
            }
        )
        self.vertices += shape.vertices

    def _add_body_pair(self, first: int, second: int, pairs: list[Record]) -> None:
        shapes = [
            self.shapes[index] for index in sorted({pair[side] for pair in pairs for side in ("first", "second")})
        ]
        bounds = [records.joined_bound([s["bound"] for s in shapes if s["body"] == body]) for body in (first, second)]
        self.body_pairs.append(
            {
                "first": first,
                "second": second,
                "first_bound": bounds[0],
                "second_bound": bounds[1],
                "margin": max(pair["margin"] for pair in pairs) + SLACK * (1 + bounds[0]["reach"] + bounds[1]["reach"]),
                "first_pair": len(self.pairs),
                "end_pair": len(self.pairs) + len(pairs),
            }
        )
        self.pairs += pairs

    @staticmethod
    def _precedence(shape: Record) -> tuple[int, float]:
        return min(shape["kind"], BOX), float(np.round(shape["reach"], 9))
