"""The types of flags' values."""

import argparse
import math
import re
from collections.abc import Callable
from typing import Any

LARGEST_SIDE = 8192


def positive(kind: type) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            value = 0
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"must be a {'whole ' * (kind is int)}number above zero, not '{text}'")
        return value

    return parse


def up_to(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch("[0-9]{1,18}", text) or int(text) > most:
            raise argparse.ArgumentTypeError(f"must be a whole number from 0 to {most}, not '{text}'")
        return int(text)

    return parse


def picture_size(text: str) -> tuple[int, int]:
    found = re.fullmatch("([0-9]{1,9})[xX]([0-9]{1,9})", text)
    if not found or not all(16 <= int(side) <= LARGEST_SIDE for side in found.groups()):
        raise argparse.ArgumentTypeError(f"must be like 640x360, with sides of 16 to {LARGEST_SIDE}, not '{text}'")
    return int(found[1]), int(found[2])


def as_iteration(value: object) -> int | None:
    """-1 is the latest."""
    return int(str(value)) if re.fullmatch("-1|[0-9]{1,18}", str(value)) else None


def words_of(text: str) -> list[str]:
    """A list, as people type one: between commas or spaces, and perhaps in brackets and quotes."""
    return re.findall(r"[^\s,\[\]'\"]+", text)
