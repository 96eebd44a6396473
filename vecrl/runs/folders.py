"""Where runs and checkpoints live: LOGDIR/TASK/TIME[_NAME]/checkpoints/iteration_N.safetensors."""

import contextlib
import itertools
import math
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock
import yaml

from vecrl.config.convert import plain
from vecrl.env.loader import source_files
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, suggest
from vecrl.runs.logs import LOG_FILE
from vecrl.support.files import missing_file

EVIDENCE_FILE = "first_fault.safetensors"
ORIGIN_FILE = "origin.yaml"
TIME_FORMAT = "%Y-%m-%d_%H-%M-%S"
IN_A_RUN = "*/checkpoints/iteration_*.safetensors"  # from a task's folder


def checked_name(flag: str, name: str) -> str:
    """Windows drops a dot or a space at the end of a folder's name."""
    if (
        not isinstance(name, str)
        or not re.fullmatch(r"[\w.+=, -]{1,100}", name)
        or (flag != "--run_name" and name[-1] in ". ")
    ):
        raise VecrlError(f"{flag} {name!r} cannot be part of a folder's name. Use letters, digits, - and _.")
    return name


def create_run_folder(runs: Path, run_name: str | None) -> Path:
    ending = "" if run_name is None else f"_{checked_name('--run_name', run_name)}"
    name = time.strftime(TIME_FORMAT) + ending
    try:
        runs.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            folder = runs / (name if attempt == 1 else f"{name}_{attempt}")
            with contextlib.suppress(FileExistsError):
                folder.mkdir()  # atomic, so two runs that start together get different folders
                break
    except OSError as error:
        raise VecrlError(f"Cannot create a run in {runs.parent}: {error.strerror}. Choose another --logdir.") from None
    return folder


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """The system lets go of the lock when this process ends, however it ends."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise VecrlError(f"{folder} is still training. Stop that first, or branch off with --checkpoint.") from None
    except NotImplementedError:  # some network file systems have no locks
        pass
    try:
        yield
    finally:
        lock.release()


def record_task(folder: Path, task: VecTask, iteration: int) -> None:
    """A resumed run keeps its first record, and gets another in a folder of its own."""
    if (folder / "config.yaml").exists():
        folder = folder / f"resumed_at_{iteration:06d}"
    (folder / "source").mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(plain(task.settings), sort_keys=False), encoding="utf-8")
    for name, text in runtime_of(task).records.items():
        (folder / name).write_text(text, encoding="utf-8")
    names: set[str] = set()
    for source in reversed(source_files(type(task))):
        name = source.name
        while name in names:
            name = f"base_{name}"
        names.add(name)
        shutil.copyfile(source, folder / "source" / name)


def record_origin(folder: Path, sources: Mapping[str, Path], ranks: int) -> None:
    """What sets a new run apart, other than its settings."""
    origin = {name: str(path.resolve()) for name, path in sources.items()} | ({"ranks": ranks} if ranks > 1 else {})
    if origin:
        (folder / ORIGIN_FILE).write_text(yaml.safe_dump(origin), encoding="utf-8")


def remove_if_unused(folder: Path) -> None:
    if not any((folder / name).exists() for name in ("checkpoints", LOG_FILE, EVIDENCE_FILE)):
        shutil.rmtree(folder, ignore_errors=True)


def checkpoint_path(folder: Path, iteration: int) -> Path:
    return folder / "checkpoints" / f"iteration_{iteration:06d}.safetensors"


def prune_checkpoints(folder: Path, keep: int, returns: Mapping[int, float]) -> None:
    """Keeps the `keep` latest, and the one with the best mean return. `returns` is by iteration."""
    saved, unwanted = {}, []
    for path in (folder / "checkpoints").iterdir():
        if found := re.fullmatch(r"iteration_(\d+)\.safetensors", path.name):
            saved[int(found[1])] = path
        elif re.fullmatch(r"iteration_\d+\.partial", path.name):  # a run was killed while it wrote this
            unwanted.append(path)
    best = max(saved, key=lambda iteration: (returns.get(iteration, -math.inf), iteration))
    unwanted += [saved[iteration] for iteration in sorted(saved)[:-keep] if iteration != best]
    for path in unwanted:
        with contextlib.suppress(OSError):  # Windows keeps a file that is open; the next pruning tries again
            path.unlink()


def run_folder_of(checkpoint: Path) -> Path:
    """For a checkpoint that was copied out of its run, the folder that it lies in."""
    return checkpoint.parents[checkpoint.parent.name == "checkpoints"]


def name_of_run(folder: Path) -> str:
    """What --run_name gave it."""
    return re.sub(r"^[\d-]{10}_[\d-]{8}_?", "", folder.name)


def saved_runs(runs: Path) -> list[Path]:
    return sorted({run_folder_of(path) for path in runs.glob(IN_A_RUN)})


def find_run(runs: Path, name: str) -> Path:
    """The latest with that folder's name, or with that --run_name."""
    saved = saved_runs(runs)
    if found := [run for run in saved if name in (run.name, name_of_run(run))]:
        return found[-1]
    raise VecrlError(f"{runs} has no run '{name}' with a checkpoint. {suggest(name, (run.name for run in saved))}")


def latest_checkpoint(runs: Path, run_name: str | None) -> Path:
    """In training, a name picks the run of that name if there is one, and else names the continuation."""
    if run_name and run_name in map(name_of_run, saved_runs(runs)):
        return find_checkpoint(find_run(runs, run_name))
    return find_checkpoint(runs, IN_A_RUN)


def at_iteration(checkpoints: Path, iteration: int) -> Path:
    if not (path := checkpoints / checkpoint_path(Path(), iteration).name).is_file():
        saved = [
            path.stem.partition("_")[2].lstrip("0") for path in sorted(checkpoints.glob("iteration_*.safetensors"))
        ]
        raise VecrlError(f"{checkpoints} has no iteration {iteration}. It has: {', '.join(saved) or 'none'}.")
    return path


def find_checkpoint(place: Path, pattern: str = "**/*.safetensors") -> Path:
    """Returns `place` if it is a file. Below a folder, returns the last checkpoint of the run that saved last."""
    if place.is_file():
        return place
    if not place.is_dir() and place.suffix:
        raise missing_file(place)
    found = [path for path in place.glob(pattern) if path.name != EVIDENCE_FILE]
    if not found:
        raise VecrlError(f"There is no checkpoint in {place}. Train first, or check the path and --logdir.")
    newest = max(found, key=lambda path: (path.stat().st_mtime_ns, path))
    # Copying a run loses the order of its files' times, but not of their names.
    return max(newest.parent.glob("iteration_*.safetensors"), key=lambda path: (len(path.name), path), default=newest)
