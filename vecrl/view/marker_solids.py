"""Turns markers into the balls, boxes, cylinders and cones that both the viewer and the video can draw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import trimesh

from vecrl.env.markers import UPRIGHT, Kind
from vecrl.support.rotations import Array

BOX, BALL, CYLINDER, CONE = "box", "ball", "cylinder", "cone"
SIDES = 24
HEAD_RADIUS = 2.5  # of an arrow, in its shaft's radii
CONE_LENGTH = 2.5  # in its own radii
AXIS_RADIUS = 1 / 40  # of its length
AXIS_COLOURS = np.array([(0.9, 0.15, 0.15), (0.15, 0.75, 0.2), (0.15, 0.3, 0.95)])


class Solids(NamedTuple):
    """Each is a copy of a unit mesh, with a row in each array. One that is hidden has the scale zero."""

    units: list[str]
    pos: Array
    quat: Array
    scale: Array  # along x, y and z. A cone's three are equal
    colour: Array

    @classmethod
    def joined(cls, parts: Sequence["Solids"]) -> "Solids":
        nothing = cls([], np.zeros((0, 3)), np.zeros((0, 4)), np.zeros((0, 3)), np.zeros((0, 3)))
        _, *arrays = zip(nothing, *parts, strict=True)
        return cls([unit for part in parts for unit in part.units], *map(np.concatenate, arrays))


def unit_mesh(unit: str) -> trimesh.Trimesh:
    """It is centred on the origin, and has a radius or half extents of 1."""
    if unit == CONE:
        return trimesh.creation.cone(1, CONE_LENGTH, sections=SIDES).apply_translation((0, 0, -CONE_LENGTH / 2))
    if unit == CYLINDER:
        return trimesh.graph.smooth_shade(trimesh.creation.cylinder(1, 2, sections=SIDES))
    return trimesh.creation.box((2, 2, 2)) if unit == BOX else trimesh.creation.icosphere(2)


@np.errstate(all="ignore")  # what is not finite is hidden
def solids_of(kind: Kind, given: dict[str, Array]) -> Solids:
    """`given` has the marker's arguments, each with a row for every copy."""
    shown = given["visible"] != 0
    if kind == "axes":
        quat, length = _unit(given["quat"]), shown * given["length"]
        across = 2 * np.cross(quat[:, :3], np.eye(3)[:, None])
        axes = np.eye(3)[:, None] + quat[:, 3:] * across + np.cross(quat[:, :3], across)
        pairs = zip(axes, AXIS_COLOURS, strict=True)
        return Solids.joined([_arrows(given["pos"], length * axis, AXIS_RADIUS * length, own) for axis, own in pairs])
    colour = given["color"]
    if kind == "box":
        return _copies(BOX, given["pos"], given["quat"], shown * given["size"] / 2, colour)
    radius = shown * given["radius"]
    if kind == "sphere":
        return _copies(BALL, given["pos"], np.array(UPRIGHT), radius, colour)
    if kind == "cylinder":
        return _copies(CYLINDER, given["pos"], given["quat"], np.hstack([radius, radius, given["length"] / 2]), colour)
    if kind == "arrow":
        return _arrows(given["pos"], given["vector"], radius, colour)
    points = given["points"]
    rods = _rods(points[:-1], np.diff(points, axis=0), np.minimum(radius[:-1], radius[1:]), colour[:-1])
    return Solids.joined([rods, _copies(BALL, points, np.array(UPRIGHT), radius, colour)])


def _arrows(starts: Array, vectors: Array, radius: Array, colour: Array) -> Solids:
    """A short one is thinner too, so that its head takes at most half of it."""
    length = np.linalg.norm(vectors, axis=1, keepdims=True)
    head_radius = np.minimum(HEAD_RADIUS * radius, length / (2 * CONE_LENGTH))
    head = _unit(vectors) * head_radius * CONE_LENGTH
    shafts = _rods(starts, vectors - head, head_radius / HEAD_RADIUS, colour)
    return Solids.joined([shafts, _copies(CONE, starts + vectors - head / 2, _along(vectors), head_radius, colour)])


def _rods(starts: Array, vectors: Array, radius: Array, colour: Array) -> Solids:
    scale = np.hstack([radius, radius, np.linalg.norm(vectors, axis=1, keepdims=True) / 2])
    return _copies(CYLINDER, starts + vectors / 2, _along(vectors), scale, colour)


def _along(vectors: Array) -> Array:
    """The quaternions that turn z to each."""
    x, y, z = vectors.T
    bearing, half = np.arctan2(y, x), np.arctan2(np.hypot(x, y), z) / 2
    return np.stack([-np.sin(bearing) * np.sin(half), np.cos(bearing) * np.sin(half), 0 * half, np.cos(half)], axis=1)


def _unit(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def _copies(unit: str, pos: Array, quat: Array, scale: Array, colour: Array) -> Solids:
    quat = np.broadcast_to(_unit(quat), (len(pos), 4))
    scale, colour = np.broadcast_to(scale, pos.shape), np.broadcast_to(np.nan_to_num(colour).clip(0, 1), pos.shape)
    shown = np.isfinite(np.hstack([pos, quat, scale])).all(1, keepdims=True) & (scale > 0).all(1, keepdims=True)
    placed = np.where(shown, pos, 0), np.where(shown, quat, UPRIGHT), np.where(shown, scale, 0)
    return Solids([unit] * len(pos), *placed, colour)
