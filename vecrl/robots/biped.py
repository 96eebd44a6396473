"""Finds a biped's legs in its model, and a pose in which it stands on flat feet."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from vecrl.assets.description import Asset, Pose
from vecrl.assets.geometry import farthest_point, link_poses
from vecrl.errors import VecrlError
from vecrl.robots.legs import LIMIT_MARGIN, PITCHING, Leg, centre_of_mass, dof_of, find_legs, own_bodies, trace
from vecrl.robots.linkages import upright_pose
from vecrl.support.rotations import Array

STANCE_DEPTH = 0.95  # of the straight leg, from hip to sole
REACHED = 0.01  # leg lengths, and radians
SOLE_TILT = 0.1  # rad; the sole is what would touch the ground within this


def find_two_legs(asset: Asset, feet: list[int] | None = None) -> list[Leg]:
    """The tip of each is the middle of its sole."""
    legs = find_legs(asset, feet, count=2)
    if len(legs) != 2 or legs[0].bodies[-1] == legs[1].bodies[-1]:
        raise VecrlError(f"task.feet matches {len(legs)} links, and a biped needs one on each leg.")
    if feet is None:
        legs = [replace(leg, foot=_sensing_link(asset, leg.foot)) for leg in legs]
    return [replace(leg, tip=middle_of_sole(asset, leg), radius=0.0) for leg in legs]


def own_dofs(asset: Asset, legs: list[Leg]) -> list[list[int]]:
    """Of each leg, from the hip down. A waist above both is of neither."""
    return [[dof_of(asset, body) for body in own] for own in own_bodies(legs)]


def ankle_dofs(asset: Asset, legs: list[Leg]) -> list[int]:
    """Those that are within a quarter of the leg from the sole."""
    upright, near = upright_pose(asset), biped_leg_length(asset, legs) / 4
    return [
        dof_of(asset, body)
        for leg in legs
        for points in [trace(asset, leg, upright)[0]]
        for body, point in zip(leg.bodies, points, strict=False)
        if np.linalg.norm(point - points[-1]) < near
    ]


def biped_leg_length(asset: Asset, legs: list[Leg]) -> float:
    """From the hip's pitch joint to the sole, with the knee straight."""
    return float(
        np.mean([_hip_and_length(asset, leg, dofs)[1] for leg, dofs in zip(legs, own_dofs(asset, legs), strict=True)])
    )


def biped_pose(asset: Asset, legs: list[Leg]) -> list[float]:
    """Slightly bent knees, the soles under the centre of mass, and the feet as level as in the upright pose."""
    start = np.array([dof.start for dof in asset.dofs])
    for depth in STANCE_DEPTH + np.array([0, -0.05, 0.03, -0.12, -0.2, -0.3]):
        pose = start.copy()
        for _ in range(3):  # bending the legs moves the centre of mass
            forward = centre_of_mass(asset, pose)[0]
            pairs = zip(legs, own_dofs(asset, legs), strict=True)
            reached = [_bend(asset, leg, dofs, pose, forward, depth) for leg, dofs in pairs]
        if all(reached):
            return pose.tolist()
    raise VecrlError(
        f"The legs of '{asset.name}' cannot put flat feet under its centre of mass, with x forwards and z up. "
        "Give a pose with task.default_pose={pattern: angle, ...}, or check task.feet. `vecrl inspect` tries poses."
    )


def sole_tilt(asset: Asset, legs: list[Leg], pose: list[float]) -> float:
    """The largest angle by which a foot with an ankle is less level in `pose` than in the upright pose."""
    ankles = set(ankle_dofs(asset, legs))
    turns = [
        trace(asset, leg, np.array(pose))[2] @ trace(asset, leg, upright_pose(asset))[2].T
        for leg in legs
        if dof_of(asset, leg.bodies[-1]) in ankles
    ]
    return max((float(np.arccos(turn[2, 2].clip(-1, 1))) for turn in turns), default=0.0)


def _sensing_link(asset: Asset, link: int) -> int:
    """The highest link that feels this one's contacts, and so those of the foot's other shapes."""
    return link if (above := asset.links[link].sensed_by) < 0 else _sensing_link(asset, above)


def middle_of_sole(asset: Asset, leg: Leg) -> Array:
    """In the frame of the foot's body, in the upright pose."""
    corners = sole_corners(asset, leg, upright_pose(asset))
    middle = np.append((corners.min(0) + corners.max(0))[:2] / 2, corners[:, 2].min())
    points, _, rotation = trace(asset, leg, upright_pose(asset))
    return (middle - points[-2]) @ rotation


def sole_corners(asset: Asset, leg: Leg, positions: Iterable[float]) -> Array:
    """Points around the rim of the sole, seen from the upright root."""
    poses = [Pose(quat=asset.pose.quat) @ pose for pose in link_poses(asset, positions)]
    links = [(link, pose) for link, pose in zip(asset.links, poses, strict=True) if link.body == leg.bodies[-1]]
    shapes = [(shape, pose @ shape.pose) for link, pose in links for shape in link.shapes]
    downs = [np.array([x, y, -1]) for x, y in itertools.product((-SOLE_TILT, 0, SOLE_TILT), repeat=2)]
    return np.array([max((farthest_point(*each, down) for each in shapes), key=down.dot) for down in downs])


def _hip_and_length(asset: Asset, leg: Leg, dofs: list[int]) -> tuple[Array, float]:
    points, axes, _ = trace(asset, leg, upright_pose(asset))
    points, axes = points[-len(dofs) - 1 :], axes[-len(dofs) :]
    pitching = np.flatnonzero(np.abs(axes[:, 1]) > PITCHING)
    joints = points[pitching if len(pitching) > 1 else slice(-1)][:, [0, 2]]
    has_ankle = len(joints) > 2
    end = joints[-1, 1] - points[-1, 2] if has_ankle else np.linalg.norm(joints[-1] - points[-1, [0, 2]])
    return joints[0], float(np.linalg.norm(np.diff(joints, axis=0), axis=1).sum() + end)


def _bend(asset: Asset, leg: Leg, dofs: list[int], pose: Array, forward: float, depth: float) -> bool:
    """Writes the leg's angles into `pose`. The knee goes forwards if its limits allow."""
    upright = upright_pose(asset)
    (hip, length), (points, axes, level) = _hip_and_length(asset, leg, dofs), trace(asset, leg, upright)
    goal, axes = np.array([forward, points[-1, 1], hip[1] - depth * length]), axes[-len(dofs) :]
    pitching = np.flatnonzero(np.abs(axes[:, 1]) > PITCHING)
    # Of the sole's position, and then of its turn. A point foot has no ankle to level it with.
    weights = np.array([1, 0.05, 1, 1, len(pitching) > 2, len(dofs) > 4])
    ranges = np.array([asset.dofs[dof].range for dof in dofs])
    margins = np.minimum(LIMIT_MARGIN, np.ptp(ranges, axis=1) / 4)
    lower, upper = (
        np.minimum(ranges[:, 0] + margins, 0).clip(*ranges.T),
        np.maximum(ranges[:, 1] - margins, 0).clip(*ranges.T),
    )
    for bend in (0.3, -0.3):
        trial = pose.copy()
        trial[dofs] = 0
        for joint, angle in zip(pitching, (-bend, 2 * bend, -bend), strict=False):
            trial[dofs[joint]] = angle * np.sign(axes[joint, 1])
        for _ in range(60):
            trial[dofs] = trial[dofs].clip(lower, upper)
            points, turned, rotation = trace(asset, leg, trial)
            error = weights * np.r_[(goal - points[-1]) / length, np.cross(rotation.T, level.T).sum(0) / 2]
            if np.linalg.norm(error) < 0.05 * REACHED:
                break
            columns = np.hstack([np.cross(turned, points[-1] - points[:-1]) / length, turned])[-len(dofs) :] * weights
            trial[dofs] += np.linalg.solve(columns @ columns.T + 0.003 * np.eye(len(dofs)), columns @ error)
        if np.linalg.norm(error) < REACHED:
            pose[dofs] = trial[dofs].clip(lower, upper)
            return True
    return False
