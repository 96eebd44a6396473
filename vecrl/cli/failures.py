"""What a failed command prints, and its exit status."""

import sys
import sysconfig
import traceback
from pathlib import Path

from vecrl.errors import VecrlError

_PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARIES = [_PACKAGE, *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib"))]


def report_failure(error: Exception) -> int:
    """Of a mistake in a task, shows the task's own frames. Only a fault of vecrl's gets a whole traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame.filename)]
    if isinstance(error, VecrlError):  # raised in a built-in task, it is about a setting or a file, not about the code
        own = [frame for frame in own if Path(frame.filename).parent != _PACKAGE.parent / "tasks"]
    if not (own or isinstance(error, VecrlError | SyntaxError)):
        traceback.print_exception(error)
        return 1
    if own:
        print("In your task:\n" + "".join(traceback.format_list(own)), end="", file=sys.stderr)
    if isinstance(error, VecrlError):
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return error.exit_status
    print("".join(traceback.format_exception_only(error)), end="", file=sys.stderr)
    return VecrlError.exit_status


def _is_users(filename: str) -> bool:
    path = Path(filename).resolve()
    is_library = "site-packages" in path.parts or any(path.is_relative_to(folder) for folder in _LIBRARIES)
    return not filename.startswith("<") and not is_library
