"""Tells a user's code from ours in a traceback, and explains failures of memory and disks."""

import errno
import re
import sysconfig
import traceback
from pathlib import Path

from vecrl.errors import RunError, VecrlError

_LIBRARIES = [
    Path(__file__).resolve().parents[1],
    *(Path(sysconfig.get_path(n)).resolve() for n in ("stdlib", "purelib")),
]
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|size calculation overflowed")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]


def failure_of_the_machine(error: BaseException) -> VecrlError | None:
    if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))):
        detail = str(error).partition("\n")[0][:300] or "no detail"
        return RunError(f"Memory ran out ({detail}). Lower --num_envs, or the size of a history or a network.")
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return RunError(f"Cannot write {error.filename or 'a file'}: {error.strerror}. Make room, and try again.")
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS, errno.EIO) and not users_frames(error):
        return RunError(f"Cannot use {error.filename}: {error.strerror}.")
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return VecrlError(f"The name {str(error.filename)[:60]}... is too long for a file. Check that argument.")
    return None


def _is_users(filename: str) -> bool:
    path = Path(filename).resolve()
    is_library = "site-packages" in path.parts or any(path.is_relative_to(folder) for folder in _LIBRARIES)
    return not filename.startswith("<") and not is_library
