"""Keeps damaged files of Warp's kernel cache from being run, since Warp loads whatever it finds there.

A compiled file counts only beside its seal, an empty file whose name holds its checksum.
"""

import contextlib
import logging
import os
import shutil
import tempfile
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

import warp as wp

from vecrl.errors import RunError

logger = logging.getLogger(__name__)

LOADED = (".o", ".cubin", ".ptx", ".meta")  # the suffixes of what Warp reads back
REMEDY = "Make room there, or set WARP_CACHE_PATH to a folder that can be written."

_one_at_a_time = threading.Lock()  # the cache's place is a global of Warp's


@contextlib.contextmanager
def checked(module_identifier: str) -> Iterator[None]:
    """Around a module's first use. What is not known to be whole is built aside, since another process may read it."""
    with _one_at_a_time:
        cache = wp.config.kernel_cache_dir
        folder = Path(str(cache), module_identifier)
        try:
            if (files := _loaded_files(folder)) and all(map(_is_sealed, files)):
                yield
                for file in set(_loaded_files(folder)) - set(files):  # for another kind of device
                    _seal_of(file).touch()
                return
            with tempfile.TemporaryDirectory() as aside:
                wp.config.kernel_cache_dir = aside
                try:
                    yield
                finally:
                    wp.config.kernel_cache_dir = cache
                _keep(Path(aside, module_identifier), folder)
        except OSError as error:
            raise unusable(error, folder) from None


def unusable(error: OSError, folder: object) -> RunError:
    return RunError(f"Cannot use the kernel cache: {error.filename or folder}: {error.strerror}. {REMEDY}")


def _keep(built: Path, folder: Path) -> None:
    draft = folder / f"{built.parent.name}.partial"
    try:
        for file in built.glob("*"):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, draft)
            (folder / _seal_of(file).name).touch()
            draft.replace(folder / file.name)
        for file in _loaded_files(folder):
            if not _is_sealed(file):
                file.unlink()
    except OSError as error:
        logger.warning("Cannot keep a kernel in %s (%s), so each run compiles it. %s", folder, error.strerror, REMEDY)
        with contextlib.suppress(OSError):
            draft.unlink()


def _loaded_files(folder: Path) -> list[Path]:
    return [file for file in folder.glob("*") if file.suffix in LOADED] if os.access(folder, os.R_OK) else []


def _is_sealed(file: Path) -> bool:
    return os.access(file, os.R_OK) and _seal_of(file).exists()


def _seal_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.{zlib.crc32(file.read_bytes()):08x}.seal")
