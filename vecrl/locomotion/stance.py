"""How high a robot stands."""

from collections.abc import Mapping

import numpy as np

from vecrl import checks
from vecrl.assets.description import Asset, Pose, Shape
from vecrl.errors import VecrlError
from vecrl.rotations import quat_from_axis_angle


def standing_height(asset: Asset, pose: Mapping[str, float]) -> float:
    """The root's height when it is level and the lowest shape just touches the ground.

    `pose` is {joint name pattern: position}. Other joints are at zero, or the nearest value in their range.
    """
    joints = asset.joints
    lower = [-np.inf if joint.lower is None else joint.lower for joint in joints]
    upper = [np.inf if joint.upper is None else joint.upper for joint in joints]
    positions = np.clip(np.zeros(len(joints)), lower, upper)
    for pattern, position in pose.items():
        for index in checks.matching(f"The standing pose of '{asset.name}'", pattern, [joint.name for joint in joints]):
            if not lower[index] <= position <= upper[index]:
                raise VecrlError(
                    f"The standing pose puts '{joints[index].name}' at {position:g}. "
                    f"Choose a value in its range, {lower[index]:g} to {upper[index]:g}."
                )
            positions[index] = position
    frames = [Pose()]
    for body, joint, position in zip(asset.bodies[1:], joints, positions, strict=True):
        if joint.kind == "hinge":
            motion = Pose.of((0, 0, 0), quat_from_axis_angle(joint.axis, position))
        else:
            motion = Pose.of(np.multiply(joint.axis, position), (0, 0, 0, 1))
        frames.append(frames[body.parent] @ body.pose @ motion)
    depths = [
        _depth(shape, frames[link.body] @ link.pose @ shape.pose) for link in asset.links for shape in link.shapes
    ]
    if not depths:
        raise VecrlError(
            f"'{asset.name}' has no sphere, capsule, box or cylinder to stand on. Add them as <collision>."
        )
    return max(depths)


def _depth(shape: Shape, pose: Pose) -> float:
    """How far the shape reaches below z = 0."""
    up = np.abs(pose.rotation[2])
    radius, _, half_length = shape.size
    if shape.kind == "box":
        extent = up @ shape.size
    else:
        extent = up[2] * half_length + radius * (np.hypot(up[0], up[1]) if shape.kind == "cylinder" else 1)
    return float(extent - pose.pos[2])
