"""Reads a clip that is NumPy arrays, under the names that the common retargeters and trackers give them."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from vecrl.assets.clip import MOST_FRAMES, ROOT_COLUMNS, Clip, QuatOrder, as_table
from vecrl.errors import VecrlError
from vecrl.support import checks
from vecrl.support.files import MAX_FILE_BYTES

RATES = ("fps", "frequency", "framerate", "frame_rate")
INTERVALS = ("dt", "timestep", "frame_time")
NAMES = ("joint_names", "dof_names")
JOINTS = ("joint_pos", "dof_pos", "dof_positions", "joint_positions", "qpos")
ROOT_POSITIONS = ("root_pos", "root_trans", "base_pos", "root_pos_w", "base_pos_w")
ROOT_QUATS = ("root_quat", "root_rot", "base_quat", "root_quat_w", "base_quat_w")
LINK_POSITIONS = ("body_pos_w", "body_positions")  # the root comes first
LINK_QUATS = ("body_quat_w", "body_rotations")


def read_npz(path: Path, content: bytes) -> Clip:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 4 * MAX_FILE_BYTES:
                raise VecrlError(f"{path} unpacks to over {4 * MAX_FILE_BYTES // 2**30} GiB. Use a part of it.")
        with np.load(io.BytesIO(content)) as arrays:
            return _clip(path, arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError) as error:
        raise VecrlError(f"{path} is cut off, or is not an NPZ file ({error}).") from None


def _clip(path: Path, arrays: Any) -> Clip:
    def first(keys: tuple[str, ...]) -> tuple[str, Any]:
        key = next((key for key in keys if key in arrays), "")
        try:
            return f"{path}: {key}", arrays[key] if key else None
        except ValueError as error:
            raise VecrlError(f"{path}: {key} is not a plain array ({error}). Save it as numbers or text.") from None

    def table(keys: tuple[str, ...], *shape: int | None) -> Any:
        what, values = first(keys)
        if values is None:
            return None
        if values.ndim != len(shape) or any(n not in (None, size) for n, size in zip(shape, values.shape, strict=True)):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise VecrlError(f"{what} has shape {values.shape}. It must be ({wanted}), with a row for each frame.")
        if len(values) > MOST_FRAMES or not values.size:
            raise VecrlError(f"{what} has shape {values.shape}. A clip has from 2 to {MOST_FRAMES:,} frames.")
        return checks.array(what, values)

    def missing(what: str, keys: tuple[str, ...]) -> VecrlError:
        return VecrlError(f"{path} has no {what}: none of {', '.join(keys)}. It has {', '.join(arrays) or 'nothing'}.")

    if (joints := table(JOINTS, None, None)) is None:
        raise missing("joint positions", JOINTS)
    count, given = len(joints), first(NAMES)[1]
    names = (
        []
        if given is None
        else [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in given.flat]
    )
    pos, quat, links = (
        table(ROOT_POSITIONS, count, 3),
        table(ROOT_QUATS, count, 4),
        table(LINK_POSITIONS, count, None, 3),
    )
    order: QuatOrder | None = None
    extra = joints.shape[1] - len(names)
    if (names and extra in (ROOT_COLUMNS - 1, ROOT_COLUMNS)) or first(JOINTS)[0].endswith("qpos"):
        # MuJoCo's qpos, which begins with the free joint. The names may too.
        pos, quat, joints, order = joints[:, :3], joints[:, 3:ROOT_COLUMNS], joints[:, ROOT_COLUMNS:], "wxyz"
        names = names[extra == ROOT_COLUMNS - 1 :]
    elif quat is None and links is not None and (quats := table(LINK_QUATS, count, None, 4)) is not None:
        pos, quat, order = links[:, 0], quats[:, 0], "wxyz"
    if pos is None or quat is None or not joints.size:
        raise missing("pose of the root", (*ROOT_POSITIONS, *LINK_POSITIONS) if pos is None else ROOT_QUATS)
    if names and len(names) != joints.shape[1]:
        raise VecrlError(f"{path} names {len(names)} joints, and has positions for {joints.shape[1]}.")
    fps, interval = (
        None if given is None else checks.number(what, given.item() if given.size == 1 else given.tolist(), above=0)
        for what, given in map(first, (RATES, INTERVALS))
    )
    fps = fps or (interval and float(f"{1 / interval:.6g}"))
    middle = () if names or links is None else as_table(links[count // 2])
    return Clip(path.name, as_table(np.hstack([pos, quat, joints])), tuple(names), fps, order, middle)
