"""Stand-ins for absolute paths, which mean nothing on another machine and tell of this one."""

import hashlib
import os
import re
from pathlib import PurePath


def portable(path: str | os.PathLike[str]) -> str:
    """The file's name, in a folder that is named by a hash of the whole path."""
    whole = PurePath(path)
    return f"{hashlib.sha256(os.fsencode(whole.as_posix())).hexdigest()[:12]}/{whole.name}"


def is_stand_in(path: PurePath) -> bool:
    return bool(re.fullmatch("[0-9a-f]{12}", path.parent.as_posix()))
