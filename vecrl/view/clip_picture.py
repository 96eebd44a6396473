"""A picture of motion clips: a row of poses, the root's path, and its height."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vecrl.assets.clip import ROOT_COLUMNS, Clip
from vecrl.assets.description import Asset
from vecrl.robots.trajectory import Trajectory
from vecrl.support.outputs import write_output
from vecrl.view.plots import ACHIEVED, COLOURS, GAIN, plain_text, style

POSES, MOST_CLIPS = 10, 12
SIDEWAYS = np.array([0.7, 0.7, 0.0])  # the direction in the world that is to the right in the picture


def save_picture(
    path: Path,
    clips: Sequence[Clip],
    rates: Sequence[float],
    fitted: Sequence[Trajectory],
    asset: Asset | None,
    dt: float,
) -> None:
    """`fitted` are the clips on the robot `asset`, every `dt` seconds. Without a robot, joints stand in for poses."""
    shown = min(len(clips), MOST_CLIPS)
    with plain_text():
        figure = Figure(figsize=(16, 3.4 * shown), layout="constrained")
        if shown < len(clips):
            figure.suptitle(f"The first {shown} of {len(clips)} clips")
        for index, (poses, overhead, heights) in enumerate(
            figure.subplots(shown, 3, squeeze=False, width_ratios=(3, 1, 1))
        ):
            if asset:
                clip = fitted[index]
                seconds, root = dt * np.arange(len(clip.lowest)), clip.link_pos[:, 0]
                _draw_poses(poses, clip, asset, seconds)
                heights.plot(seconds, clip.lowest, color=COLOURS[1], label="lowest point")
            else:
                table = np.array(clips[index].frames)
                seconds, root = np.arange(len(table)) / rates[index], table[:, :3]
                poses.plot(seconds, table[:, ROOT_COLUMNS:], linewidth=0.7)
                style(poses, clips[index].name, "time (s)", "joint positions")
            overhead.plot(*root[:, :2].T, color=ACHIEVED)
            overhead.plot(*root[0, :2], "o", color=GAIN, label="start")
            overhead.set_aspect("equal", adjustable="datalim")
            style(overhead, "Path of the root", "x (m)", "y (m)")
            heights.plot(seconds, root[:, 2], color=ACHIEVED, label="root")
            style(heights, "Heights", "time (s)", "m")
        figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
    write_output(path, picture.getvalue())


def _draw_poses(axes: Any, clip: Trajectory, asset: Asset, seconds: Any) -> None:
    steps = np.linspace(0, len(seconds) - 1, POSES).astype(int)
    spacing = 0.6 * np.ptp(clip.link_pos[:, :, 2])
    for place, step in enumerate(steps):
        points = clip.link_pos[step]
        x = place * spacing + (points - points[0]) @ SIDEWAYS
        for index, link in enumerate(asset.links):
            if link.parent >= 0:
                axes.plot(x[[link.parent, index]], points[[link.parent, index], 2], ".-", color=ACHIEVED, markersize=3)
    axes.axhline(0, color="grey", linewidth=1)
    axes.set_xticks(spacing * np.arange(POSES), [f"{seconds[step]:.1f}" for step in steps])
    axes.set_aspect("equal", adjustable="datalim")
    style(axes, clip.name, "time (s)", "m")
