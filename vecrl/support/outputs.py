"""Checks and writes the single files that commands are asked for, such as tables."""

import contextlib
import csv
import io
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vecrl.errors import VecrlError, printable
from vecrl.support.replacing import replacing

Rows = Sequence[Sequence[Any]]  # the first is the heading


def check_output(what: str, path: Path, suffixes: Sequence[str]) -> None:
    """Call before the work, so that none is lost to a slip."""
    if path.suffix.lower() not in suffixes or os.path.isdir(path):  # noqa: PTH112 (it may be too long for Path)
        raise VecrlError(f"{what} {path} must be a file whose name ends in {' or '.join(suffixes)}.")
    above = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise VecrlError(f"Cannot write {path}: {above} is not a folder that you may write to. Choose another place.")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise VecrlError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None


def write_output(path: Path, content: bytes) -> None:
    """The file appears whole or not at all."""
    with writing(path), replacing(path.parent, [path.name]) as draft:
        (draft / path.name).write_bytes(content)


def as_csv(rows: Rows) -> bytes:
    """With the byte order mark by which Excel knows UTF-8. A missing number is an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def as_markdown(rows: Rows) -> str:
    lines = [[markdown_text(str(cell)) for cell in row] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in (lines[0], ["---"] * len(lines[0]), *lines[1:]))


def markdown_text(text: str) -> str:
    """An underscore inside a word is not markup."""
    return re.sub(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(printable(text).split()))


def _csv_cell(cell: Any) -> Any:
    if isinstance(cell, str):  # a spreadsheet would take some text for a formula
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell
