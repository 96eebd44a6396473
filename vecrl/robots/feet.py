"""Where a gait measures a robot's feet, and which of them swing together."""

from collections.abc import Collection

import numpy as np

from vecrl.assets.description import Asset
from vecrl.robots.biped import middle_of_sole
from vecrl.robots.legs import Leg, dof_of
from vecrl.robots.wheels import wheel_at
from vecrl.support.rotations import Array


def foot_points(asset: Asset, legs: list[Leg], are_flat: bool, wheels: Collection[int]) -> tuple[Array, Array]:
    """In the frame of each foot's link: its tip, sole or hub; and its axle times its radius, or zero for no wheel."""
    points, axles = np.zeros((2, len(legs), 3))
    for index, leg in enumerate(legs):
        pose = asset.links[leg.foot].pose
        if dof_of(asset, leg.bodies[-1]) in wheels:
            wheel = wheel_at(asset, leg.bodies[-1])
            point, axles[index] = wheel.hub, wheel.radius * wheel.axle @ pose.rotation
        else:
            point = middle_of_sole(asset, leg) if are_flat else leg.tip
        points[index] = (point - pose.pos) @ pose.rotation
    return points, axles


def alternating_offsets(positions: Array) -> list[float]:
    """For each foot 0 or 0.5, unlike its two neighbours in the ring around the trunk."""
    x, y, _ = (positions - positions.mean(0)).T
    if len(positions) <= 4:
        return (0.5 * ((x > 0) != (y > 0))).tolist()
    return (0.5 * (np.arctan2(y, x).argsort().argsort() % 2)).tolist()
