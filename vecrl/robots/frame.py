"""Tells from a robot's legs which way its root link's axes point. The legged tasks need x forwards and z up."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from vecrl.assets.description import Asset, Pose
from vecrl.robots.legs import Leg, trace
from vecrl.support.rotations import Array

_, Y, Z = np.eye(3)
ALIGNED = 0.9  # the least cosine between each knee's axis and the axis that they are taken to share


@dataclass(frozen=True)
class WrongFrame:
    message: str
    is_certain: bool  # a robot with legs like a crab's, or folded upwards, looks the same


def wrong_frame(asset: Asset, legs: list[Leg]) -> WrongFrame | None:
    start = np.array([dof.start for dof in asset.dofs])
    traced = [trace(replace(asset, pose=Pose()), leg, start) for leg in legs]
    hips, tips = (np.array([points[index] for points, _, _ in traced]) for index in (0, -1))
    if len(legs) == 2:
        across = _axis_of(tips[0] - tips[1])
        normal = _axis_of((hips - tips).mean(0) * (1 - across))
        is_certain = not across[1]
    else:
        thighs = np.array([points[max(len(points) - 3, 0)] for points, _, _ in traced])
        _, spread, directions = np.linalg.svd(thighs - thighs.mean(0))
        if len(legs) < 3 or not spread[2] < 0.1 * spread[1]:
            return None
        normal, knees = _axis_of(directions[2]), np.abs([axes[-1] for _, axes, _ in traced]).min(0)
        across = _axis_of(knees) if knees.max() > ALIGNED and not _axis_of(knees) @ normal else Z if normal[1] else Y
        is_certain = not normal[2]
    up = normal * (-1 if (hips - tips).mean(0) @ normal < -0.3 * np.linalg.norm(hips - tips, axis=1).mean() else 1)
    forwards = np.abs(np.cross(across, up))
    if not forwards.any() or (forwards[0] and up[2] > 0):
        return None
    return WrongFrame(
        f"The frame of the root link '{asset.links[0].name}' seems to have {_name(forwards)} forwards or backwards and "
        f"{_name(up)} up, and legged tasks need x forwards and z up. {_remedy(asset, forwards, up)}",
        is_certain,
    )


def _remedy(asset: Asset, forwards: Array, up: Array) -> str:
    from scipy.spatial.transform import Rotation  # slow to import

    turn = np.array([forwards, np.cross(up, forwards), up])
    if asset.contact_rules:
        quat = _numbers(np.roll(Rotation.from_matrix(turn).as_quat(), 1))
        return f'Give the body quat="{quat}", and put it inside a new <body> that takes over its free joint.'
    # Found one at a time, since scipy warns of a gimbal lock at these right angles.
    roll, pitch = np.arctan2(turn[2, 1], turn[2, 2]), -np.arcsin(turn[2, 0])
    yaw = np.arctan2(*(turn @ Rotation.from_euler("xy", (roll, pitch)).as_matrix().T)[1::-1, 0])
    return f'Add an empty root link above it, on a fixed joint with <origin rpy="{_numbers((roll, pitch, yaw))}"/>.'


def _axis_of(direction: Array) -> Array:
    return np.asarray(np.eye(3)[np.abs(direction).argmax()])


def _name(axis: Array) -> str:
    return "-" * int(axis.sum() < 0) + "xyz"[np.abs(axis).argmax()]


def _numbers(values: ArrayLike) -> str:
    return " ".join(f"{value + 0.0:.7g}" for value in np.asarray(values, float).round(6))
