"""`load_asset`, and the record of loaded files that lets a checkpoint outlive them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from vecrl.assets.description import Asset
from vecrl.assets.urdf import read_urdf
from vecrl.errors import VecrlError

_active: ContextVar["AssetRecord | None"] = ContextVar("asset_record", default=None)


def load_asset(path: str | os.PathLike[str]) -> Asset:
    """Reads a URDF file. Inside a task, a relative path is also looked for beside the task's file."""
    if not isinstance(path, str | os.PathLike):
        raise VecrlError(f"load_asset needs the path of a URDF file, not {path!r}.")
    record = _active.get()
    return record.load(Path(path)) if record else read_urdf(Path(path).expanduser())


class AssetRecord:
    """The assets that one task loaded, under keys that do not depend on where the task is installed."""

    def __init__(self, task_folders: Sequence[Path], saved: Mapping[str, Asset]) -> None:
        self.assets: dict[str, Asset] = {}
        self._folders = task_folders
        self._saved = saved

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def load(self, path: Path) -> Asset:
        inside = (path.relative_to(folder) for folder in self._folders if path.is_relative_to(folder))
        keys = [path.as_posix(), next(inside, path).as_posix()]
        asset = next((self._saved[key] for key in keys if key in self._saved), None) or self._read(path)
        self.assets.update(dict.fromkeys(keys, asset))
        return asset

    def _read(self, path: Path) -> Asset:
        places = [path.expanduser(), *(folder / path for folder in self._folders)]
        return read_urdf(next((place for place in places if place.exists()), places[0]))
