"""Where the mesh files that a robot file names may be."""

import contextlib
import os
import re
from pathlib import Path
from urllib.parse import unquote

from vecrl.support.files import is_file

FOLDERS_UP = 4  # Isaac Gym's files name their meshes from an asset root, which may be well above them


def places_to_look(reference: str, robot_file: Path, asset_root: Path | None = None) -> list[Path]:
    """Where a file that `robot_file` refers to may be, the likeliest first. ROS need not be installed."""
    folder = Path(os.path.normpath(robot_file.absolute().parent))
    roots = [asset_root.absolute()] if asset_root else []
    name = re.sub(r"^(?:file://)?\$\(find ([^)]+)\)", r"package://\1", reference.replace("\\", "/"))
    scheme, _, rest = name.rpartition("://")
    if scheme not in ("package", "model"):
        if name.startswith("file:"):  # with one to three slashes, a host or a drive
            rest = unquote(re.sub(r"^file:(?://(?:localhost(?=/))?)?(?:/(?=\w:/))?", "", name))
        return list(dict.fromkeys(root / rest for root in [*roots, folder, *folder.parents[:FOLDERS_UP]]))
    rest = rest.lstrip("/")
    package, _, inside = rest.partition("/")
    above = [folder, *folder.parents, *robot_file.resolve().parents]
    installed = [Path(root) for root in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if root]
    places = [root / tail for root in roots for tail in (rest, inside)]
    places += [root / inside for root in above if root.name == package]
    places += [root / rest for root in [*above[:4], *installed]]
    places += [root / inside for root in above[:3]]  # a copied package often has another name
    return list(dict.fromkeys(places))


def first_file(places: list[Path]) -> Path | None:
    """Files that were written on Windows or macOS often have the case of a name wrong, so that is passed over."""
    return next(filter(is_file, filter(None, map(_in_any_case, places))), None)


def _in_any_case(path: Path) -> Path | None:
    """None if nothing has this name, or if several names differ from it only in case."""
    if os.path.exists(path):  # noqa: PTH110 (it may be too long for Path)
        return path
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if path.name and (folder := _in_any_case(path.parent)):
            names = [name for name in ("..", *os.listdir(folder)) if name.lower() == path.name.lower()]  # noqa: PTH208
            return folder / path.name if path.name in names else folder / names[0] if len(names) == 1 else None
    return None
