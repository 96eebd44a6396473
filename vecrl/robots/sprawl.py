"""Legs like an insect's, which stick out from the trunk and swing about upright axes."""

import numpy as np

from vecrl.assets.description import Asset
from vecrl.assets.geometry import depth_below_base
from vecrl.errors import VecrlError
from vecrl.robots.legs import LIMIT_MARGIN, Leg, dof_of, own_bodies, trace, trunk_depth
from vecrl.support.rotations import Array

UPRIGHT, LEVEL = 0.8, 0.6  # the least z of an axis that swings a leg, and the most of one that lifts it
SHANK_SLOPE = 1.4  # rad below the horizontal, so that the foot is just outside the knee
THIGH_SLOPES = (0.15, 0.4, 0.7, 1.0)  # tried in turn, until the trunk clears the ground
CLEARANCE = 0.3  # leg lengths under the trunk


def is_sprawling(asset: Asset, legs: list[Leg]) -> bool:
    start = _start(asset, legs)
    axes = [np.abs(trace(asset, leg, start)[1][-len(own) :]) for leg, own in zip(legs, own_bodies(legs), strict=True)]
    swings_and_lifts = all(each[:, 2].max() > UPRIGHT and each[-1, 2] < LEVEL for each in axes)
    return len(legs) > 2 and swings_and_lifts and bool(np.mean([each[-1, 1] for each in axes]) < 0.9)


def sprawled_leg_length(asset: Asset, legs: list[Leg]) -> float:
    """From the first joint that lifts the leg to the sole, with the leg straight."""
    start, lengths = _start(asset, legs), []
    for leg, own in zip(legs, own_bodies(legs), strict=True):
        points = trace(asset, leg, start)[0][[*_lifting(asset, leg, own, start), -1]]
        lengths.append(np.linalg.norm(np.diff(points, axis=0), axis=1).sum() + leg.radius)
    return float(np.mean(lengths))


def sprawled_pose(asset: Asset, legs: list[Leg]) -> list[float]:
    """Thighs that slope gently outwards, steep shanks, and all feet at one height."""
    length = sprawled_leg_length(asset, legs)
    for thigh_slope in THIGH_SLOPES:
        pose = _start(asset, legs)
        lifting = [_lifting(asset, leg, own, pose) for leg, own in zip(legs, own_bodies(legs), strict=True)]
        for leg, joints in zip(legs, lifting, strict=True):
            for joint, below in zip(joints, [*joints[1:], -1], strict=True):
                _aim(asset, leg, pose, joint, below, SHANK_SLOPE if below == -1 else thigh_slope)
        floor = float(np.median([trace(asset, leg, pose)[0][-1, 2] - leg.radius for leg in legs]))
        gaps = [_lower(asset, leg, pose, joints, floor) for leg, joints in zip(legs, lifting, strict=True)]
        clearance = (depth_below_base(asset, pose.tolist()) or 0.0) - trunk_depth(asset)
        needed = CLEARANCE / 3 if thigh_slope == THIGH_SLOPES[-1] else CLEARANCE
        if max(gaps) < 0.02 * length and clearance > needed * length:
            return pose.tolist()
    raise VecrlError(
        f"The legs of '{asset.name}' cannot lift its trunk with all feet on the ground, with z up. "
        "Give a pose with task.default_pose={pattern: angle, ...}, or check task.feet. `vecrl inspect` tries poses."
    )


def _start(asset: Asset, legs: list[Leg]) -> Array:
    """A joint that starts at a limit could swing only one way, so it takes the middle of its range."""
    pose = np.array([dof.start for dof in asset.dofs])
    for dof in (dof_of(asset, body) for own in own_bodies(legs) for body in own):
        limits = np.array(asset.dofs[dof].range)
        if np.abs(limits - pose[dof]).min() < LIMIT_MARGIN and np.isfinite(limits).all():
            pose[dof] = limits.mean()
    return pose


def _lifting(asset: Asset, leg: Leg, own: tuple[int, ...], pose: Array) -> list[int]:
    """Places in `leg.bodies` of the joints that turn about the knee's axis."""
    axes = trace(asset, leg, pose)[1]
    return [index for index, body in enumerate(leg.bodies) if body in own and abs(axes[index] @ axes[-1]) > UPRIGHT]


def _aim(asset: Asset, leg: Leg, pose: Array, joint: int, below: int, slope: float) -> None:
    """Turns `joint` so that the point `below` it lies outwards, and downwards by `slope`."""
    points, axes, _ = trace(asset, leg, pose)
    outwards = np.cross(axes[joint], (0, 0, 1))
    outwards *= np.copysign(1 / np.linalg.norm(outwards), outwards @ points[joint])
    now, wanted = points[below] - points[joint], np.cos(slope) * outwards - (0, 0, np.sin(slope))
    _turn(asset, leg, pose, joint, np.arctan2(np.cross(now, wanted) @ axes[joint], now @ wanted))


def _lower(asset: Asset, leg: Leg, pose: Array, joints: list[int], floor: float) -> float:
    """Brings the sole to the height `floor`. Returns the distance that remains."""
    for _ in range(20):
        points, axes, _ = trace(asset, leg, pose)
        gap, levers = floor + leg.radius - points[-1, 2], np.cross(axes, points[-1] - points[:-1])[joints, 2]
        if abs(gap) < 1e-5:
            break
        for joint, lever in zip(joints, levers, strict=True):
            _turn(asset, leg, pose, joint, np.clip(gap * lever / (levers @ levers + 1e-9), -0.2, 0.2))
    return float(abs(gap))


def _turn(asset: Asset, leg: Leg, pose: Array, joint: int, angle: float) -> None:
    dof = dof_of(asset, leg.bodies[joint])
    lower, upper = asset.dofs[dof].range
    margin = min(2 * LIMIT_MARGIN, (upper - lower) / 4)
    pose[dof] = np.clip(pose[dof] + angle, lower + margin, upper - margin)
