"""Chooses the links of a humanoid by which a motion is judged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vecrl.assets.description import Asset
from vecrl.assets.geometry import body_poses


class Landmarks(NamedTuple):
    """Indices of links."""

    anchor: int  # the torso
    tracked: list[int]  # the root, the torso, and each limb's upper part, middle joint and end
    ends: list[int]  # hands and feet


def find_landmarks(asset: Asset, feet: Sequence[int]) -> Landmarks:
    """`feet` are links. A limb ends where it branches, so fingers are not tracked."""
    soles = [asset.links[foot].body for foot in feet]
    paths = [path_to(asset, sole) for sole in soles]
    legs = [[body for body in path if sum(body in other for other in paths) == 1] for path in paths]
    lower = {body for path in paths for body in path}
    forks = [body for body in range(len(asset.bodies)) if len(set(children(asset, body)) - lower) > 1]
    torso = next((body for body in forks if not any(body in leg for leg in legs)), 0)
    others = [_unbranched(asset, body) for body in children(asset, torso) if body not in lower]
    origins = np.array([pose.pos for pose in body_poses(asset, [dof.start for dof in asset.dofs])])
    limbs = [limb for limb in legs + others if limb]
    tracked = {0, torso}.union(*(_marks(limb, origins) for limb in limbs))

    def links_of(bodies: set[int]) -> list[int]:
        return sorted({_link_of(asset, body) for body in bodies})

    return Landmarks(_link_of(asset, torso), links_of(tracked), links_of({limb[-1] for limb in limbs}))


def children(asset: Asset, body: int) -> list[int]:
    return [index for index, each in enumerate(asset.bodies) if each.parent == body]


def path_to(asset: Asset, body: int) -> list[int]:
    """The bodies from the root's child down to this one."""
    return [*path_to(asset, asset.bodies[body].parent), body] if body > 0 else []


def _unbranched(asset: Asset, body: int) -> list[int]:
    below = children(asset, body)
    return [body, *_unbranched(asset, below[0])] if len(below) == 1 else [body]


def _marks(limb: list[int], origins: np.ndarray) -> set[int]:
    """The knee or elbow is the joint that is furthest from both ends."""
    room = np.linalg.norm(origins[limb, None] - origins[[limb[0], limb[-1]]], axis=2).min(1)
    middle = int(room.round(3).argmax())
    return {limb[min(1, max(middle - 1, 0))], limb[middle], limb[-1]}


def _link_of(asset: Asset, body: int) -> int:
    """A body between two joints of one link has none of its own."""
    link = asset.bodies[body].link
    return link if link >= 0 else _link_of(asset, body + 1)
