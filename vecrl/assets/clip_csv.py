"""Reads a clip that is a table: a row for each frame, with the root's position, its quaternion, and the joints."""

import csv
import io
import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vecrl.assets.clip import MOST_FRAMES, ROOT_COLUMNS, Clip, QuatOrder, as_table
from vecrl.errors import VecrlError
from vecrl.support.rotations import Array

TIME = r"t|secs?|seconds|times?(tamp)?([\W_].*)?"
COUNTER = r"|frames?(_?(id|idx|index|number))?|index|idx|step|unnamed: 0"
ROOT = r"((root|base|pelvis)[\W_]*)?"
ROOT_NAMES = (
    *(rf"{ROOT}((p|pos|position|t|trans|translate|translation)[\W_]*)?{axis}" for axis in "xyz"),
    *(rf"{ROOT}(q|quat|quaternion|rot|rotation|ori|orientation)[\W_]*{axis}" for axis in "xyzw"),
)
NO_DATA = r"#(?!(N/A|[A-Z/0]+[!?])([,;\t]| +[-\d]))|sep=.$"  # a spreadsheet's errors begin as a comment does
UNEVEN, ROUNDING = 0.25, 0.0055  # how far a time may be off: as a share of the interval, or in seconds


def read_csv(path: Path, content: bytes) -> Clip:
    try:
        rows = _rows(path, content.decode("utf-8-sig"))
    except (UnicodeDecodeError, csv.Error) as error:
        raise VecrlError(f"{path} is not a table in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from None
    names = rows.pop(0)[1] if rows and _is_header(rows[0][1]) else []
    width = len(names or (rows[0][1] if rows else ()))
    _check_widths(path, rows, width)
    notes = [column for column in range(ROOT_COLUMNS, len(names)) if _is_text(cells[column] for _, cells in rows)]
    table = np.array([_numbers(path, line, cells, notes) for line, cells in rows]).reshape(len(rows), width)
    times = [column for column in _matching(TIME, names) if column not in notes]
    fps = rate_of(path, table[:, times[0]]) if times and len(table) > 1 else None
    unused = times + notes + _matching(COUNTER, names)
    table, names = np.delete(table, unused, axis=1), np.delete(names, unused).tolist()
    if all(_as_number(name) is not None for name in names):  # pandas numbers its columns
        names = []
    root = [_matching(pattern, names) for pattern in ROOT_NAMES]
    if all(len(found) == 1 for found in root):
        order = [column for (column,) in root]
        order += [column for column in range(len(names)) if column not in order]
        table, names = table[:, order], [names[column] for column in order]
    if len(table) and table.shape[1] <= ROOT_COLUMNS:
        raise VecrlError(
            f"{path} has {table.shape[1]} numbers in a row. It needs 3 for the root's position, 4 for its quaternion, "
            "and then one for each joint."
        )
    return Clip(path.name, as_table(table), tuple(names[ROOT_COLUMNS:]), fps, _quat_order(names[3:ROOT_COLUMNS]))


def _rows(path: Path, text: str) -> list[tuple[int, list[str]]]:
    """Each with its line's number. A header may be written as a comment, as NumPy does."""
    lines = [
        (number, line.strip(" \n")) for number, line in enumerate(io.StringIO(text, None), 1) if line.strip(",; \t\n")
    ]
    data = [(number, line) for number, line in lines if not re.match(NO_DATA, line)]
    if len(data) > MOST_FRAMES + 1:
        raise VecrlError(f"{path} has over {MOST_FRAMES:,} frames, which is the limit. Use a part of it.")
    if not data:
        return []
    delimiter = next((each for each in ";\t," if each in data[-1][1]), " ")

    def cells_of(line: str) -> list[str]:
        cells = next(csv.reader([line.rstrip(delimiter)], delimiter=delimiter, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]

    rows = [(number, cells_of(line)) for number, line in data]
    comments = [(number, cells_of(line.lstrip("# "))) for number, line in lines if number < data[0][0]]
    headers = [row for row in comments if len(row[1]) == len(rows[0][1]) and _as_number(row[1][-1]) is None]
    return headers[-1:] * (not _is_header(rows[0][1])) + rows


def _as_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))  # a comma that is left in a cell is a decimal one
    except ValueError:
        return None


def _is_text(cells: Iterable[str]) -> bool:
    return all(_as_number(cell) is None for cell in cells)


def _is_header(cells: list[str]) -> bool:
    """Pandas counts its columns, and leaves the cell above its index empty."""
    counted = [_as_number(cell) for cell in cells[not cells[0] :]]
    return _is_text(cells) or counted == list(range(len(counted)))


def _matching(pattern: str, names: list[str]) -> list[int]:
    return [column for column, name in enumerate(names) if re.fullmatch(pattern, name, re.IGNORECASE)]


def _check_widths(path: Path, rows: list[tuple[int, list[str]]], width: int) -> None:
    for line, cells in rows:
        if len(cells) != width:
            hint = " If that is a title, begin it with #." * (width == 1)
            raise VecrlError(
                f"{path}, line {line}: there are {len(cells)} columns, and the first row has {width}.{hint}"
            )


def _numbers(path: Path, line: int, cells: list[str], notes: list[int]) -> list[float]:
    numbers = []
    for column, cell in enumerate(cells, 1):
        if (number := 0.0 if column - 1 in notes else _as_number(cell)) is None or not math.isfinite(number):
            raise VecrlError(f"{path}, line {line}, column {column}: {cell[:40]!r} is not a finite number.")
        numbers.append(number)
    return numbers


def rate_of(path: Path, times: Array) -> float:
    frames = np.arange(len(times))
    interval, first = np.polyfit(frames, times - times[0], 1)
    if interval <= 0 or np.abs(times - times[0] - first - interval * frames).max() > max(UNEVEN * interval, ROUNDING):
        raise VecrlError(f"The times in {path} do not rise in even steps. Resample the clip at one rate.")
    if interval > 1 - UNEVEN:
        raise VecrlError(f"The times in {path} are {interval:g} apart. Give them in seconds, or remove that column.")
    return float(f"{1 / interval:.4g}")


def _quat_order(names: list[str]) -> QuatOrder | None:
    """From names such as qw, or root_rot_x."""
    letters = "".join(name[-1:] for name in names).lower()
    return "wxyz" if letters == "wxyz" else "xyzw" if letters == "xyzw" else None
