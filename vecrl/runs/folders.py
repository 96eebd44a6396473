"""Where runs and checkpoints live: LOGDIR/TASK/TIME[_NAME]/checkpoints/iteration_N.safetensors."""

import contextlib
import itertools
import logging
import math
import re
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

import yaml

from vecrl.config.convert import plain
from vecrl.env.loader import source_files
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, suggest
from vecrl.runs.checkpoint import DamagedCheckpointError, read_checkpoint
from vecrl.runs.claim import check_idle
from vecrl.runs.logs import LOG_FILE
from vecrl.support.files import missing_file

logger = logging.getLogger(__name__)

CONFIG_FILE = "config.yaml"
EVIDENCE_FILE = "first_fault.safetensors"
LABEL_FILE = "label.txt"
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


def record_task(folder: Path, task: VecTask, iteration: int) -> None:
    """A resumed run keeps its first record, and gets another in a folder of its own."""
    if (folder / CONFIG_FILE).exists():
        folder = folder / f"resumed_at_{iteration:06d}"
    (folder / "source").mkdir(parents=True, exist_ok=True)
    (folder / CONFIG_FILE).write_text(yaml.safe_dump(plain(task.settings), sort_keys=False), encoding="utf-8")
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


def source_folder_of(checkpoint: Path, iteration: int) -> Path:
    """The copy of the task's files with which that iteration was trained."""
    run = run_folder_of(checkpoint)
    earlier = [path for path in run.glob("resumed_at_*") if path.name < f"resumed_at_{iteration:06d}"]
    return max(earlier, default=run) / "source"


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
    is_named = run_name and run_name in map(name_of_run, saved_runs(runs))
    return find_checkpoint(find_run(runs, run_name) if run_name and is_named else latest_run(runs))


def latest_run(runs: Path) -> Path:
    """The one that saved last."""
    return run_folder_of(_saved_last(runs, IN_A_RUN))


def check_none_is_starting(runs: Path, run_name: str | None) -> None:
    """The run that a resume means may be training, with no checkpoint yet."""
    saved = saved_runs(runs)
    takes_any = all(name_of_run(run) != run_name for run in saved)
    for run in runs.glob("*"):
        if run not in saved and (takes_any or name_of_run(run) == run_name):
            check_idle(run)


def checkpoints_in(folder: Path) -> list[Path]:
    """Oldest first. Copying a run loses the order of its files' times, but not of their names."""
    return sorted(folder.glob("iteration_*.safetensors"), key=_order)


def later_checkpoints(path: Path) -> list[Path]:
    return [each for each in checkpoints_in(path.parent) if _order(each) > _order(path)]


def _order(path: Path) -> tuple[int, str]:
    return len(path.name), path.name


def is_damaged(path: Path) -> bool:
    try:
        read_checkpoint(path)
    except DamagedCheckpointError:
        return True
    return False


def at_iteration(checkpoints: Path, iteration: int) -> Path:
    if not (path := checkpoints / checkpoint_path(Path(), iteration).name).is_file():
        saved = [path.stem.partition("_")[2].lstrip("0") for path in checkpoints_in(checkpoints)]
        raise VecrlError(f"{checkpoints} has no iteration {iteration}. It has: {', '.join(saved) or 'none'}.")
    return path


def find_checkpoint(place: Path) -> Path:
    """Returns `place` if it is a file. Below a folder, returns the last whole checkpoint of the run that saved last."""
    if place.is_file():
        return place
    newest = _saved_last(place, "**/*.safetensors")
    in_order = checkpoints_in(newest.parent) or [newest]
    last = in_order[-1]
    whole = next((path for path in reversed(in_order) if not is_damaged(path)), last) if in_order[1:] else last
    if whole != last:
        logger.warning("%s is cut off or damaged. Taking the newest whole checkpoint, %s.", last, whole.name)
    return whole


def _saved_last(place: Path, pattern: str) -> Path:
    if not place.is_dir() and place.suffix:
        raise missing_file(place)
    times = {}
    for path in place.glob(pattern):
        with contextlib.suppress(FileNotFoundError):  # a training may prune it meanwhile
            times[path] = path.stat().st_mtime_ns
    found = [path for path in times if path.name != EVIDENCE_FILE]
    if not found:
        raise VecrlError(f"There is no checkpoint in {place}. Train first, or check the path and --logdir.")
    return max(found, key=lambda path: (times[path], path))
