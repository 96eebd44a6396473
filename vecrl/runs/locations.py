"""Keeps absolute paths out of checkpoints. The run's folder lists them, so that meshes are found where it was made."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vecrl.config.convert import convert
from vecrl.errors import VecrlError
from vecrl.support.files import patiently, read_bytes
from vecrl.support.portable import portable

LOCATIONS_FILE = "locations.json"
WITH_PATHS = ("task_file", "settings", "curriculum", "files", "sources")  # the parts of a header
SCENE = "scene:"  # before the key of a file that was loaded as a whole scene


def without_paths(header: dict[str, Any], checkpoint: Path) -> dict[str, Any]:
    models = {key.removeprefix(SCENE) for key in header["files"]}
    listed = _read(checkpoint)
    hidden: dict[str, str] = {}

    def hide(text: str) -> str:
        # Other text may start with a slash too, such as a pattern.
        if not (Path(text).is_absolute() and (text in models or text in listed.values() or os.path.exists(text))):  # noqa: PTH110 (it may be too long for Path)
            return text
        hidden[portable(text)] = text
        return portable(text)

    header = header | {part: _replaced(header[part], hide) for part in WITH_PATHS}
    if hidden.keys() - listed.keys() and (file := _file_beside(checkpoint)):
        draft = file.with_suffix(".partial")
        draft.write_text(json.dumps(listed | hidden, indent=1), encoding="utf-8")
        patiently(lambda: draft.replace(file))
    return header


def with_paths(header: dict[str, Any], checkpoint: Path) -> dict[str, Any]:
    listed = _read(checkpoint)
    return header | {part: _replaced(header.get(part), lambda text: listed.get(text, text)) for part in WITH_PATHS}


def _file_beside(checkpoint: Path) -> Path | None:
    folder = checkpoint.absolute().parent
    return folder.parent / LOCATIONS_FILE if folder.name == "checkpoints" else None


def _read(checkpoint: Path) -> dict[str, str]:
    """The list is a convenience, so a damaged one must not cost a checkpoint."""
    file = _file_beside(checkpoint)
    try:
        return convert(dict[str, str], json.loads(read_bytes(file)), "") if file else {}
    except (ValueError, VecrlError):
        return {}


def _replaced(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_replaced(key, change): _replaced(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, change) for item in value]
    if isinstance(value, str):
        return SCENE * value.startswith(SCENE) + change(value.removeprefix(SCENE))
    return value
