"""Reads a clip that is NumPy arrays, under the names that the common retargeters and trackers give them."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from vecrl.assets.clip import MOST_FRAMES, ROOT_COLUMNS, Clip, QuatOrder, as_table
from vecrl.assets.clip_csv import rate_of
from vecrl.errors import VecrlError, abridged
from vecrl.support import checks
from vecrl.support.files import MAX_FILE_BYTES

RATES = ("fps", "frequency", "framerate", "frame_rate", "mocap_framerate", "mocap_frame_rate")
INTERVALS = ("dt", "timestep", "frame_time")
TIMES = ("time", "times", "timestamps")
NAMES, LINKS = ("joint_names", "dof_names"), ("body_names", "link_names")
JOINTS = ("joint_pos", "dof_pos", "dof_positions", "joint_positions")
QPOS = ("qpos",)
ROOT_POSITIONS = ("root_pos", "root_trans", "base_pos", "root_pos_w", "base_pos_w")
ROOT_QUATS = ("root_quat", "root_rot", "base_quat", "root_quat_w", "base_quat_w")
LINK_POSITIONS = ("body_pos_w", "body_positions")
LINK_QUATS = ("body_quat_w", "body_rotations")


def read_npz(path: Path, content: bytes) -> Clip:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 4 * MAX_FILE_BYTES:
                raise VecrlError(f"{path} unpacks to over {4 * MAX_FILE_BYTES // 2**30} GiB. Use a part of it.")
        with np.load(io.BytesIO(content)) as arrays:
            return _clip(path, _Arrays(path, arrays))
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError) as error:
        raise VecrlError(f"{path} is cut off, or is not an NPZ file ({error}).") from None


class _Arrays:
    """Each method takes the names that one array may have, in any case."""

    def __init__(self, path: Path, file: Any) -> None:
        self._path, self._file, self._keys = path, file, {key.lower(): key for key in file}
        self._frames: tuple[str, int] | None = None  # of the first table

    def first(self, keys: tuple[str, ...]) -> tuple[str, Any]:
        """Words for it, and the array or None."""
        if not (key := next((self._keys[key] for key in keys if key in self._keys), "")):
            return "", None
        try:
            return f"{self._path}: {key}", np.asarray(self._file[key])
        except ValueError as error:
            remedy = "Save numbers as numbers, and names as np.array(names, dtype=str)."
            raise VecrlError(f"{self._path}: {key} is not a plain array ({error}). {remedy}") from None

    def names(self, keys: tuple[str, ...]) -> list[str]:
        given = self.first(keys)[1]
        each = () if given is None else given.flat
        return [name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in each]

    def table(self, keys: tuple[str, ...], *row: int | str) -> Any:
        """`row` is the shape for each frame, with a word for a size that may be any."""
        what, values = self.first(keys)
        if values is None:
            return None
        if values.ndim == len(row) + 2 and len(values) == 1:  # a batch of one
            values = values[0]
        if values.ndim != len(row) + 1 or any(
            size != n for n, size in zip(row, values.shape[1:], strict=True) if isinstance(n, int)
        ):
            raise VecrlError(f"{what} has shape {values.shape}. It must be (frames, {', '.join(map(str, row))}).")
        if len(values) > MOST_FRAMES or not values.size:
            raise VecrlError(f"{what} has shape {values.shape}. A clip has from 2 to {MOST_FRAMES:,} frames.")
        other, count = self._frames = self._frames or (f"{what.rpartition(': ')[2]} {values.shape}", len(values))
        if len(values) != count:
            raise VecrlError(f"{what} has shape {values.shape}, and {other}. Both need a row for each frame.")
        if values.dtype.kind == "f" and len(bad := np.argwhere(~np.isfinite(values))):
            raise VecrlError(f"{what}{bad[0].tolist()} is {values[tuple(bad[0])]}. Mend that frame, or cut it out.")
        return checks.array(what, values)

    def number(self, keys: tuple[str, ...]) -> float | None:
        """It may be repeated for each frame."""
        what, given = self.first(keys)
        if given is None:
            return None
        if len(values := np.unique(given)) != 1:
            raise VecrlError(f"{what} holds {len(values)} different values. It must be one number.")
        return checks.number(what, values.item(), above=0)

    def missing(self, what: str, keys: tuple[str, ...]) -> VecrlError:
        present = abridged(list(self._keys.values()), 20) or "nothing"
        return VecrlError(f"{self._path} has no {what}: none of {', '.join(keys)}. It has {present}.")


def _clip(path: Path, arrays: _Arrays) -> Clip:
    if (joints := arrays.table((*JOINTS, *QPOS), "joints")) is None:
        raise arrays.missing("joint positions", (*JOINTS, *QPOS))
    names, link, links = arrays.names(NAMES), "", arrays.table(LINK_POSITIONS, "links", 3)
    pos, quat = arrays.table(ROOT_POSITIONS, 3), arrays.table(ROOT_QUATS, 4)
    order: QuatOrder | None = None
    extra, is_qpos = joints.shape[1] - len(names), arrays.first(JOINTS)[1] is None
    if extra in (ROOT_COLUMNS - 1, ROOT_COLUMNS) if names else is_qpos and (pos is None or _begins_with(joints, pos)):
        # MuJoCo's qpos, which begins with the free joint. The names may too.
        pos, quat, joints, order = joints[:, :3], joints[:, 3:ROOT_COLUMNS], joints[:, ROOT_COLUMNS:], "wxyz"
        names = names[extra == ROOT_COLUMNS - 1 :]
    elif quat is None and not is_qpos and (qpos := arrays.table(QPOS, "columns")) is not None:
        pos, quat, order = qpos[:, :3], qpos[:, 3:ROOT_COLUMNS], "wxyz"
    elif quat is None and links is not None and (quats := arrays.table(LINK_QUATS, links.shape[1], 4)) is not None:
        first = int(links.shape[1] > 1 and not links[:, 0].any())  # MuJoCo's arrays begin with the world
        pos, quat, order, link = links[:, first], quats[:, first], "wxyz", "".join(arrays.names(LINKS)[first:][:1])
    if pos is None or quat is None or quat.shape[1] != 4 or not joints.size:
        raise arrays.missing("pose of the root", (*ROOT_POSITIONS, *LINK_POSITIONS) if pos is None else ROOT_QUATS)
    if names and len(names) != joints.shape[1]:
        raise VecrlError(f"{path} names {len(names)} joints, and has positions for {joints.shape[1]}.")
    middle = () if names or links is None else as_table(links[len(links) // 2])
    table = as_table(np.hstack([pos, quat, joints]))
    return Clip(path.name, table, tuple(names), _rate(path, arrays, len(table)), order, middle, link)


def _begins_with(table: Any, pos: Any) -> bool:
    return table.shape[1] > ROOT_COLUMNS and np.allclose(table[:, :3], pos, atol=1e-3)


def _rate(path: Path, arrays: _Arrays, frames: int) -> float | None:
    if fps := arrays.number(RATES):
        return fps
    if interval := arrays.number(INTERVALS):
        return float(f"{1 / interval:.6g}")
    what, times = arrays.first(TIMES)
    return rate_of(path, checks.array(what, times).ravel()) if times is not None and times.size == frames > 1 else None
