"""Replaces several files of a folder together."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from vecrl.support.files import patiently

NAMES = ".names"


@contextlib.contextmanager
def replacing(folder: Path, names: Sequence[str], keep_in: Path | None = None) -> Iterator[Path]:
    """Yields a folder to write them to. Afterwards `folder` has all the new files or, after an error, all the old.

    The last of `names` leaves first and arrives last, so it never lies beside a mixture. The old go to `keep_in`.
    """
    undo_interrupted(folder, names)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".draft", dir=folder) as name:
            draft, old = Path(name), Path(name) / "old"
            yield draft
            for name in names:
                with (draft / name).open("rb+") as file:
                    os.fsync(file.fileno())  # some file systems say only now that they are full
            (draft / NAMES).write_text("\n".join(names), encoding="utf-8")
            old.mkdir()  # from now on, a file that the draft lacks has been moved
            moves = [(folder / name, old / name) for name in reversed(names) if os.path.lexists(folder / name)]
            moves += [(draft / name, folder / name) for name in names]
            if keep_in:
                moves.append((old, keep_in))
            with contextlib.ExitStack() as undo:
                for source, destination in moves:
                    destination.parent.mkdir(exist_ok=True)
                    patiently(partial(source.rename, destination))
                    undo.callback(destination.rename, source)
                undo.pop_all()
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def undo_interrupted(folder: Path, names: Sequence[str]) -> None:
    """Puts the old files back, if a process was killed between the moves of `replacing`."""
    for old in folder.glob(".draft*/old"):
        draft = old.parent
        with contextlib.suppress(FileNotFoundError):  # that process may have written other files than this one will
            names = (draft / NAMES).read_text(encoding="utf-8").splitlines()
        if (draft / names[-1]).exists() and not os.path.lexists(folder / names[-1]):
            moves = [(folder / name, draft / name) for name in names if not (draft / name).exists()]
            for source, destination in moves + [(old / name, folder / name) for name in names]:
                if os.path.lexists(source):
                    source.rename(destination)
            shutil.rmtree(draft)
