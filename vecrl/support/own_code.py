"""Tells a user's own code from that of libraries."""

import functools
import sys
import sysconfig
from pathlib import Path


@functools.lru_cache(maxsize=1024)
def is_library(module_name: str) -> bool:
    """Whether it is part of Python, of vecrl or of an installed package."""
    package = module_name.partition(".")[0]
    if package == "vecrl" or package in sys.stdlib_module_names:
        return True
    file = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    if {"site-packages", "dist-packages"} & set(file.parts) or file.is_relative_to(sysconfig.get_path("purelib")):
        return True
    return file.name == "__init__.py" and any(file.parents[1].glob(f"{package}*-*.dist-info"))  # pip install --target
