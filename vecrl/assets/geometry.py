"""Where an asset's shapes are in a given pose, and which of them overlap."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from vecrl.assets.description import Asset, Pose, Shape, as_vector
from vecrl.support.rotations import Array, quat_from_axis_angle

OVERLAP_SEARCH_STEPS = 300


def link_poses(asset: Asset, dof_positions: Iterable[float]) -> list[Pose]:
    """In the frame of the asset's base."""
    frames = body_poses(asset, dof_positions)
    return [frames[link.body] @ link.pose for link in asset.links]


def body_poses(asset: Asset, dof_positions: Iterable[float]) -> list[Pose]:
    positions = iter(dof_positions)
    frames = [Pose()]
    for body, joint in zip(asset.bodies[1:], asset.joints, strict=True):
        motion = sum((next(positions) * np.array(dof.axis) for dof in joint.dofs), np.zeros(3))
        angle = float(np.linalg.norm(motion))
        turn = Pose.of((0, 0, 0), quat_from_axis_angle(motion / (angle or 1), angle))
        frames.append(
            frames[body.parent] @ body.pose @ (Pose.of(motion, (0, 0, 0, 1)) if joint.kind == "slide" else turn)
        )
    return frames


def farthest_point(shape: Shape, pose: Pose, direction: Array) -> Array:
    """The point of a shape at `pose` that lies farthest along `direction`."""
    local = direction @ pose.rotation
    if shape.kind == "hull":
        return pose.apply(shape.vertices[int(np.argmax(np.dot(shape.vertices, local)))])
    if shape.kind == "box":
        return pose.apply(np.sign(local) * shape.size)
    radius, _, half_length = shape.size
    rounded = local * (1, 1, shape.kind != "cylinder")
    return pose.apply(radius * rounded / (np.linalg.norm(rounded) or 1) + (0, 0, half_length * np.sign(local[2])))


def about_its_ellipsoid(shape: Shape) -> Shape:
    """The same hull, with the frame and the radii of the ellipsoid that it stands for."""
    assert shape.ellipsoid
    pose, radii = shape.ellipsoid
    change = pose.inverse @ shape.pose
    return replace(shape, pose=pose, size=radii, vertices=tuple(as_vector(change.apply(v)) for v in shape.vertices))


def reach(shape: Shape) -> float:
    """The radius of a sphere that holds the shape, about its frame's origin."""
    radius, _, half_length = shape.size
    if shape.kind in ("box", "hull"):
        return float(np.linalg.norm(shape.vertices or [shape.size], axis=1).max())
    return float(np.hypot(radius, half_length)) if shape.kind == "cylinder" else radius + half_length


def depth_below_base(asset: Asset, dof_positions: Sequence[float]) -> float | None:
    """How far below the upright base the lowest shape reaches, or None if there is no shape."""
    base, down = Pose(quat=asset.pose.quat), np.array([0.0, 0.0, -1.0])
    poses = zip(asset.links, link_poses(asset, dof_positions), strict=True)
    depths = [
        farthest_point(shape, base @ pose @ shape.pose, down) @ down for link, pose in poses for shape in link.shapes
    ]
    return float(max(depths)) if depths else None


def overlapping_links(asset: Asset, positions: Sequence[float] | None = None) -> list[tuple[int, int]]:
    """The links of unrelated bodies that overlap or touch, by default with every joint at its start."""
    poses = link_poses(asset, positions or [dof.start for dof in asset.dofs])
    placed = [
        [(shape, pose @ shape.pose) for shape in link.shapes] for link, pose in zip(asset.links, poses, strict=True)
    ]
    return [
        (first, second)
        for first, second in itertools.combinations(range(len(poses)), 2)
        if asset.links[first].body not in (asset.links[second].body, parent_body(asset, asset.links[second].body))
        and asset.links[second].body != parent_body(asset, asset.links[first].body)
        and any(_overlap(*a, *b) for a, b in itertools.product(placed[first], placed[second]))
    ]


def parent_body(asset: Asset, body: int) -> int:
    """The nearest body above that is a link of the file, or -1."""
    parent = asset.bodies[body].parent
    return parent if parent < 0 or asset.bodies[parent].link >= 0 else parent_body(asset, parent)


def _overlap(first: Shape, first_pose: Pose, second: Shape, second_pose: Pose) -> bool:
    """Gilbert's method: shortens a vector between the two shapes until it separates them, or is all but zero."""
    between = np.subtract(first_pose.pos, second_pose.pos)
    if np.linalg.norm(between) > reach(first) + reach(second):
        return False
    for _ in range(OVERLAP_SEARCH_STEPS):
        if np.linalg.norm(between) < 1e-6:
            break
        nearest = farthest_point(first, first_pose, -between) - farthest_point(second, second_pose, between)
        if nearest @ between > 0:
            return False
        step = nearest - between
        between = between + step * min(1.0, -(between @ step) / (step @ step))
    return True
