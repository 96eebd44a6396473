"""Pairs the left and the right of a model, by where its parts are and never by their names.

The mirror is the plane y = 0 of the root's frame. Real files are only nearly symmetric, so each test has a tolerance.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from vecrl.assets.description import Asset
from vecrl.assets.geometry import farthest_point
from vecrl.errors import VecrlError
from vecrl.support.rotations import Array, matrix_from_quat, quat_from_axis_angle

FLIP = np.array([1.0, -1.0, 1.0])  # what the mirror does to a point; it does the opposite to an axis of rotation
JOINT_TOLERANCE, SHAPE_TOLERANCE = 0.01, 0.03  # shares of the model's size
AXIS_TOLERANCE = 0.05  # rad


class NotSymmetricError(VecrlError):
    """Its message is a clause that names the joint or the term."""


@dataclass(frozen=True)
class ModelMirror:
    """In the mirror image, dof `i` is at `signs[i] * position[dofs[i]] + offsets[i]`."""

    dofs: list[int]
    signs: Array
    offsets: Array
    bodies: list[int]
    links: list[int]  # a link with no partner of its own gets the nearest
    turns: Array  # (bodies, 3, 3): from a point in the partner's frame to its image in the body's
    size: float  # m


def mirror_of(asset: Asset) -> ModelMirror:
    """Raises NotSymmetricError. The two sides' joints need not have their zeros in the same place."""
    middles = [sum(dof.range) / 2 if np.isfinite(dof.range).all() else 0.0 for dof in asset.dofs]
    errors = []
    for pose in (np.zeros(len(middles)), np.array([dof.reference or 0.0 for dof in asset.dofs]), np.array(middles)):
        try:
            return _Posed(asset, pose).mirror()
        except NotSymmetricError as error:
            errors.append(error)
    raise errors[0]


class _Posed:
    """A model's frames, in its root's, at a pose that may be symmetric."""

    def __init__(self, asset: Asset, pose: Array) -> None:
        self._asset, self._pose = asset, pose
        counts = [len(body.joint.dofs) if body.joint else 0 for body in asset.bodies]
        self._dofs = [range(end - count, end) for count, end in zip(counts, itertools.accumulate(counts), strict=True)]
        self._axes = np.array([dof.axis for dof in asset.dofs]).reshape(-1, 3)
        self._children: list[list[int]] = [[] for _ in asset.bodies]
        self._origins, self._rotations = [np.zeros(3)], [np.eye(3)]
        for index, body in enumerate(asset.bodies[1:], start=1):
            self._children[body.parent].append(index)
            above, motion = self._rotations[body.parent], pose[self._dofs[index]] @ self._axes[self._dofs[index]]
            origin, rotation = self._origins[body.parent] + above @ body.pose.pos, above @ body.pose.rotation
            if body.joint and body.joint.kind == "slide":
                origin = origin + rotation @ motion
            elif angle := float(np.linalg.norm(motion)):
                rotation = rotation @ matrix_from_quat(quat_from_axis_angle(motion / angle, angle))
            self._origins.append(origin)
            self._rotations.append(rotation)
        self._places = np.array([self._in_root(link.body, link.pose.pos) for link in asset.links])
        self._boxes = [self._box_of(body) for body in range(len(asset.bodies))]
        self._size = float(np.linalg.norm(np.ptp(np.vstack([self._places, *self._boxes]), axis=0))) or 1.0

    def mirror(self) -> ModelMirror:
        bodies = list(range(len(self._asset.bodies)))
        for body in range(len(bodies)):  # parents come first
            self._pair_children(body, bodies)
        dofs, signs = [], []
        for body, other in enumerate(bodies[1:], start=1):
            for dof in self._dofs[body]:
                partner, sign = self._partner_of(dof, body, other)
                dofs.append(partner)
                signs.append(sign)
            self._check_shapes(body, other)
        turns = [self._rotations[body].T * FLIP @ self._rotations[other] for body, other in enumerate(bodies)]
        links = [self._partner_link(link, bodies) for link in range(len(self._asset.links))]
        offsets = self._pose - np.multiply(signs, self._pose[dofs])
        return ModelMirror(dofs, np.array(signs), offsets, bodies, links, np.array(turns), self._size)

    def _in_root(self, body: int, point: Array | tuple[float, ...]) -> Array:
        return np.asarray(self._origins[body] + self._rotations[body] @ point)

    def _box_of(self, body: int) -> Array:
        """(2, 3): the lowest and the highest corner around its shapes; or (0, 3) if it has none."""
        links = (link for link in self._asset.links if link.body == body)
        points = [
            farthest_point(shape, pose, direction)
            for link in links
            for shape in link.shapes
            for pose in [link.pose @ shape.pose]
            for direction in (*self._rotations[body], *-self._rotations[body])
        ]
        in_root = self._origins[body] + np.reshape(points, (-1, 3)) @ self._rotations[body].T
        return np.array([in_root.min(0), in_root.max(0)]) if points else in_root

    def _pair_children(self, body: int, partners: list[int]) -> None:
        """The nearest first. A child of a body in the middle may be its own partner."""
        if partners[body] < body:
            return
        own, others = self._children[body], self._children[partners[body]]
        unpaired = {*own, *others}
        for _, first, second in sorted((self._distance(a, b), a, b) for a in own for b in others):
            if {first, second} <= unpaired:
                partners[first], partners[second] = second, first
                unpaired -= {first, second}
        if unpaired:
            raise NotSymmetricError(f"the joint '{self._name(min(unpaired))}' has no partner on the other side")

    def _distance(self, first: int, second: int) -> float:
        """From the middle of one limb's links to that of the other's image."""
        middles = []
        for limb in (self._limb(first), self._limb(second)):
            points = [
                *(self._origins[body] for body in limb),
                *(corner for body in limb for corner in self._boxes[body]),
            ]
            middles.append(np.mean(points, axis=0))
        return float(np.linalg.norm(middles[0] - FLIP * middles[1]))

    def _limb(self, body: int) -> list[int]:
        return [body, *(below for child in self._children[body] for below in self._limb(child))]

    def _partner_of(self, dof: int, body: int, other: int) -> tuple[int, float]:
        joint, theirs = self._asset.bodies[body].joint, self._asset.bodies[other].joint
        assert joint is not None
        assert theirs is not None
        axis = self._rotations[body] @ self._axes[dof]
        images = self._axes[self._dofs[other]] @ self._rotations[other].T * (FLIP if joint.kind == "slide" else -FLIP)
        nearest = int(np.abs(cosines := images @ axis).argmax())
        gap = (self._origins[body] - FLIP * self._origins[other]) * (joint.kind != "slide")
        gap = np.linalg.norm(
            np.cross(gap, axis) if joint.kind == "hinge" else gap
        )  # a hinge may lie anywhere on its axis
        if joint.kind != theirs.kind:
            fault = "is of another kind than"
        elif gap > JOINT_TOLERANCE * self._size:
            fault = f"is {gap:.2g} m from"
        elif abs(cosines[nearest]) < np.cos(AXIS_TOLERANCE):
            fault = f"has an axis {np.degrees(np.arccos(abs(cosines[nearest]))):.0f} degrees from that of"
        else:
            return self._dofs[other][nearest], float(np.sign(cosines[nearest]))
        image = "its own mirror image" if body == other else f"the mirror image of '{theirs.name}'"
        raise NotSymmetricError(f"the joint '{joint.name}' {fault} {image}")

    def _check_shapes(self, body: int, other: int) -> None:
        """Of the ends of limbs, which bear the robot. Elsewhere real files differ, by a camera or a cover."""
        own, image = self._boxes[body], np.sort(FLIP * self._boxes[other], axis=0)
        if self._children[body] or body == other:
            return
        if own.shape != image.shape or np.abs(own - image).max(initial=0) > SHAPE_TOLERANCE * self._size:
            raise NotSymmetricError(
                f"the shapes below the joint '{self._name(body)}' do not mirror those below '{self._name(other)}'"
            )

    def _partner_link(self, index: int, bodies: list[int]) -> int:
        links, carriers = self._asset.links, [body.link for body in self._asset.bodies]
        link, other = links[index], bodies[links[index].body]
        if index in carriers and carriers[other] >= 0:
            return carriers[other]
        candidates = [n for n, each in enumerate(links) if each.body == other and n not in carriers]
        image = FLIP * self._places[index]

        def unlikeness(n: int) -> tuple[bool, float, bool]:
            distance = round(float(np.linalg.norm(self._places[n] - image)), 4)
            return bool(links[n].shapes) != bool(link.shapes), distance, n != index

        return min(candidates, key=unlikeness, default=index)

    def _name(self, body: int) -> str:
        joint = self._asset.bodies[body].joint
        return joint.name if joint else self._asset.name
