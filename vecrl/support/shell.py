"""Commands that messages offer for pasting."""

import os
import re
import shlex
import sys


def as_command(*words: str | os.PathLike[str]) -> str:
    """Quotes each word as the shell needs it. It suits a part of a command too, such as a flag and its path."""
    if sys.platform == "win32":
        return " ".join(_for_windows(os.fspath(word)) for word in words)
    return shlex.join(os.fspath(word) for word in words)


def _for_windows(word: str) -> str:
    if re.fullmatch(r"[\w.:/\\=+-]+", word):
        return word
    # Both of its shells take double quotes, but PowerShell runs $(...) inside them.
    return "'" + word.replace("'", "''") + "'" if re.search('[$`"]', word) else f'"{word}"'
