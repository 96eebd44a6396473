"""Finds a robot's legs and feet in its model, and a pose in which four or more stand under it."""

import collections
import itertools
from dataclasses import dataclass, replace

import numpy as np

from vecrl.assets.description import Asset, Pose, Shape
from vecrl.assets.geometry import depth_below_base, farthest_point, link_poses, reach
from vecrl.errors import VecrlError
from vecrl.support.rotations import Array, matrix_from_quat, quat_from_axis_angle

STANCE_DEPTH = 0.7  # of the leg's length, from hip to sole
LIMIT_MARGIN = 0.1  # rad that a standing joint keeps from its limits
PITCHING = 0.7  # the least y of the axis of a joint that swings a leg forwards
REACHED = 2e-3  # of the leg's length


@dataclass(frozen=True)
class Leg:
    bodies: tuple[int, ...]  # from the trunk outwards
    foot: int  # a link
    tip: Array  # the centre of the foot's rounded end, in the last body's frame
    radius: float  # of that end
    has_wheel: bool = False  # which is then that end, and is not among `bodies`


def find_legs(asset: Asset, feet: list[int] | None = None, count: int = 4) -> list[Leg]:
    """The legs that end in the links `feet`; or else the `count` limbs whose ends hang lowest.

    Beyond four, each further pair of limbs that is like those counts too.
    """
    if feet is not None:
        return [_leg(asset, [foot]) for foot in feet]
    solid = {link.body for link in asset.links if link.shapes}
    inner = {above for body in solid for above in _chain(asset, body)[:-1]}
    ends = [body for body in sorted(solid - inner) if len(_chain(asset, body)) >= 2]
    legs = [_leg(asset, [i for i, link in enumerate(asset.links) if link.body == end]) for end in ends]
    if len(legs) < count:
        needs = "a quadruped needs four" if count == 4 else "a biped needs two"
        needs += " (for two legs, pass --task Biped)" * (len(legs) > 1)
        raise VecrlError(
            f"'{asset.name}' has {len(legs)} limbs with at least two joints and a collision shape, and {needs}. "
            "Check it with `vecrl inspect`, or name its feet with task.feet=PATTERN."
        )
    start = np.array([dof.start for dof in asset.dofs])
    legs.sort(key=lambda leg: trace(asset, leg, start)[0][:, 2].mean())
    tips = [trace(asset, leg, start)[0][-1, 2] for leg in legs]
    if count == 2 and sum(abs(tip - tips[0]) < 0.1 * abs(tips[0]) for tip in tips) > 3:
        raise VecrlError(
            f"'{asset.name}' has four limbs that reach the ground. Pass --task Quadruped, or to walk on two of them, "
            "name those feet with task.feet=PATTERN."
        )
    more = [limb for limb in legs[count:] if count > 2 and _is_like(asset, limb, legs[:count], start)]
    return sorted(legs[:count] + more[: len(more) // 2 * 2], key=lambda leg: leg.foot)


def own_bodies(legs: list[Leg]) -> list[tuple[int, ...]]:
    """Those of each leg that carry no other leg, and at least its last."""
    uses = collections.Counter(body for leg in legs for body in leg.bodies)
    return [tuple(body for body in leg.bodies if uses[body] == 1) or leg.bodies[-1:] for leg in legs]


def trunk_depth(asset: Asset) -> float:
    """How far below the upright root the trunk's own shapes reach."""
    trunk = replace(asset, links=tuple(link for link in asset.links if link.body == 0))
    return depth_below_base(trunk, [0.0] * len(asset.dofs)) or 0.0


def leg_length(asset: Asset, legs: list[Leg]) -> float:
    """From the hip's pitch joint to the sole, seen from the side with the leg straight."""
    start = np.array([dof.start for dof in asset.dofs])
    lengths = []
    for leg in legs:
        points, axes, _ = trace(asset, leg, start)
        hip = _hip(axes)
        spans = np.diff(points[hip:], axis=0)
        lengths.append(np.linalg.norm(spans - np.outer(spans @ axes[hip], axes[hip]), axis=1).sum() + leg.radius)
    return float(np.mean(lengths))


def standing_pose(asset: Asset, legs: list[Leg]) -> list[float]:
    """A position for each dof, with bent knees, level soles, and the weight between them."""
    start, length = np.array([dof.start for dof in asset.dofs]), leg_length(asset, legs)
    for leg in legs:
        _level_hip(asset, leg, start)
    placed = [trace(asset, leg, start)[:2] for leg in legs]
    hips = np.array([points[_hip(axes)] for points, axes in placed])
    for depth in STANCE_DEPTH + np.array([0, 0.07, -0.07, 0.14, -0.14]):
        pose, shift = start.copy(), 0.0
        for _ in range(2):  # bending the legs moves the centre of mass
            reached = []
            for leg, (points, _), hip in zip(legs, placed, hips, strict=True):
                goal = np.array([hip[0] + shift, points[-1, 1], hips[:, 2].mean() - depth * length + leg.radius])
                inwards = np.sign(hips[:, 0].mean() - hip[0])
                reached.append(_bend(asset, leg, start, pose, goal, inwards, length))
            shift = float(np.clip(centre_of_mass(asset, pose)[0] - hips[:, 0].mean(), -0.1 * length, 0.1 * length))
        if all(reached) and all(abs(axes[-1, 1]) > PITCHING for _, axes in placed):
            return pose.tolist()
    raise VecrlError(
        f"The legs of '{asset.name}' cannot reach a stance under its hips, with x forwards and z up. "
        "Give one with task.default_pose={pattern: angle, ...}, or check task.feet. `vecrl inspect` tries poses."
    )


def _is_like(asset: Asset, limb: Leg, legs: list[Leg], pose: Array) -> bool:
    """Whether it has a leg's joints and length, and starts and ends at a leg's height. An arm or a tail does not."""
    measures = []
    for leg, own in zip([*legs, limb], own_bodies([*legs, limb]), strict=True):
        points = trace(asset, leg, pose)[0][-len(own) - 1 :]
        measures.append((len(own), np.linalg.norm(np.diff(points, axis=0), axis=1).sum(), points[0, 2], points[-1, 2]))
    others, own_measures = np.array(measures[:-1]), measures[-1]
    return bool((np.abs(others - own_measures) < others[:, 1:2] * (0, 0.35, 0.2, 0.35) + (0.5, 0, 0, 0)).all(1).any())


def _chain(asset: Asset, body: int) -> tuple[int, ...]:
    return (*_chain(asset, asset.bodies[body].parent), body) if body > 0 else ()


def _leg(asset: Asset, candidates: list[int]) -> Leg:
    """The foot is the candidate link that reaches farthest from the last joint."""
    first = asset.links[candidates[0]]
    ends, owners = [], {index: index for index in candidates}
    for index, link in enumerate(asset.links):
        if link.sensed_by in owners:  # a foot's shape may be on a link fixed to it
            owners.setdefault(index, owners[link.sensed_by])
        ends += [(owners[index], *_far_end(shape, link.pose @ shape.pose)) for shape in link.shapes if index in owners]
    chain = _chain(asset, first.body)
    if not ends or not chain:
        raise VecrlError(
            f"'{first.name}' cannot be a foot, which needs a collision shape below a joint. Set task.feet."
        )
    foot, tip, radius = max(ends, key=lambda end: np.linalg.norm(end[1]) + end[2] * 1.5)  # a round end wins a tie
    return Leg(chain, foot, tip, radius)


def _far_end(shape: Shape, pose: Pose) -> tuple[Array, float]:
    outwards = np.array(pose.pos) / (np.linalg.norm(pose.pos) or 1) if any(pose.pos) else np.array([0.0, 0.0, -1.0])
    radius = shape.size[0] if shape.kind in ("sphere", "capsule") else 0.0
    point = farthest_point(shape, pose, outwards)
    if radius:
        return point - radius * outwards, radius
    # On the line through the shape's centre, so that a flat end does not count as one of its corners.
    return np.array(pose.pos) + outwards * min((point - pose.pos) @ outwards, reach(shape)), 0.0


def dof_of(asset: Asset, body: int) -> int:
    return sum(len(joint.dofs) for joint in asset.joints[: body - 1])


def trace(asset: Asset, leg: Leg, pose: Array) -> tuple[Array, Array, Array]:
    """Each joint's position and then the tip's, each joint's axis, and the last body's rotation, when upright."""
    rotation, position = asset.pose.rotation, np.zeros(3)
    points, axes = [], []
    for index in leg.bodies:
        body, joint, value = asset.bodies[index], asset.joints[index - 1], pose[dof_of(asset, index)]
        position, rotation = position + rotation @ body.pose.pos, rotation @ body.pose.rotation
        points.append(position)
        axes.append(rotation @ joint.axis)
        if joint.kind == "slide":
            position = position + axes[-1] * value
        else:
            rotation = rotation @ matrix_from_quat(quat_from_axis_angle(joint.axis, value))
    return np.array([*points, position + rotation @ leg.tip]), np.array(axes), rotation


def _hip(axes: Array) -> int:
    """The first of the joints that swing the leg forwards."""
    pitching = np.abs(axes[:, 1]) > PITCHING
    return max(int(pitching.argmax()), len(axes) - 3) if pitching.any() else 0


def _level_hip(asset: Asset, leg: Leg, pose: Array) -> None:
    """Rolls a leg that is splayed at its start, so that it swings in a vertical plane."""
    axes = trace(asset, leg, pose)[1]
    hip = _hip(axes)
    if hip and abs(axes[hip - 1, 0]) > PITCHING and abs(axes[hip, 1]) > PITCHING:
        dof = dof_of(asset, leg.bodies[hip - 1])
        roll = np.arctan(axes[hip, 2] / axes[hip, 1]) * np.sign(axes[hip - 1, 0])
        pose[dof] = np.clip(pose[dof] - roll, *asset.dofs[dof].range)


def _bend(asset: Asset, leg: Leg, start: Array, pose: Array, goal: Array, inwards: float, length: float) -> bool:
    """Writes into `pose` the angles that put the tip at `goal`. Knees go the way that the limits allow, or inwards."""
    hip = _hip(trace(asset, leg, start)[1])
    moved = slice(max(hip - 1, 0), None)
    dofs = [dof_of(asset, body) for body in leg.bodies[moved]]
    lower, upper = (np.array([asset.dofs[dof].range for dof in dofs]) + np.array([LIMIT_MARGIN, -LIMIT_MARGIN])).T
    found = []
    for swing, knee in itertools.product((0.8, -0.8), (1.5, -1.5)):
        trial = start.copy()
        trial[dofs[-2:]] += (swing, knee)[-len(dofs) :]
        for _ in range(40):
            trial[dofs] = np.clip(trial[dofs], lower, upper)
            points, axes, _ = trace(asset, leg, trial)
            error = (goal - points[-1]) / length
            if np.linalg.norm(error) < 0.05 * REACHED:
                break
            jacobian = np.cross(axes, points[-1] - points[:-1])[moved].T / length
            trial[dofs] += np.linalg.solve(jacobian.T @ jacobian + 0.01 * np.eye(len(dofs)), jacobian.T @ error)
        if np.linalg.norm(error) < REACHED:
            outwards = (points[-2, 0] - points[-1, 0]) * inwards < 0
            twisted = np.abs(trial - start).max() > np.pi or abs(trial[dofs[0]] - start[dofs[0]]) > 2
            found.append(((twisted, outwards, np.abs(trial - start).sum()), np.clip(trial[dofs], lower, upper)))
    if found:
        pose[dofs] = min(found, key=lambda solution: solution[0])[1]
    return bool(found)


def centre_of_mass(asset: Asset, pose: Array) -> Array:
    poses, bodies = link_poses(asset, pose), [body for body in asset.bodies if body.link >= 0]
    centres = [asset.pose.rotation @ poses[body.link].apply(body.inertial.com) for body in bodies]
    return np.average(centres, axis=0, weights=[body.inertial.mass for body in bodies])
