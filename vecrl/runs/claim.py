"""Keeps two trainings out of one folder.

A training locks a file there, and the system lets go of that however the process ends. Some file systems have no
locks, or lock only within a machine, so it also keeps writing to the file. One that stands still is a dead job's.
"""

import contextlib
import itertools
import os
import socket
import sys
import threading
import time
from pathlib import Path

import psutil

from vecrl.errors import VecrlError

if sys.platform != "win32":
    import fcntl

LOCK_FILE = ".lock"
BEAT_SECONDS = 1.0
MISSED_BEATS = 5  # after which a job counts as dead


class Claim:
    def __init__(self, folder: Path) -> None:
        self._path, self._closing = folder / LOCK_FILE, threading.Event()
        self._path.touch()
        self._file = self._path.open("r+b", buffering=0)
        try:
            self._holder = f"{socket.gethostname()} {'locks' if self._lock() else 'cannot lock'}: ".encode()
            seen = self._path.read_bytes()
            is_free = not seen or (seen.startswith(self._holder) and b" locks: " in seen) or self._stays(seen)
        except BlockingIOError:
            is_free = False
        if not is_free:
            self._file.close()
            raise VecrlError(f"{folder} is still training. Stop that first, or branch off with --checkpoint.")
        self._write(0)
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def present_folder(self) -> Path | None:
        """Where the folder is now, though it was moved. None if it was removed."""
        paths = [Path(file.path) for file in psutil.Process().open_files() if file.fd == self._file.fileno()]
        return next((path.parent for path in paths if path.name == LOCK_FILE), None)

    def close(self) -> None:
        self._closing.set()
        self._heart.join()
        with self._file, contextlib.suppress(OSError):
            self._file.truncate(0)
            if sys.platform != "win32":
                fcntl.flock(self._file, fcntl.LOCK_UN)  # a forked child would keep the lock

    def _lock(self) -> bool:
        """Raises BlockingIOError if another has the lock."""
        if sys.platform == "win32":
            return False
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError):
                raise
            return False
        return True

    def _stays(self, seen: bytes) -> bool:
        for _ in range(MISSED_BEATS):
            time.sleep(BEAT_SECONDS)
            if self._path.read_bytes() != seen:  # opened anew, or NFS would answer from its cache
                return False
        return True

    def _beat(self) -> None:
        for count in itertools.count(1):
            if self._closing.wait(BEAT_SECONDS):
                return
            self._write(count)

    def _write(self, count: int) -> None:
        with contextlib.suppress(OSError):  # the training's own writes will tell of a full disk
            self._file.seek(0)
            self._file.write(self._holder + str(count).encode())
            if count:
                os.fsync(self._file.fileno())


def check_idle(folder: Path) -> None:
    with contextlib.suppress(OSError):  # a run that is not ours to write is only read
        if (folder / LOCK_FILE).exists():
            Claim(folder).close()
