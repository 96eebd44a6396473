"""Checks of the plain numbers and names that users pass to the API."""

import math
import numbers
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vecrl.errors import VecrlError, suggest


def number(what: str, value: Any, *, above: float | None = None, at_least: float | None = None) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise VecrlError(f"{what} must be a finite number, not {value!r}.")
    result = float(value)
    if above is not None and result <= above:
        raise VecrlError(f"{what} must be above {above:g}, not {result:g}.")
    if at_least is not None and result < at_least:
        raise VecrlError(f"{what} must be at least {at_least:g}, not {result:g}.")
    return result


def integer(what: str, value: Any, *, at_least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < at_least:
        raise VecrlError(f"{what} must be a whole number of at least {at_least}, not {value!r}.")
    return int(value)


def flag(what: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise VecrlError(f"{what} must be True or False, not {value!r}.")
    return value


def vector(what: str, value: Any, size: int, *, above: float | None = None) -> list[float]:
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, list | tuple) or len(items) != size:
        raise VecrlError(f"{what} must be {size} numbers, not {value!r}.")
    return [number(f"{what}[{index}]", item, above=above) for index, item in enumerate(items)]


def array(what: str, value: Any) -> NDArray[np.float64]:
    """Takes a tensor on any device too."""
    try:
        result = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (ValueError, TypeError):
        result = np.asarray(None)
    if result.dtype.kind not in "fiu" or not np.isfinite(result).all():
        raise VecrlError(f"{what} must be an array of finite numbers.")
    return result.astype(float)


def matching(what: str, pattern: Any, names: Sequence[str]) -> list[int]:
    """Returns the indices of the names that `pattern` matches whole. There is at least one."""
    if not isinstance(pattern, str):
        raise VecrlError(f"{what} must be a name or a regular expression, not {pattern!r}.")
    if pattern in names:  # a name from a user's file may hold brackets or dots
        return [names.index(pattern)]
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise VecrlError(
            f"{what}: {pattern!r} is not a regular expression ({error}). For any text, use '.*'."
        ) from None
    found = [index for index, name in enumerate(names) if expression.fullmatch(name)]
    if not found:
        raise VecrlError(f"{what}: {pattern!r} matches no whole name. {suggest(pattern, names)}")
    return found


def path(what: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise VecrlError(f"{what} must be a path, not {value!r}.")
    return Path(value).expanduser()
