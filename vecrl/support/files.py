"""Reads the files that users name, says what is wrong with a path, and waits for a file that is held."""

import contextlib
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from vecrl.errors import VecrlError, suggest
from vecrl.support.portable import is_stand_in

MEBIBYTE = 2**20
MAX_FILE_BYTES = 512 * MEBIBYTE
PAUSES = tuple(0.01 * 2**n for n in range(10))  # s; ten seconds in all

Result = TypeVar("Result")


def read_bytes(path: Path, most: int = MAX_FILE_BYTES) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device might never end
            raise VecrlError(f"Cannot read {path}: it is not a plain file. Give the path of a readable file.")
        if status.st_size > most:
            size = f"{status.st_size / MEBIBYTE:,.1f} MiB, and the limit for such a file is {most // MEBIBYTE} MiB"
            raise VecrlError(f"{path} has {size}. Check that it is the right one, or make it smaller.")
        return path.read_bytes()
    except ValueError:
        raise VecrlError(f"{str(path)!r} cannot be the path of a file. Check how it is written.") from None
    except FileNotFoundError:
        raise missing_file(path) from None
    except OSError as error:
        raise VecrlError(f"Cannot read {path}: {error.strerror}. Give the path of a readable file.") from None


def patiently(action: Callable[[], Result]) -> Result:
    """Windows refuses to replace or open a file that a virus scanner or a sync client holds, as they do new ones."""
    for pause in PAUSES:
        with contextlib.suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


def is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, it takes any name, even one that is too long to look up."""
    return os.path.isfile(path)  # noqa: PTH113


def missing_file(path: Path) -> VecrlError:
    if is_stand_in(path):
        return VecrlError(
            f"This run needs the file {path.name}, and only locations.json in the run's folder says where that was. "
            "Open the checkpoint in its run, or give the setting that names the file again, as task.KEY=PATH."
        )
    neighbours = sorted(other.name for other in path.parent.glob("*") if path.suffix and other.suffix == path.suffix)
    hint = suggest(path.name, neighbours) if neighbours else f"Check the path; the working directory is {Path.cwd()}."
    return VecrlError(f"There is no file {path}. {hint}")
