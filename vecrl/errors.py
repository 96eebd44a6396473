"""The errors that vecrl raises, and the wording that they share."""

import contextlib
import difflib
import logging
from collections.abc import Iterable, Iterator


class VecrlError(Exception):
    """A mistake in a flag, a file, a setting or a task. The message says what to do."""

    exit_status = 2


class RunError(VecrlError):
    """A run that started well cannot go on."""

    exit_status = 1


class TooManyEnvsError(VecrlError):
    """They would not fit in memory."""


def printable(text: str) -> str:
    """Spells out control characters, so that a name from a user's file cannot drive the terminal."""
    return "".join(c if c in "\n\t" or c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def suggest(name: object, valid: Iterable[str]) -> str:
    """Returns the end of a message about an unknown name: the nearest valid name, then all of them."""
    names = list(valid)
    if not names:
        return "There are none to choose from."
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f"Did you mean '{by_lower_case[nearest[0]]}'? " if nearest else ""
    return f"{hint}Valid names: {', '.join(names)}."


def abridged(names: Iterable[str], shown: int = 3) -> str:
    """Lists names for a message that must stay one line."""
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:shown]) + (f" and {len(unique) - shown} more" if len(unique) > shown else "")


@contextlib.contextmanager
def quiet(level: int = logging.WARNING) -> Iterator[None]:
    """For a task that is built again, which would repeat what it said the first time."""
    logger = logging.getLogger("vecrl")
    usual = logger.level
    logger.setLevel(max(level + 1, logger.getEffectiveLevel()))
    try:
        yield
    finally:
        logger.setLevel(usual)
