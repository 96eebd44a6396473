"""The joints of a robot that closed loops and couplings move, and poses in which those hold."""

from collections.abc import Sequence

import numpy as np

from vecrl.assets.description import Anchor, Asset, Transmission
from vecrl.assets.geometry import link_poses
from vecrl.errors import VecrlError
from vecrl.robots.legs import Leg, dof_of, trace
from vecrl.support.rotations import Array

CLOSED = 1e-4  # m or rad
NUDGE = 0.01  # rad
STANDING_KEYFRAMES = ("home", "stand", "standing")


def standing_keyframe(asset: Asset) -> tuple[float, ...] | None:
    return next((each for name, each in asset.keyframes if name.lower() in STANDING_KEYFRAMES), None)


def upright_pose(asset: Asset) -> Array:
    """One in which the soles are level. That is with all joints at zero, unless closed loops rule that out."""
    if not asset.welds:
        return np.zeros(len(asset.dofs))
    return np.array(standing_keyframe(asset) or [dof.start for dof in asset.dofs])


def linked_dofs(asset: Asset) -> list[int]:
    """Those that cannot move on their own: they are in a closed loop, or coupled to another."""
    linked = set[int]()
    for weld in asset.welds:
        linked |= _carriers(asset, weld.first) ^ _carriers(asset, weld.second)
    for coupling in asset.couplings:
        linked |= _dofs_of(asset, coupling.follower) | _dofs_of(asset, coupling.leader)
    return sorted(linked)


def passive_dofs(asset: Asset) -> list[int]:
    """The linked dofs that have no motor. In a file without actuators, those are the ones that mimic another."""
    if not asset.actuators:
        return sorted({dof for coupling in asset.couplings for dof in _dofs_of(asset, coupling.follower)})
    driven = {actuator.dof for actuator in asset.actuators}
    return [dof for dof in linked_dofs(asset) if asset.dofs[dof].name not in driven]


def closed_pose(asset: Asset, pose: Sequence[float], kept: Sequence[int] = ()) -> list[float]:
    """A pose near `pose` in which every loop and coupling holds. The dofs of `kept` do not move.

    Passive joints without a spring move if that is enough, and otherwise any linked joint does.
    """
    from scipy.optimize import least_squares  # slow to import

    loose = [dof for dof in passive_dofs(asset) if not asset.dofs[dof].stiffness]
    start = np.array(pose, float)
    for dofs in ([dof for dof in chosen if dof not in kept] for chosen in (loose, linked_dofs(asset))):
        moved = start.copy()

        def residuals(values: Array, dofs: list[int] = dofs, moved: Array = moved) -> Array:
            moved[dofs] = values
            return np.r_[_gaps(asset, moved), CLOSED * (values - start[dofs])]

        if dofs:
            lower, upper = np.array([asset.dofs[dof].range for dof in dofs]).T
            inset = np.minimum(0.05, (upper - lower) / 4)  # the search is slow to leave a bound
            first = start[dofs].clip(lower + inset, upper - inset)
            found = least_squares(residuals, first, bounds=(lower, upper + 1e-9), max_nfev=50)
            moved[dofs] = found.x
        if np.abs(_gaps(asset, moved)).max(initial=0) < CLOSED:
            return moved.tolist()
    raise VecrlError(
        f"No pose near task.default_pose closes the loops and couplings of '{asset.name}'. "
        "Give only the angles of joints that have motors, or add a keyframe named 'home' to its file."
    )


def levers_of(asset: Asset, legs: Sequence[Leg], pose: Sequence[float]) -> dict[int, float]:
    """For each motor in a leg's closed loop: how far a radian of it lifts the foot, in metres."""
    levers, motors = {}, sorted(set(linked_dofs(asset)) - set(passive_dofs(asset)))
    for leg in legs if asset.welds else ():
        for dof in (dof for body in leg.bodies if (dof := dof_of(asset, body)) in motors):
            heights = []
            for nudge in (-NUDGE, NUDGE):
                moved = closed_pose(asset, np.add(pose, nudge * (np.arange(len(pose)) == dof)).tolist(), kept=[dof])
                heights.append(trace(asset, leg, np.array(moved))[0][-1, 2])
            levers[dof] = abs(heights[1] - heights[0]) / (2 * NUDGE)
    return levers


def gap_jacobian(asset: Asset, pose: Sequence[float]) -> Array:
    """(gaps, dofs): how fast each dof opens the loops and couplings."""
    gaps = _gaps(asset, np.array(pose))
    jacobian = np.zeros((len(gaps), len(pose)))
    for dof in linked_dofs(asset):
        jacobian[:, dof] = (_gaps(asset, pose + 1e-6 * (np.arange(len(pose)) == dof)) - gaps) / 1e-6
    return jacobian


def _gaps(asset: Asset, pose: Array) -> Array:
    """Of the welds and couplings within the robot."""
    links = dict(zip((link.name for link in asset.links), link_poses(asset, pose), strict=True))
    positions, gaps = dict(zip((dof.name for dof in asset.dofs), pose, strict=True)), list[float]()
    for weld in asset.welds:
        if weld.first.link in links and weld.second.link in links:
            between = (links[weld.second.link] @ weld.second.pose).inverse @ links[weld.first.link] @ weld.first.pose
            gaps += [*between.pos, *np.multiply(between.quat[:3], weld.torque_scale)]
    for coupling in asset.couplings:
        if not (coupling.follower.anchors or coupling.leader.anchors):
            sides = coupling.follower, coupling.leader
            follower, leader = (sum(weight * positions[dof] for dof, weight in side.dofs) for side in sides)
            gaps.append(follower - float(np.polyval(coupling.polynomial[::-1], leader - coupling.origin)))
    return np.array(gaps)


def _dofs_of(asset: Asset, transmission: Transmission) -> set[int]:
    named = {name for name, _ in transmission.dofs}
    dofs = {index for index, dof in enumerate(asset.dofs) if dof.name in named}
    for first, second, _ in transmission.stretches:
        dofs |= _carriers(asset, first) ^ _carriers(asset, second)
    return dofs


def _carriers(asset: Asset, anchor: Anchor) -> set[int]:
    """The dofs that move it."""
    names, body = set[str](), next((link.body for link in asset.links if link.name == anchor.link), 0)
    while joint := asset.bodies[body].joint:
        names, body = names | {dof.name for dof in joint.dofs}, asset.bodies[body].parent
    return {index for index, dof in enumerate(asset.dofs) if dof.name in names}
