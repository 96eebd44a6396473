"""Loads robot files by their kind, and keeps the record that lets a checkpoint outlive them."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from vecrl.assets.description import Asset
from vecrl.assets.urdf import read_urdf
from vecrl.assets.world import World
from vecrl.errors import VecrlError
from vecrl.support.extras import import_extra
from vecrl.support.files import is_file, read_bytes
from vecrl.support.portable import portable

Loaded = TypeVar("Loaded", Asset, World)

_active: ContextVar["AssetRecord | None"] = ContextVar("asset_record", default=None)


def load_asset(path: str | os.PathLike[str]) -> Asset:
    """Reads a URDF or an MJCF file. Inside a task, a relative path is also looked for beside the task's file."""
    return _record().load(_as_path("load_asset", path), "", _read_asset)


def load_world(path: str | os.PathLike[str]) -> World:
    return _record().load(_as_path("Scene.from_mjcf", path), "scene:", _read_world)


def locate(what: str, path: str | os.PathLike[str]) -> Path:
    """Finds a file that checkpoints do not hold, in the same places as one that they do."""
    return _record().locate(_as_path(what, path))


def is_mjcf(path: Path) -> bool:
    """Looks only at the first tag, since MuJoCo takes XML that a strict parser does not."""
    return re.match(rb"(?s)(?:[^<]|<\?.*?\?>|<!--.*?-->)*+<mujoco\b", read_bytes(path).replace(b"\0", b"")) is not None


class AssetRecord:
    """The files that one task loaded, under keys that do not depend on where the task is installed."""

    def __init__(self, task_folders: Sequence[Path], saved: Mapping[str, Asset | World]) -> None:
        self.assets: dict[str, Asset | World] = {}
        self._folders = task_folders
        self._saved = saved

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def load(self, path: Path, prefix: str, read: Callable[[Path], Loaded]) -> Loaded:
        inside = (path.relative_to(folder) for folder in self._folders if path.is_relative_to(folder))
        keys: list[str] = [prefix + path.as_posix(), prefix + next(inside, path).as_posix()]
        loaded: Any = next((self._saved[key] for key in (*keys, prefix + portable(path)) if key in self._saved), None)
        if loaded is None:
            loaded = read(self.locate(path))
            keys.append(prefix + self.locate(path).absolute().as_posix())  # for `file_of`, from any folder
        keys += [key for key, saved in self._saved.items() if saved == loaded]
        self.assets.update(dict.fromkeys(keys, loaded))
        return loaded

    def file_of(self, loaded: Asset | World) -> Path | None:
        """Where it came from, if that file is still at hand and still says the same."""
        read = _read_world if isinstance(loaded, World) else _read_asset
        for key in (key for key, value in self.assets.items() if value is loaded):
            path = self.locate(Path(key.removeprefix("scene:")))
            with suppress(VecrlError):
                if key not in self._saved or read(path) == loaded:
                    return path
        return None

    def locate(self, path: Path) -> Path:
        places = [path.expanduser(), *(folder / path for folder in self._folders)]
        return next((place for place in places if is_file(place)), places[0])


def _as_path(what: str, path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise VecrlError(f"{what} needs the path of a file, not {path!r}.")
    return Path(path)


def _record() -> AssetRecord:
    """Outside a task, one that nobody keeps."""
    return _active.get() or AssetRecord([], {})


def _read_asset(path: Path) -> Asset:
    return _mjcf_reader(path).read_asset(path) if is_mjcf(path) else read_urdf(path)


def _read_world(path: Path) -> World:
    if not is_mjcf(path):
        raise VecrlError(f"{path} does not start with <mujoco>. For a URDF, use add_actor(name, load_asset(path)).")
    return _mjcf_reader(path).read_world(path)


def _mjcf_reader(path: Path) -> Any:
    return import_extra("vecrl.assets.mjcf.reader", f"{path} is MJCF, which", '"mujoco>=4.2"')
