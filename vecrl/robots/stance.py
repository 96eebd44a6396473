"""How high a robot stands."""

from collections.abc import Mapping

from vecrl.assets.description import Asset
from vecrl.assets.geometry import depth_below_base
from vecrl.errors import VecrlError
from vecrl.support import checks


def standing_height(asset: Asset, pose: Mapping[str, float]) -> float:
    """The root's height when it is level and the lowest shape just touches the ground.

    `pose` is {joint name pattern: position}. Other joints are where the actor starts.
    """
    if not isinstance(pose, Mapping):
        raise VecrlError(f"standing_height: pose must be a dict of joint names and positions, not {pose!r}.")
    depth = depth_below_base(asset, joint_positions(asset, pose))
    if depth is None:
        raise VecrlError(f"'{asset.name}' has no shape to stand on. Add some as <collision>.")
    return depth


def joint_positions(asset: Asset, pose: Mapping[str, float]) -> list[float]:
    joints = asset.dofs
    positions = [joint.start for joint in joints]
    for pattern, position in pose.items():
        for index in checks.matching(f"The standing pose of '{asset.name}'", pattern, [joint.name for joint in joints]):
            lower, upper = joints[index].range
            if not lower <= checks.number(f"The standing pose of {pattern!r}", position) <= upper:
                raise VecrlError(
                    f"The standing pose puts '{joints[index].name}' at {position:g}. "
                    f"Choose a value in its range, {lower:g} to {upper:g}."
                )
            positions[index] = position
    return positions
