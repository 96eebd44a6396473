"""Convex hulls of points, within a budget of vertices."""

import itertools
import logging
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from vecrl.assets.description import Asset, Pose, Shape, as_vector
from vecrl.errors import VecrlError
from vecrl.support.rotations import Array, quat_from_matrix

logger = logging.getLogger(__name__)

USUAL_HULL_VERTICES = 64
# A round hull may roll, and each facet is then a bump. It gets rings of vertices about its axis, on either side: each
# as the angle in degrees at which its normals lean towards the axis, and a number of vertices.
RINGS = ((0.5, 128), (15, 32), (45, 16), (80, 16))
MAX_HULL_VERTICES = 2 * sum(count for _, count in RINGS)
ROUND = 0.985  # the least radius of a round outline, as a share of its largest
NOTICEABLE = 1e-4  # m
NEGLIGIBLE = 1e-6  # of a hull's size


def convex_hull(points: Array, pose: Pose) -> Shape:
    """The shape's frame is that of a snug box around it, with the longest side along x."""
    points = np.unique(points, axis=0)
    if len(points) < 3 or np.linalg.matrix_rank(points - points[0]) < 2:
        raise VecrlError("its mesh has no area. Use a solid mesh, or a primitive shape.")
    points = points[np.sort(_hull(points).vertices)]
    if len(points) > MAX_HULL_VERTICES and (cylinder := _as_cylinder(points, pose)):
        return cylinder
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
        message = "%s: hulls keep a limited number of vertices, which takes up to %.1f mm off a mesh (on '%s')."
        logger.warning(message, source, 1000 * shortfall, link)


def hull_triangles(points: Array) -> Array:
    return points[_hull(points).simplices]


def hull_faces(points: Array) -> Array:
    """A row for each: its outward normal, and the height of the origin above it."""
    return np.asarray(_hull(points).equations)


def points_on_a_sphere(count: int) -> Array:
    """The ends of the axes, and a Fibonacci spiral."""
    count -= 6
    z, angle = np.linspace(-1 + 2.9 / count, 1 - 2.9 / count, count), np.arange(count) * np.pi * (3 - 5**0.5)
    spiral = np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], 1)
    return np.concatenate([np.eye(3), -np.eye(3), spiral])


def _as_cylinder(points: Array, pose: Pose) -> Shape | None:
    """A prism with more sides than a hull can keep is nearer to a cylinder than to any hull."""
    centre = points.mean(0)
    axes = np.linalg.svd(points - centre, full_matrices=False)[2]
    for x, y, _ in (np.roll(axes, shift, axis=0) for shift in range(3)):
        frame = np.array([x, y, np.cross(x, y)])
        local = (points - centre) @ frame.T
        radii, heights = np.hypot(*local.T[:2]), np.abs(local[:, 2])
        if max(np.ptp(radii), np.ptp(heights)) < 1e-3 * min(radii.max(), heights.max()):
            size = as_vector([radii.max(), radii.max(), heights.max()])
            return Shape("cylinder", size, pose @ Pose.of(centre, quat_from_matrix(frame.T)))
    return None


def _simplified(points: Array) -> tuple[Array, float]:
    """The vertices to keep, and how far the others stick out of their hull."""
    if len(points) <= 8:
        return points, 0.0
    if len(points) <= USUAL_HULL_VERTICES or (directions := _rolling_directions(points)) is None:
        return _grown(points)
    if len(points) <= MAX_HULL_VERTICES:
        return points, 0.0
    kept = points[np.unique([np.argmax(points @ direction) for direction in directions])]
    return kept, max(float((points @ face[:3]).max() + face[3]) for face in hull_faces(kept))


def _rolling_directions(points: Array) -> Array | None:
    """The directions in which a wheel or a ball must keep its farthest point. None for a shape that is neither."""
    corners = hull_triangles(points)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1) + 1e-300
    # A wheel's normals spread evenly about its axis. For some proportions they do so about any, so more are tried.
    axes = [*np.linalg.eigh((normals.T / areas) @ normals)[1].T, normals[areas.argmax()] / areas.max()]
    axes += [np.linalg.svd(points - points.mean(0), full_matrices=False)[2][index] for index in (0, 2)]
    roundness, spokes = zip(*(_outline(points, axis) for axis in axes), strict=True)
    if min(roundness) > ROUND:
        return points_on_a_sphere(MAX_HULL_VERTICES)
    if roundness[best := int(np.argmax(roundness))] <= ROUND:
        return None
    axis, spoke, rings = axes[best], spokes[best], []
    for (lean, count), side in itertools.product(RINGS, (1, -1)):
        angles = 2 * np.pi * np.arange(count)[:, None] / count
        outwards = np.cos(angles) * spoke + np.sin(angles) * np.cross(axis, spoke)
        rings.append(outwards + side * np.tan(np.radians(lean)) * axis)
    return np.concatenate(rings)


def _outline(points: Array, axis: Array) -> tuple[float, Array]:
    """Seen along `axis`: the least radius as a share of the largest, and the direction of the largest."""
    across = np.linalg.svd(axis[None])[2][1:]
    angles = np.arange(64.0)  # rad; out of step with any number of sides
    directions = np.stack([np.cos(angles), np.sin(angles)], 1) @ across
    reaches = np.array([(points @ direction).max() for direction in directions])
    centre = np.linalg.lstsq(np.c_[directions, np.ones(len(angles))], reaches, rcond=None)[0][:3]
    radii = reaches - directions @ centre
    spokes = (points - centre) @ across.T @ across
    spoke = spokes[np.argmax(np.square(spokes).sum(1))]
    return float(radii.min() / radii.max()), spoke / np.linalg.norm(spoke)


def _grown(points: Array) -> tuple[Array, float]:
    """Grows a hull from the inside, always by the point that sticks out farthest."""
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
        if len(chosen) == USUAL_HULL_VERTICES or outside.max() <= NEGLIGIBLE * np.abs(centred).max():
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
