"""Chooses the keyframe of an MJCF file in which a robot stands."""

import logging

import numpy as np

from vecrl.assets.description import Asset
from vecrl.assets.geometry import depth_below_base
from vecrl.robots.legs import Leg, own_bodies, trace, trunk_depth
from vecrl.robots.linkages import STANDING_KEYFRAMES

logger = logging.getLogger(__name__)

ON_THE_GROUND = 0.1  # leg lengths within which a foot reaches the ground, and by which the trunk must clear it


def keyframe_that_stands(asset: Asset, legs: list[Leg], length: float, least_depth: float) -> list[float] | None:
    """Of those with a name such as `home`. The soles must be `least_depth` leg lengths below the hips."""
    for name, positions in asset.keyframes:
        if name.lower() in STANDING_KEYFRAMES:
            pose = np.clip(positions, *np.transpose([dof.range for dof in asset.dofs]))
            if not (flaw := _flaw(asset, legs, pose, length, least_depth)):
                return list(positions)
            logger.warning(
                "The keyframe '%s' is passed over, since '%s' does not stand in it: %s.", name, asset.name, flaw
            )
    return None


def _flaw(asset: Asset, legs: list[Leg], pose: np.ndarray, length: float, least_depth: float) -> str:
    ground, traced = -(depth_below_base(asset, pose.tolist()) or 0.0), [trace(asset, leg, pose)[0] for leg in legs]
    soles = np.array([points[-1, 2] - leg.radius for leg, points in zip(legs, traced, strict=True)])
    hips = np.array([points[-len(own) - 1, 2] for own, points in zip(own_bodies(legs), traced, strict=True)])
    if (depth := float((hips - soles).mean())) < least_depth * length:
        return f"its legs of {length:.2f} m are folded to {depth:.2f} m"
    if -trunk_depth(asset) - ground < ON_THE_GROUND * length:
        return "its trunk is on the ground"
    if soles.max() - ground > ON_THE_GROUND * length:
        return f"'{asset.links[legs[int(soles.argmax())].foot].name}' is {soles.max() - ground:.2f} m off the ground"
    return ""
