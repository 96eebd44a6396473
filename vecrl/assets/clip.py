"""A motion clip as its file gives it, before it is fitted to a robot. Checkpoints store these classes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vecrl.support.rotations import Array

QuatOrder = Literal["xyzw", "wxyz"]
Table = tuple[tuple[float, ...], ...]

ROOT_COLUMNS = 7
MOST_FRAMES = 500_000  # of all the clips of a folder together


@dataclass(frozen=True)
class Clip:
    name: str
    frames: Table  # each is the root's position, its quaternion, and the joints
    joints: tuple[str, ...] = ()  # empty if the file does not name them
    fps: float | None = None  # if the file states it
    quat_order: QuatOrder | None = None  # the same
    link_positions: Table = ()  # in the middle frame, if the file has them. They show the order of unnamed joints
    link: str = ""  # that whose pose the frames give as the root's, if the file names it


@dataclass(frozen=True)
class Clips:
    """Those of a file, which has one, or of a folder."""

    clips: tuple[Clip, ...]


def as_table(rows: Array) -> Table:
    return tuple(map(tuple, np.asarray(rows, float).tolist()))
