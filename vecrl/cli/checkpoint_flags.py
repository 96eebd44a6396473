"""Which saved checkpoint the flags mean."""

import argparse
from pathlib import Path

from vecrl.cli.values import as_iteration
from vecrl.errors import VecrlError
from vecrl.runs import folders
from vecrl.training.job import Destination


def runs_folder(arguments: argparse.Namespace, task_name: str) -> Path:
    return Destination(arguments.logdir, arguments.experiment).runs_of(task_name)


def asks_for_checkpoint(arguments: argparse.Namespace) -> bool:
    return any(value is not None for value in (arguments.checkpoint, arguments.resume, arguments.load_run))


def continued_checkpoint(arguments: argparse.Namespace, task_name: str | None) -> Path:
    """In training, --run_name picks the run of that name if there is one, and else names the continuation."""
    names = map(folders.name_of_run, folders.saved_runs(runs_folder(arguments, task_name or "")))
    path = chosen_checkpoint(arguments, task_name, None, arguments.run_name if arguments.run_name in names else None)
    if arguments.checkpoint is arguments.load_run is arguments.run_name is None:
        run = folders.run_folder_of(path)
        if (newest := max(other for other in run.parent.iterdir() if other.is_dir())) != run:
            print(f"Taking the run that saved last. The one that started last is {newest}.")
    return path


def chosen_checkpoint(
    arguments: argparse.Namespace, task_name: str | None, place: Path | None = None, run_name: str | None = None
) -> Path:
    """`place` is a run or a checkpoint that the command line has named already."""
    named, iteration = arguments.checkpoint, as_iteration(arguments.resume)
    if named and not named.exists() and as_iteration(named) is not None:
        if iteration not in (None, -1, as_iteration(named)):
            raise VecrlError(f"--resume {iteration} and --checkpoint {named} name two iterations. Keep one of them.")
        named, iteration = None, as_iteration(named)
    load_run = None if arguments.load_run == "-1" else arguments.load_run
    is_file_of_run = bool(named and load_run and not named.exists() and len(named.parts) == 1)
    if len(given := [str(each) for each in (place, None if is_file_of_run else named, load_run) if each]) > 1:
        raise VecrlError(f"Both {given[0]} and {given[1]} are given. Keep one of them.")

    if load_run and any(Path(load_run).glob("**/iteration_*.safetensors")):
        place = Path(load_run)
    elif not place and (not named or is_file_of_run):
        if not task_name and arguments.experiment is None:
            raise VecrlError("Say whose run to take: --task NAME, or the path of the run as --checkpoint.")
        runs = runs_folder(arguments, task_name or "")
        name = load_run or run_name
        place = folders.find_run(runs, name) if name else folders.latest_run(runs)
    found = folders.find_checkpoint(place / "checkpoints" / named if place and named else place or named)
    return found if iteration is None or iteration < 0 else folders.at_iteration(found.parent, iteration)
