"""Imports what needs an optional package."""

import importlib
from typing import Any

from vecrl.errors import VecrlError


def import_extra(module: str, wanted_by: str, packages: str) -> Any:
    """`packages` is what to install, as pip takes it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise VecrlError(
            f"{wanted_by} needs a package that is missing ({error}). Run: pip install {packages}"
        ) from None
