"""`inspect` for a motion clip, or a folder of them."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vecrl.assets.description import Asset
from vecrl.assets.loading import load_clips
from vecrl.cli.columns import aligned
from vecrl.config.convert import convert, field_types
from vecrl.errors import VecrlError, printable, quiet, suggest
from vecrl.robots.config import load_model
from vecrl.robots.derive import fill_from_model
from vecrl.robots.trajectory import OF_CLIP, MotionConfig, Trajectory, frame_rate, summary, trajectory_of
from vecrl.support.extras import import_extra
from vecrl.support.outputs import check_output

SETTINGS = (*OF_CLIP, "feet")
DT = 0.02  # s
AIRBORNE = 0.05  # m


def run(arguments: argparse.Namespace, path: Path) -> int:
    cfg = _settings(arguments)
    if picture := arguments.picture:
        check_output("--picture", picture, (".png",))
    clips, asset, fitted = load_clips(path).clips, None, list[Trajectory]()
    for clip in clips:
        print(printable(summary(clip, cfg.motion_fps)), flush=True)
    if cfg.robot:
        with quiet():
            asset = load_model(cfg, "")
            fill_from_model(asset, cfg, is_biped=True, whole_body=True)
        assert cfg.height
        options = cfg.height, DT, cfg.motion_fps, cfg.motion_seconds, cfg.motion_quat
        fitted = [trajectory_of(clip, asset, *options) for clip in clips]
        print(printable(f"\nOn '{asset.name}':\n{aligned(_rows(fitted, asset))}"))
    else:
        print("To check it against a robot, and to draw its poses, pass --robot FILE.")
    if not picture and not (picture := _unused_name(path)).parent.is_dir():
        return 0
    drawing = import_extra("vecrl.view.clip_picture", "Drawing a clip", "matplotlib")
    drawing.save_picture(picture, clips, [frame_rate(clip, cfg.motion_fps) for clip in clips], fitted, asset, DT)
    print(printable(f"Picture: {picture}"))
    return 0


def _settings(arguments: argparse.Namespace) -> MotionConfig:
    root = arguments.asset_root and str(arguments.asset_root)
    cfg = MotionConfig(arguments.robot, arguments.density, root, arguments.collision)
    for key, value in arguments.overrides.items():
        if (name := key.removeprefix("task.")) not in SETTINGS:
            raise VecrlError(f"A clip has no setting '{key}'. {suggest(key, [f'task.{each}' for each in SETTINGS])}")
        if name != "motion_fps" and not cfg.robot:
            raise VecrlError(f"{key} acts only with --robot. Add that, or leave it out.")
        setattr(cfg, name, convert(field_types(MotionConfig)[name], value, key))
    return cfg


def _unused_name(clip: Path) -> Path:
    """In the working directory."""
    names = (Path(f"{clip.absolute().stem}{f'-{number}' * (number > 1)}.png") for number in range(1, 10**6))
    return next(name for name in names if not name.exists())


def _rows(clips: Sequence[Trajectory], asset: Asset) -> Iterator[Sequence[str]]:
    yield (
        "clip",
        "seconds",
        "path, m",
        "top speed, m/s",
        "lowest point, mm",
        "in the air",
        "at a limit",
        "fastest joint",
    )
    lower, upper = np.transpose([dof.range for dof in asset.dofs])
    for clip in clips:
        speeds, joint_speeds = np.linalg.norm(clip.link_lin_vel[:, 0, :2], axis=1), np.abs(clip.dof_vel).max(0)
        yield (
            clip.name,
            f"{DT * (len(speeds) - 1):.2f}",
            f"{DT * speeds.sum():.2f}",
            f"{speeds.max():.2f}",
            f"{1000 * clip.lowest.min():.0f}",
            f"{(clip.lowest > AIRBORNE).mean():.0%}",
            f"{((clip.dof_pos <= lower) | (clip.dof_pos >= upper)).any(1).mean():.0%}",
            f"{asset.dofs[joint_speeds.argmax()].name}, {joint_speeds.max():.1f} rad/s",
        )
