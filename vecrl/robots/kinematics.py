"""Forward kinematics for many poses at once."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from vecrl.assets.description import Asset, Pose, Shape
from vecrl.support.rotations import Array


class Poses(NamedTuple):
    """Of one frame, in each of several states."""

    pos: Array
    rotation: Rotation

    def of(self, child: Pose) -> "Poses":
        return Poses(self.pos + self.rotation.apply(child.pos), self.rotation * Rotation.from_quat(child.quat))


def link_motions(asset: Asset, root: Poses, dof_pos: Array) -> list[Poses]:
    """For each link. `dof_pos` is (states, dofs)."""
    bodies, columns = [root], iter(dof_pos.T)
    for body, joint in zip(asset.bodies[1:], asset.joints, strict=True):
        pos, rotation = bodies[body.parent].of(body.pose)
        motion = np.sum([np.outer(next(columns), dof.axis) for dof in joint.dofs], axis=0)
        slides = joint.kind == "slide"
        bodies.append(
            Poses(pos + rotation.apply(motion), rotation)
            if slides
            else Poses(pos, rotation * Rotation.from_rotvec(motion))
        )
    return [bodies[link.body].of(link.pose) for link in asset.links]


def lowest_points(asset: Asset, links: list[Poses], bodies: Container[int] | None = None) -> Array:
    """(states,): the height of the lowest point of any shape, or of any that is on one of `bodies`."""
    lowest = np.full(len(links[0].pos), np.inf)
    for link, poses in zip(asset.links, links, strict=True):
        for shape in link.shapes if bodies is None or link.body in bodies else ():
            pos, turn = poses.of(shape.pose)
            lowest = np.minimum(lowest, pos[:, 2] - _extent(shape, turn.apply((0, 0, -1), inverse=True)))
    return lowest


def _extent(shape: Shape, directions: Array) -> Array:
    """How far it reaches along each unit vector, in its own frame."""
    if shape.kind == "hull":
        return (directions @ np.transpose(shape.vertices)).max(1)
    if shape.kind == "box":
        return np.abs(directions) @ shape.size
    radius, _, half_length = shape.size
    rounded = np.hypot(*directions.T[:2]) if shape.kind == "cylinder" else 1
    return radius * rounded + half_length * np.abs(directions[:, 2])
