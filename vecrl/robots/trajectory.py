"""A clip as one robot's motion at the control rate, with its velocities and its links' poses."""

import re
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from vecrl.assets.clip import MOST_FRAMES, ROOT_COLUMNS, Clip, QuatOrder
from vecrl.assets.description import Asset
from vecrl.config.settings import NonNegative, Positive
from vecrl.errors import VecrlError
from vecrl.robots.clip_checks import check_frames, states_of
from vecrl.robots.config import RobotConfig
from vecrl.robots.kinematics import Poses, link_motions, lowest_points
from vecrl.support.rotations import Array

USUAL_FPS = 30.0
OF_CLIP = ("motion_fps", "motion_seconds", "motion_quat")
Seconds = float | tuple[float, float] | None


@dataclass
class MotionConfig(RobotConfig):
    """A base for the `Config` of a task that follows clips. `load_motion` fills in the patterns that are None."""

    motion: str | None = None  # a CSV or NPZ file, or a folder of them
    motion_fps: Positive | None = None  # frames a second; null is what the file or its name says, or else 30
    # how much of each clip to use: a length from its start, or [start, end]; null is all
    motion_seconds: Positive | tuple[NonNegative, Positive] | None = None
    motion_quat: QuatOrder | None = None  # the order of the root's quaternion; null is what the file says, or else xyzw
    anchor: str | None = None  # the link whose place and heading the other links' targets follow
    tracked_links: str | None = None  # a pattern of the links whose poses and velocities are rewarded
    end_links: str | None = None  # a pattern of the hands and feet, whose drift ends an episode


@dataclass(frozen=True)
class Trajectory:
    """Each array has a row for each control step. The links' are (steps, links, ...), in the world's frame."""

    name: str
    fps: float  # of its file
    dof_pos: Array
    dof_vel: Array
    link_pos: Array
    link_quat: Array
    link_lin_vel: Array
    link_ang_vel: Array
    lowest: Array  # the height of the robot's lowest point


def frame_rate(clip: Clip, given: float | None) -> float:
    return given or _stated_rate(clip) or USUAL_FPS


def summary(clip: Clip, given: float | None) -> str:
    fps, count = frame_rate(clip, given), len(clip.frames)
    is_assumed = not (given or _stated_rate(clip))
    rate = f"{fps:g} frames a second" + " (assumed; set task.motion_fps)" * is_assumed
    joints = f"{len(clip.frames[0]) - ROOT_COLUMNS} {'named' if clip.joints else 'unnamed'} joints"
    return f"{clip.name}: {count:,} frames at {rate}, {(count - 1) / fps:.2f} s, {joints}"


def _stated_rate(clip: Clip) -> float | None:
    """What the file says, or else its name, as dance_60hz.csv does."""
    named = re.findall(r"(?<![\d.])([1-9]\d+(?:\.\d+)?)[ _-]?(?:hz|fps)(?![a-z])", clip.name, re.IGNORECASE)
    if not clip.fps and len(set(map(float, named))) > 1:
        raise VecrlError(
            f"{clip.name} has the rates {' and '.join(named)} in its name. Say which with task.motion_fps."
        )
    return clip.fps or (float(named[0]) if named else None)


def trajectory_of(
    clip: Clip,
    asset: Asset,
    height: float,
    dt: float,
    fps: float | None = None,
    seconds: Seconds = None,
    quat_order: QuatOrder | None = None,
) -> Trajectory:
    """`seconds` is a length from the start, or a start and an end."""
    root, dof_pos = states_of(clip, asset, height, quat_order)
    fps = frame_rate(clip, fps)
    given = np.arange(len(dof_pos)) / fps
    start, end = seconds if isinstance(seconds, tuple) else (0.0, seconds or np.inf)
    steps = (min(end, given[-1]) - start) / dt
    if not 2 <= steps <= 2 * MOST_FRAMES:
        raise VecrlError(
            f"{clip.name} lasts {given[-1]:.3g} s at {fps:g} frames a second, of which {max(steps, 0):,.0f} control "
            f"steps are chosen. That must be from 2 to {2 * MOST_FRAMES:,}. Check task.motion_fps and motion_seconds."
        )
    times = np.minimum(start + dt * np.arange(int(steps + 1e-6) + 1), given[-1])
    used = slice(int(start * fps + 1e-6), int(np.ceil(times[-1] * fps - 1e-6)) + 1)
    check_frames(clip, asset, height, (root, dof_pos), used, fps)

    def resampled(table: Array) -> Array:
        return np.transpose([np.interp(times, given, column) for column in table.T])

    pos, dof_pos = resampled(root.pos), resampled(dof_pos).clip(*np.transpose([dof.range for dof in asset.dofs]))
    pos[:, :2] -= pos[0, :2]  # each environment has its own origin
    links = link_motions(asset, Poses(pos, Slerp(given, root.rotation)(times)), dof_pos)
    link_pos = np.stack([link.pos for link in links], axis=1)
    return Trajectory(
        clip.name,
        fps,
        dof_pos,
        np.gradient(dof_pos, dt, axis=0),
        link_pos,
        np.stack([link.rotation.as_quat() for link in links], axis=1),
        np.gradient(link_pos, dt, axis=0),
        np.stack([_angular_velocities(link.rotation, dt) for link in links], axis=1),
        lowest_points(asset, links),
    )


def _angular_velocities(rotations: Rotation, dt: float) -> Array:
    """By central differences, as `np.gradient` takes them."""
    between = (rotations[1:] * rotations[:-1].inv()).as_rotvec() / dt
    return np.concatenate([between[:1], (between[1:] + between[:-1]) / 2, between[-1:]])
