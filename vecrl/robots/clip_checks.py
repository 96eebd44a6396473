"""Reads a clip's numbers as one robot's states, and names the cause if they cannot be."""

import logging
import re
from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from vecrl.assets.clip import ROOT_COLUMNS, Clip, QuatOrder
from vecrl.assets.description import Asset
from vecrl.errors import VecrlError, abridged, printable
from vecrl.robots.kinematics import Poses, link_motions, lowest_points
from vecrl.support.rotations import Array

logger = logging.getLogger(__name__)

SAMPLES = 400  # frames, on which the checks that need kinematics are made
QUAT_TOLERANCE = 0.05
BEYOND_LIMITS = 0.35  # rad; retargeters overshoot a joint's range by less
# In standing heights: how far below the ground a clip may go for long, and for a moment; and how far above it may stay.
DEEPEST, DEEPEST_DIP, HIGHEST = 0.13, 0.33, 0.2
BRIEF = 0.05  # of the frames
# By how much a move may differ from one frame to the next: the root's in standing heights, and a turn in rad.
LEAP, JERK = 0.5, 0.8
SAME_PLACE = 0.01  # m
MEND = "Mend those frames, or leave them out with task.motion_seconds."

Place = Callable[[int | np.integer], str]  # words for a frame


def states_of(clip: Clip, asset: Asset, height: float, quat_order: QuatOrder | None) -> tuple[Poses, Array]:
    """The root's poses, and (frames, dofs). `height` is the robot's when it stands."""
    table = np.array(clip.frames)
    pos, quat, given = np.split(table, [3, ROOT_COLUMNS], axis=1)
    if not _names_joints(clip, asset) and given.shape[1] != len(asset.dofs):
        raise _wrong_count(clip, table, asset)
    if (errors := np.abs(np.linalg.norm(quat, axis=1) - 1)).max() > QUAT_TOLERANCE:
        raise VecrlError(
            f"{clip.name}: columns 4 to 7 of frame {errors.argmax() + 1} are not a quaternion of length 1. A row holds "
            "the root's position, its quaternion, and then the joints."
        )
    order = quat_order or clip.quat_order or "xyzw"
    root, other = (Poses(pos, Rotation.from_quat(np.roll(quat, -(each == order), axis=1))) for each in ("wxyz", "xyzw"))
    dof_pos = given[:, _columns(clip, asset, root, given)]
    _check_degrees(clip, asset, dof_pos)
    root, other = (_as_root(clip, asset, each, dof_pos) for each in (root, other))
    chosen = np.linspace(0, len(table) - 1, min(SAMPLES, len(table))).astype(int)
    root_fit, other_fit = (
        _Fit(asset, Poses(each.pos[chosen], each.rotation[chosen]), dof_pos[chosen]) for each in (root, other)
    )
    _check_units(clip, pos, height)
    if other_fit.is_clearly_better(root_fit, height):
        better = "wxyz" if order == "xyzw" else "xyzw"
        raise VecrlError(
            f"{clip.name}: its quaternions seem to be in the order {better}. Read as {order}, they tip the robot over. "
            f"Reorder them, or pass task.motion_quat={better}."
        )
    return root, dof_pos


def check_frames(clip: Clip, asset: Asset, height: float, states: tuple[Poses, Array], used: slice, fps: float) -> None:
    """Of those that are `used`, from `states_of`. A flaw that a robot can still pass through gets a warning."""
    root, dof_pos = Poses(states[0].pos[used], states[0].rotation[used]), states[1][used]

    def place(frame: int | np.integer) -> str:
        return f"at {(used.start + frame) / fps:.2f} s, in frame {used.start + frame + 1}"

    flaws = [
        *_beyond_ranges(clip, asset, dof_pos, place),
        *_off_the_ground(clip, asset, lowest_points(asset, link_motions(asset, root, dof_pos)), height, place),
        *_jumps(clip, asset, root, dof_pos, height, place),
    ]
    for flaw in flaws:
        logger.warning("%s", printable(flaw))


def _as_root(clip: Clip, asset: Asset, poses: Poses, dof_pos: Array) -> Poses:
    """From those of the link that the file gives."""
    names = [link.name for link in asset.links]
    if clip.link not in names[1:]:
        return poses
    origin = Poses(np.zeros_like(poses.pos), Rotation.identity(len(dof_pos)))
    offset, turn = link_motions(asset, origin, dof_pos)[names.index(clip.link)]
    rotation = poses.rotation * turn.inv()
    return Poses(poses.pos - rotation.apply(offset), rotation)


class _Fit:
    """How well some states keep a robot upright and on the ground."""

    def __init__(self, asset: Asset, root: Poses, dof_pos: Array) -> None:
        up = Rotation.from_quat(asset.pose.quat).apply((0, 0, 1), inverse=True)
        self.uprightness = root.rotation.apply(up)[:, 2].mean()
        self.gap = np.abs(lowest_points(asset, link_motions(asset, root, dof_pos))).mean()

    def is_clearly_better(self, other: "_Fit", height: float) -> bool:
        """A robot that crawls is not upright, but it is on the ground."""
        gain = self.uprightness - other.uprightness
        is_closer = self.gap < (1.0 if gain > 0.1 else 0.5) * other.gap
        return bool((gain > 0.01 and is_closer) or (gain > 0.8 and other.gap > DEEPEST * height))


def _key(name: str) -> str:
    return re.sub(r"(_?joint)?(_dof|_pos)?$|^(dof_pos|joint_pos|dof|q)[_./]|^.*/", "", name.lower())


def _names_joints(clip: Clip, asset: Asset) -> bool:
    """Names such as j0 and j1 only count the columns."""
    is_counting = len({re.sub(r"\d+", "", name) for name in clip.joints}) <= 1
    return not is_counting or bool({_key(dof.name) for dof in asset.dofs} <= set(map(_key, clip.joints)))


def _wrong_count(clip: Clip, table: Array, asset: Asset) -> VecrlError:
    count, wanted = table.shape[1] - ROOT_COLUMNS, len(asset.dofs)
    remedy = "Use the model that the clip was retargeted to, or name the joints in a header row."
    if count == wanted + 1 and (np.diff(table[:, 0]) > 0).all():
        remedy = "Its first column seems to count time or frames. Remove it, or name it 'time' in a header row."
    elif count == wanted - 1 and np.abs(np.linalg.norm(table[:, 3:ROOT_COLUMNS], axis=1) - 1).max() > QUAT_TOLERANCE:
        remedy = "Its root seems to be turned by three angles. Give a quaternion instead."
    return VecrlError(
        f"{clip.name} has {count} joints after the root's {ROOT_COLUMNS} columns, and '{asset.name}' has {wanted}. "
        + remedy
    )


def _columns(clip: Clip, asset: Asset, root: Poses, given: Array) -> list[int]:
    """For each dof."""
    if _names_joints(clip, asset):
        keys = list(map(_key, clip.joints))
        if repeated := [name for name, key in zip(clip.joints, keys, strict=True) if keys.count(key) > 1]:
            raise VecrlError(f"{clip.name} has several columns for the joints {abridged(repeated)}. Keep one of each.")
        if missing := [dof.name for dof in asset.dofs if _key(dof.name) not in keys]:
            raise VecrlError(
                f"{clip.name} names {len(keys)} joints, but not these of '{asset.name}', which has {len(asset.dofs)} "
                f"joints: {abridged(missing)}. It has {abridged(clip.joints)}. Rename them, or use its own model."
            )
        return [keys.index(_key(dof.name)) for dof in asset.dofs]
    in_order, middle = list(range(len(asset.dofs))), len(given) // 2
    if not clip.link_positions:
        return in_order
    for columns in (in_order, _breadth_first(asset)):  # MuJoCo's order, and Isaac Lab's
        links = link_motions(asset, Poses(root.pos[[middle]], root.rotation[[middle]]), given[[middle]][:, columns])
        own = np.concatenate([links[body.link].pos for body in asset.bodies])
        if np.linalg.norm(own[:, None] - clip.link_positions, axis=2).min(1).max() < SAME_PLACE:
            return columns
    raise VecrlError(
        f"{clip.name} does not name its joints, and in no usual order do they put the links of '{asset.name}' where "
        "the file has them. Add an array joint_names, or use the clip's own model."
    )


def _breadth_first(asset: Asset) -> list[int]:
    depths = [0]
    for body in asset.bodies[1:]:
        depths.append(depths[body.parent] + 1)
    of_dofs = [depth for depth, joint in zip(depths[1:], asset.joints, strict=True) for _ in joint.dofs]
    return np.argsort(np.argsort(of_dofs, kind="stable")).tolist()


def _excess(asset: Asset, dof_pos: Array) -> Array:
    lower, upper = np.transpose([dof.range for dof in asset.dofs])
    return np.maximum(lower - dof_pos, dof_pos - upper)


def _check_degrees(clip: Clip, asset: Asset, dof_pos: Array) -> None:
    if np.abs(dof_pos).max() > 2 * np.pi and np.quantile(_excess(asset, np.radians(dof_pos)), 0.99) < BEYOND_LIMITS:
        is_wild = np.quantile(np.abs(dof_pos).max(1), 0.5) > 2 * np.pi
        if is_wild or (_excess(asset, dof_pos) > BEYOND_LIMITS).mean() > BRIEF:
            raise VecrlError(
                f"{clip.name}: its joint angles reach {np.abs(dof_pos).max():.0f}, so they seem to be in degrees. "
                "Convert them to radians."
            )


def _check_units(clip: Clip, pos: Array, height: float) -> None:
    if (middle := np.median(pos[:, 2])) > 10 * height:
        raise VecrlError(
            f"{clip.name}: the root is at a height of {middle:.0f}, and the robot's stands at {height:.2f} m. "
            "Its positions seem to be in centimetres or millimetres. Convert them to metres."
        )


def _beyond_ranges(clip: Clip, asset: Asset, dof_pos: Array, place: Place) -> Iterator[str]:
    excess = _excess(asset, dof_pos)
    shares = (excess > BEYOND_LIMITS).mean(0)
    column = int(shares.argmax() if shares.max() > BRIEF else excess.max(0).argmax())
    dof, frame = asset.dofs[column], excess[:, column].argmax()
    words = f"{clip.name} takes '{dof.name}' to {dof_pos[frame, column]:.2f} {place(frame)}"
    words += f", and its range is {dof.range[0]:.2f} to {dof.range[1]:.2f}."
    if shares.max() > BRIEF:
        raise VecrlError(f"{words} The joints may be in another order than the model's. Name them in a header row.")
    if excess.max() > np.pi:
        raise VecrlError(f"{words} It may be off by a whole turn. {MEND}")
    if shares.any():
        yield f"{words} It is held to that."


def _off_the_ground(clip: Clip, asset: Asset, lowest: Array, height: float, place: Place) -> Iterator[str]:
    remedy = "Shift the root's height so that the ground is at z = 0, with z up, or retarget the clip to this robot."
    words = f"{clip.name} puts the feet or other links of '{asset.name}' up to {-lowest.min():.2f} m below the ground"
    words += f", {place(lowest.argmin())}."
    if np.quantile(lowest, BRIEF) < -DEEPEST * height:
        raise VecrlError(f"{words} {remedy}")
    if lowest.min() < -DEEPEST_DIP * height:
        raise VecrlError(f"{words} {MEND}")
    if lowest.min() > HIGHEST * height:
        raise VecrlError(f"{clip.name} keeps '{asset.name}' at least {lowest.min():.2f} m above the ground. {remedy}")
    if lowest.min() < -DEEPEST * height:
        yield f"{words} The robot cannot follow it there."


def _jumps(clip: Clip, asset: Asset, root: Poses, dof_pos: Array, height: float, place: Place) -> Iterator[str]:
    remedy = "as where two takes are joined. Put each in a file of its own, or choose one with task.motion_seconds."
    leaps = np.linalg.norm(np.diff(root.pos, 2, axis=0), axis=1)
    if leaps.max(initial=0) > LEAP * height:
        raise VecrlError(f"{clip.name}: the root leaps by {leaps.max():.2f} m {place(leaps.argmax() + 1)}, {remedy}")
    turns = np.diff((root.rotation[1:] * root.rotation[:-1].inv()).as_rotvec(), axis=0)
    jerks = np.column_stack([np.linalg.norm(turns, axis=1), np.abs(np.diff(dof_pos, 2, axis=0))])
    if jerks.max(initial=0) > JERK:
        frame, column = np.unravel_index(jerks.argmax(), jerks.shape)
        what = f"'{asset.dofs[column - 1].name}'" if column else "the root"
        yield f"{clip.name}: {what} jumps by {jerks.max():.1f} rad {place(frame + 1)}, {remedy}"
