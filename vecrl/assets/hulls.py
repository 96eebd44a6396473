"""Convex hulls of points, within a budget of vertices."""

import logging
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from vecrl.assets.description import Asset, Pose, Shape, as_vector
from vecrl.errors import VecrlError
from vecrl.support.rotations import Array, quat_from_matrix

logger = logging.getLogger(__name__)

MAX_HULL_VERTICES = 64
NOTICEABLE = 1e-4  # m
NEGLIGIBLE = 1e-6  # of a hull's size


def convex_hull(points: Array, pose: Pose) -> Shape:
    """The shape's frame is that of a snug box around it, with the longest side along x."""
    points = np.unique(points, axis=0)
    if len(points) < 3 or np.linalg.matrix_rank(points - points[0]) < 2:
        raise VecrlError("its mesh has no area. Use a solid mesh, or a primitive shape.")
    vertices, shortfall = _simplified(points)
    frames = [np.eye(3), np.linalg.svd(vertices - vertices.mean(0))[2]]
    axes = min(frames, key=lambda frame: np.ptp(vertices @ frame.T, axis=0).sum().round(9))
    x, y, _ = axes[np.argsort(-np.ptp(vertices @ axes.T, axis=0), kind="stable")]
    axes = np.array([x, y, np.cross(x, y)])
    local = vertices @ axes.T
    centre = (local.min(0) + local.max(0)) / 2
    frame = Pose.of(centre @ axes, quat_from_matrix(axes.T))
    size = as_vector(np.ptp(local, axis=0) / 2)
    return Shape("hull", size, pose @ frame, tuple(map(as_vector, local - centre)), shortfall)


def report_shortfalls(source: object, assets: Iterable[Asset]) -> None:
    found = [(shape.shortfall, link.name) for asset in assets for link in asset.links for shape in link.shapes]
    shortfall, link = max(found, default=(0.0, ""))
    if shortfall > NOTICEABLE:
        message = "%s: hulls are cut down to %d vertices, which takes up to %.1f mm off a mesh (on '%s')."
        logger.warning(message, source, MAX_HULL_VERTICES, 1000 * shortfall, link)


def hull_triangles(points: Array) -> Array:
    return points[_hull(points).simplices]


def _simplified(points: Array) -> tuple[Array, float]:
    """Grows a hull from the inside, always by the point that sticks out farthest. Also says how far one still does."""
    points = points[np.sort(_hull(points).vertices)]
    if len(points) <= 8:
        return points, 0.0
    centred = points - points.mean(0)
    chosen = [int(np.argmax(np.square(centred).sum(1)))]
    rest = points - points[chosen[0]]
    for _ in range(3):  # a large tetrahedron
        lengths = np.linalg.norm(rest, axis=1)
        lengths[chosen] = -1
        chosen.append(int(np.argmax(lengths)))
        direction = rest[chosen[-1]] / max(lengths.max(), 1e-30)
        rest = rest - np.outer(rest @ direction, direction)
    while True:
        faces = _hull(points[chosen]).equations
        outside = (points @ faces[:, :3].T + faces[:, 3]).max(1)
        outside[chosen] = 0
        if len(chosen) == MAX_HULL_VERTICES or outside.max() <= NEGLIGIBLE * np.abs(centred).max():
            return points[sorted(chosen)], float(outside.max())
        chosen.append(int(np.argmax(outside)))


def _hull(points: Array) -> Any:
    from scipy.spatial import ConvexHull, QhullError  # slow to import, and few robots need it

    try:
        return ConvexHull(points)
    except QhullError:  # a flat mesh gets a hair's thickness
        _, spread, axes = np.linalg.svd(points - points.mean(0), full_matrices=False)
        lift = NEGLIGIBLE * spread[0] * axes[2]
        doubled = ConvexHull(np.concatenate([points - lift, points + lift]))
        vertices, simplices = doubled.vertices % len(points), doubled.simplices % len(points)  # of the originals
        return SimpleNamespace(vertices=np.unique(vertices), simplices=simplices, equations=doubled.equations)
