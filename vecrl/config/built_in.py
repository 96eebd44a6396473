"""Where the built-in tasks and their settings are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# An installed wheel has tasks/ and cfg/ inside the package, and a checkout has them beside it.
_HOME = _PACKAGE if (_PACKAGE / "tasks").is_dir() else _PACKAGE.parent
BUILT_IN_FOLDER = _HOME / "tasks"
CFG_FOLDER = _HOME / "cfg"


def built_in_tasks() -> dict[str, Path]:
    return {path.stem.title().replace("_", ""): path for path in sorted(BUILT_IN_FOLDER.glob("[!_]*.py"))}
