"""Finds an arm's hand and fingers in its model: how they open, and the point between them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vecrl.assets.description import Asset, Pose, Shape
from vecrl.assets.geometry import farthest_point, link_poses
from vecrl.errors import VecrlError, abridged
from vecrl.robots.limbs import children, path_to
from vecrl.robots.linkages import closed_pose, linked_dofs
from vecrl.support.rotations import Array

FINGER_WORDS = "finger|jaw|gripper|claw"
TOOL_WORDS = "tool|tcp|effector|(^|_)eef?($|_)"
SNAP = 0.9  # the cosine within which a direction is taken to be one of the hand's axes
WIDEST = 0.7  # rad by which a fingertip turns from shut to open; past that, a jaw no longer faces the other
INSET = 0.12  # of the opening, from the fingertips back to the grasp point


@dataclass(frozen=True)
class Gripper:
    """Vectors are in the frame of the link `hand`. An arm without fingers has its tool's tip as `grasp_point`."""

    hand: int
    grasp_point: Array
    approach: Array  # the direction in which it points
    across: Array  # that in which it opens
    motors: list[int]  # the fingers' driven dofs
    pads: list[int]  # two bodies that face each other
    open_pose: Array  # for every dof, as is `closed_pose`
    closed_pose: Array
    opening: float  # m; negative if the fingers do not face each other


def body_of_dofs(asset: Asset) -> list[int]:
    return [body for body, joint in enumerate(asset.joints, 1) for _ in joint.dofs]


def finger_dofs(asset: Asset) -> list[int]:
    """All that lie past the first fork; or without one, the last joint if it or its link is named as a jaw is."""
    fork = next((body for body in range(len(asset.bodies)) if len(children(asset, body)) > 1), None)
    if fork is not None:
        return [dof for dof, body in enumerate(body_of_dofs(asset)) if body > fork]
    names = {FINGER_WORDS: asset.dofs[-1].name, "finger|jaw": asset.links[asset.bodies[-1].link].name}
    return [len(asset.dofs) - 1] * any(re.search(words, name, re.IGNORECASE) for words, name in names.items())


def tendon_motors(asset: Asset) -> list[list[int]]:
    """For each of the file's servos that moves several joints, those dofs, unless one has a motor of its own."""
    names, own = [dof.name for dof in asset.dofs], {actuator.dof for actuator in asset.actuators}
    groups = [[name for name, _ in drive.transmission.dofs] for drive in asset.drives if drive.bias[1]]
    return [[names.index(name) for name in group] for group in groups if len(group) > 1 and own.isdisjoint(group)]


def driven_dofs(asset: Asset) -> list[int]:
    """All but the linked ones that have no motor of their own."""
    driven = {actuator.dof for actuator in asset.actuators}
    driven |= {name for drive in asset.drives for name, _ in drive.transmission.dofs}
    followers = {name for coupling in asset.couplings for name, _ in coupling.follower.dofs}
    linked = linked_dofs(asset)
    has_motor = [dof.name in driven if asset.actuators else dof.name not in followers for dof in asset.dofs]
    return [dof for dof in range(len(has_motor)) if has_motor[dof] or dof not in linked]


def find_gripper(asset: Asset, fingers: Sequence[int], hand: int | None) -> Gripper:
    """`fingers` are dofs, and `hand` is a link, or None for that which carries them."""
    bodies, start = body_of_dofs(asset), np.array([dof.start for dof in asset.dofs])
    wrist = asset.bodies[bodies[fingers[0]]].parent if fingers else len(asset.bodies) - 1
    on_wrist = [index for index, link in enumerate(asset.links) if link.body == wrist]
    if hand is None:
        above = asset.links[asset.bodies[bodies[fingers[0]]].link].parent if fingers else -1
        named = [link for link in on_wrist if re.search(TOOL_WORDS, asset.links[link].name, re.IGNORECASE)]
        hand = above if above in on_wrist else (named or on_wrist)[-1]
    if asset.links[hand].body != wrist:
        names = abridged(asset.links[link].name for link in on_wrist)
        raise VecrlError(f"task.hand is '{asset.links[hand].name}', and the arm ends in these links: {names}.")
    if not fingers:
        return _tool(asset, hand, start)
    moving = sorted({bodies[dof] for dof in fingers})
    tips = [body for body in moving if not children(asset, body) and _shapes(asset, body, hand, start)]
    motors = [dof for dof in driven_dofs(asset) if dof in fingers]
    if not tips or not motors or not np.isfinite([asset.dofs[dof].range for dof in motors]).all():
        raise VecrlError(
            f"The fingers of '{asset.name}' need collision shapes, and a driven joint with a range. "
            "Check task.fingers, or set it to '' for an arm without any."
        )
    approach = _snapped(np.mean([_centre(asset, body, hand, start) for body in tips], axis=0))
    depths = {body: _farthest(asset, body, hand, start, approach) @ approach for body in tips}
    first = max(tips, key=depths.__getitem__)
    others = [body for body in tips if set(path_to(asset, body)).isdisjoint(set(path_to(asset, first)) & set(moving))]
    pads = [first, max(others, key=depths.__getitem__) if others else wrist]  # a single jaw closes on the hand
    open_pose, shut_pose = _ends_of_stroke(asset, motors, pads, hand, approach, start)
    gap = np.subtract(*(_farthest(asset, body, hand, open_pose, approach) for body in pads))
    across = _snapped(gap - (gap @ approach) * approach)
    inner = [
        _farthest(asset, body, hand, open_pose, 2 * approach - sign * across)
        for body, sign in zip(pads, (1, -1), strict=True)
    ]
    opening, middle = float((inner[0] - inner[1]) @ across), np.mean(inner, axis=0)
    aside = np.cross(approach, across)
    point = middle - INSET * opening * approach + aside * (aside @ (_centre(asset, first, hand, open_pose) - middle))
    return Gripper(hand, point, approach, across, motors, pads, open_pose, shut_pose, opening)


def _tool(asset: Asset, hand: int, pose: Array) -> Gripper:
    body, frame = asset.links[hand].body, asset.links[hand].pose
    sites = [
        (frame.inverse @ asset.links[s.link].pose @ s.pose).pos for s in asset.sites if asset.links[s.link].body == body
    ]
    point = np.array(max([*sites, (0.0, 0.0, 0.0)], key=lambda site: np.dot(site, site)))
    outwards = point - frame.inverse.pos
    if np.linalg.norm(outwards) < 1e-6:
        joint = asset.bodies[body].joint
        outwards = np.array(joint.axis if joint else (0, 0, 1)) @ frame.rotation
    approach = _snapped(outwards)
    across = _snapped(np.cross(approach, np.eye(3)[np.abs(approach).argmin()]))
    return Gripper(hand, point, approach, across, [], [], pose, pose, 0.0)


def _ends_of_stroke(
    asset: Asset, motors: list[int], pads: list[int], hand: int, approach: Array, start: Array
) -> tuple[Array, Array]:
    """Each motor opens towards the end of its range that parts the fingertips."""

    def settled(dofs: Sequence[int], values: Sequence[float] | Array) -> Array:
        pose = start.copy()
        pose[list(dofs)] = values
        return np.array(closed_pose(asset, pose.tolist(), kept=dofs)) if linked_dofs(asset) else pose

    def gap(pose: Array) -> float:
        tips = [_centre(asset, pads[0], hand, pose), _centre(asset, pads[1], hand, pose)]
        if not children(asset, pads[1]):
            return float(np.linalg.norm(tips[0] - tips[1]))
        return float(np.linalg.norm(np.subtract(*(_farthest(asset, body, hand, pose, approach) for body in pads))))

    ends = [sorted(asset.dofs[dof].range, key=lambda end, dof=dof: -gap(settled([dof], [end]))) for dof in motors]  # type: ignore[misc]
    opened, shut = np.transpose(ends)
    link = asset.bodies[pads[0]].link
    wide, narrow = (link_poses(asset, settled(motors, end))[link].rotation for end in (opened, shut))
    turn = np.arccos(np.clip((np.trace(wide.T @ narrow) - 1) / 2, -1, 1))
    opened = opened if turn <= WIDEST else shut + (opened - shut) * WIDEST / turn
    return settled(motors, opened), settled(motors, shut)


def _shapes(asset: Asset, body: int, hand: int, pose: Array) -> list[tuple[Shape, Pose]]:
    poses = link_poses(asset, pose)
    placed = zip(asset.links, poses, strict=True)
    return [
        (shape, poses[hand].inverse @ at @ shape.pose)
        for link, at in placed
        if link.body == body
        for shape in link.shapes
    ]


def _farthest(asset: Asset, body: int, hand: int, pose: Array, direction: Array) -> Array:
    points = [farthest_point(shape, at, direction) for shape, at in _shapes(asset, body, hand, pose)]
    return max(points, key=direction.dot, default=np.zeros(3))


def _centre(asset: Asset, body: int, hand: int, pose: Array) -> Array:
    """Of the box around its shapes."""
    return np.array(
        [sum(_farthest(asset, body, hand, pose, way * axis) @ axis for way in (1, -1)) / 2 for axis in np.eye(3)]
    )


def _snapped(direction: Array) -> Array:
    unit = direction / max(float(np.linalg.norm(direction)), 1e-12)
    return np.sign(unit) * (np.abs(unit) > SNAP) if np.abs(unit).max() > SNAP else unit
