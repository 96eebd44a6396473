"""Loads robot files by their kind, and keeps the record that lets a checkpoint outlive them."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, get_args

from vecrl.assets.clip import Clips
from vecrl.assets.clip_files import read_clips
from vecrl.assets.description import Asset
from vecrl.assets.options import Collision, ReadOptions
from vecrl.assets.urdf import read_urdf
from vecrl.assets.world import World
from vecrl.assets.xml_file import MAX_NUMBER
from vecrl.errors import VecrlError, quiet, suggest
from vecrl.support import checks
from vecrl.support.extras import import_extra
from vecrl.support.files import is_file, read_bytes
from vecrl.support.portable import portable

Model = Asset | World | Clips
Loaded = TypeVar("Loaded", Asset, World, Clips)

_active: ContextVar["AssetRecord | None"] = ContextVar("asset_record", default=None)


def load_asset(
    path: str | os.PathLike[str],
    density: float | None = None,
    asset_root: str | os.PathLike[str] | None = None,
    collision: Collision = "hull",
) -> Asset:
    """Reads a URDF or an MJCF file. Inside a task, a relative path is also looked for beside the task's file.

    `density`, in kg/m^3, weighs shapes whose mass the file leaves open. The file and its meshes are also looked for
    under `asset_root`. A concave mesh collides as its convex hull, or with `collision="parts"` as several.
    """
    return load_with(path, read_options("load_asset", density, asset_root, collision))


def load_with(path: str | os.PathLike[str], options: ReadOptions) -> Asset:
    return _record().load(_as_path("load_asset", path), "", _read_asset, options)


def load_world(path: str | os.PathLike[str], options: ReadOptions | None = None) -> World:
    return _record().load(_as_path("Scene.from_mjcf", path), "scene:", _read_world, options or ReadOptions())


def load_clips(path: str | os.PathLike[str]) -> Clips:
    return _record().load(_as_path("task.motion", path), "", _read_clips, ReadOptions())


def read_options(what: str, density: Any, asset_root: Any, collision: Any) -> ReadOptions:
    if collision not in get_args(Collision):
        raise VecrlError(f"{what}: collision cannot be {collision!r}. {suggest(collision, get_args(Collision))}")
    if density is not None and checks.number(f"{what}: density", density, above=0) > MAX_NUMBER:
        raise VecrlError(f"{what}: density is beyond {MAX_NUMBER:g}. Give it in kg/m^3.")
    root = None if asset_root is None else checks.path(f"{what}: asset_root", asset_root)
    return ReadOptions(density and float(density), root, collision)


def locate(what: str, path: str | os.PathLike[str]) -> Path:
    """Finds a file that checkpoints do not hold, in the same places as one that they do."""
    return _record().locate(_as_path(what, path))


def is_mjcf(path: Path) -> bool:
    """Looks only at the first tag, since MuJoCo takes XML that a strict parser does not."""
    return re.match(rb"(?s)(?:[^<]|<\?.*?\?>|<!--.*?-->)*+<mujoco\b", read_bytes(path).replace(b"\0", b"")) is not None


class AssetRecord:
    """The files that one task loaded, under keys that do not depend on where the task is installed."""

    def __init__(self, task_folders: Sequence[Path], saved: Mapping[str, Model]) -> None:
        self.assets: dict[str, Model] = {}
        self._folders = task_folders
        self._saved = saved
        self._readers: dict[str, tuple[Callable[[Path, ReadOptions], Model], ReadOptions]] = {}
        self._reread: dict[tuple[Path, ReadOptions, object], Model] = {}  # a file has several keys

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def load(
        self, path: Path, prefix: str, read: Callable[[Path, ReadOptions], Loaded], options: ReadOptions
    ) -> Loaded:
        inside = (path.relative_to(folder) for folder in self._folders if path.is_relative_to(folder))
        names = [name.as_posix() + options.label for name in (path, next(inside, path))]
        keys: list[str] = [prefix + name for name in names]
        saved = (self._saved[key] for key in (*keys, prefix + portable(names[0])) if key in self._saved)
        loaded: Any = next(saved, None)
        if loaded is None:
            file, options = self._found(path, options)
            loaded = read(file, options)
            keys.append(prefix + file.absolute().as_posix() + options.label)  # for `file_of`, from any folder
        keys += [key for key, saved in self._saved.items() if saved == loaded]
        self.assets.update(dict.fromkeys(keys, loaded))
        self._readers.update(dict.fromkeys(keys, (read, options)))
        return loaded

    def file_of(self, loaded: Model) -> Path | None:
        """Where it came from, if that file is still at hand and still says the same."""
        for key in (key for key, value in self.assets.items() if value is loaded):
            path, now = self._read_again(key)
            if path and now == loaded:
                return path
        return None

    def edited(self) -> list[tuple[Path, Model, Model | None]]:
        """Each file that is at hand but no longer gives the saved model: that model, and today's if it still loads."""
        readings = {(*self._read_again(key), saved) for key, saved in self.assets.items()}
        edits = [(path, saved, now) for path, now, saved in readings if path and now != saved]
        return sorted(edits, key=lambda edit: edit[0])

    def _read_again(self, key: str) -> tuple[Path | None, Model | None]:
        loaded, (read, options), path = self.assets[key], self._readers[key], None
        with suppress(VecrlError), quiet():
            file, options = self._found(Path(key.removeprefix("scene:").removesuffix(options.label)), options)
            if os.path.exists(file):  # noqa: PTH110 (its name may be too long)
                path = file.absolute()
                if key in self._saved and (path, options, read) not in self._reread:
                    self._reread[path, options, read] = read(path, options)
                return path, self._reread.get((path, options, read), loaded)
        return path, None

    def _found(self, path: Path, options: ReadOptions) -> tuple[Path, ReadOptions]:
        if (root := options.asset_root) is None:
            return self.locate(path), options
        folder = next(filter(os.path.isdir, [root, *(each / root for each in self._folders)]), None)
        if folder is None:
            raise VecrlError(f"asset_root: there is no folder {root}. The working directory is {Path.cwd()}.")
        return folder / path if is_file(folder / path) else self.locate(path), replace(options, asset_root=folder)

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


def _read_asset(path: Path, options: ReadOptions) -> Asset:
    asset: Asset = _mjcf_reader(path).read_asset(path, options) if is_mjcf(path) else read_urdf(path, options)
    if options.asset_root:
        with suppress(ValueError):  # on another drive
            return replace(asset, asset_root=os.path.relpath(options.asset_root.resolve(), path.resolve().parent))
    return asset


def _read_world(path: Path, options: ReadOptions) -> World:
    if not is_mjcf(path):
        raise VecrlError(f"{path} does not start with <mujoco>. For a URDF, use add_actor(name, load_asset(path)).")
    return _mjcf_reader(path).read_world(path, options)


def _read_clips(path: Path, _: ReadOptions) -> Clips:
    return read_clips(path)


def _mjcf_reader(path: Path) -> Any:
    return import_extra("vecrl.assets.mjcf.reader", f"{path} is MJCF, which", '"mujoco>=4.2"')
