"""Ghosts: see-through copies of an actor in another pose."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vecrl.assets.description import Asset, Pose
from vecrl.assets.geometry import link_poses
from vecrl.assets.visuals import Visual
from vecrl.support.rotations import Array

OPACITY = 0.4
COLOUR = (0.25, 0.75, 1.0)


class Ghost(NamedTuple):
    links: list[Pose]  # in the world
    is_shown: bool

    @classmethod
    def of(cls, asset: Asset, given: dict[str, Array]) -> "Ghost":
        """`given` has the marker's arguments, each with a row for every dof."""
        pos, quat, dof_pos = given["pos"][0], given["quat"][0], given["dof_pos"][:, 0]
        if not (given["visible"].all() and np.isfinite([*pos, *quat, *dof_pos]).all() and quat.any()):
            return cls([Pose()] * len(asset.links), False)
        root = Pose.of(pos, quat / np.linalg.norm(quat))
        return cls([root @ pose for pose in link_poses(asset, dof_pos)], True)


def ghostly(visuals: Sequence[Visual]) -> list[Visual]:
    return [replace(visual, colour=COLOUR) for visual in visuals]
