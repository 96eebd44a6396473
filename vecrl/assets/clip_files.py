"""Reads a clip's file, or a folder of them."""

import logging
from pathlib import Path

from vecrl.assets.clip import MOST_FRAMES, Clip, Clips
from vecrl.assets.clip_csv import read_csv
from vecrl.assets.clip_npz import read_npz
from vecrl.errors import VecrlError, abridged, printable
from vecrl.support.files import read_bytes

logger = logging.getLogger(__name__)

READERS = {".csv": read_csv, ".tsv": read_csv, ".npz": read_npz}
UNREAD = (".npy", ".pkl", ".pt", ".bvh", ".fbx", ".c3d")  # the other forms in which motions are kept


def is_clip(path: Path) -> bool:
    return path.suffix.lower() in READERS


def is_motion(path: Path) -> bool:
    return is_clip(path) or path.suffix.lower() in UNREAD


def read_clips(path: Path) -> Clips:
    files = [path]
    if path.is_dir():
        # macOS leaves a hidden file of the same suffix beside each one that it copies.
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
        if not (files := list(filter(is_clip, entries))):
            raise VecrlError(f"The folder {path} holds no .csv or .npz file. Give the one that has the clips in it.")
        others = [each.name for each in entries if not is_clip(each) and any(map(is_motion, [each, *each.glob("*")]))]
        if others:
            rule = f"Only the .csv and .npz files directly in {path} are read"
            logger.warning("%s", printable(f"{rule}, so these are left out: {abridged(others)}."))
    clips, room = list[Clip](), MOST_FRAMES
    for file in files:
        content = read_bytes(file)
        if not is_clip(file):
            raise VecrlError(
                f"{file} is not a .csv or .npz file. Retarget the motion to the robot, and save it as one."
            )
        clips.append(clip := READERS[file.suffix.lower()](file, content))
        if len(clip.frames) < 2:
            raise VecrlError(f"{file} has {len(clip.frames)} frames, and a clip needs at least 2.")
        if (room := room - len(clip.frames)) < 0:
            raise VecrlError(f"{path} has over {MOST_FRAMES:,} frames, which is the limit. Use fewer clips.")
    return Clips(tuple(clips))
