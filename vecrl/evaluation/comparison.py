"""Sorts runs into groups that differ only in their seeds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import yaml

from vecrl.config.convert import field_types, plain
from vecrl.config.settings import Settings
from vecrl.config.text import MAX_BYTES
from vecrl.errors import VecrlError, abridged
from vecrl.robots.config import RobotConfig
from vecrl.runs.folders import ORIGIN_FILE
from vecrl.runs.logs import LOG_FILE, flattened, read_evaluation, read_log
from vecrl.support.files import read_bytes
from vecrl.support.rotations import Array

FINAL_SHARE = 0.05  # of a run's iterations, over which its final figures are averaged
LIKE_LENGTH = 0.8  # a run that is shorter than this share of its group's longest was cut off, and stands apart
OF_EPISODES = ("train/mean_return", "train/mean_length")  # no line bridges a time in which these were unknown
FROM_THE_ROBOT = {f"task.{name}" for name in field_types(RobotConfig)} - {"task.robot"}
# These change no number in the log.
IGNORED = (
    "seed",
    "play.",
    "env.max_gpu_envs",
    "train.save_interval",
    "train.keep_checkpoints",
    "train.max_iterations",
    "train.cuda_graphs",
    "train.evaluation_envs",
)


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: dict[str, Any]  # by dotted key, with what it started from
    seed: Any
    columns: dict[str, Array]  # by the names that TensorBoard shows, with NaN for no value
    evaluated: float  # the mean return of the evaluation with which it ended, or NaN

    @property
    def steps(self) -> float:
        return float(self.columns["train/env_steps"][-1])

    def final(self, name: str) -> float:
        values = self.columns.get(name, np.zeros(0))
        last = values[-max(round(FINAL_SHARE * len(values)), 1) :]
        return float(np.nanmean(last)) if np.isfinite(last).any() else np.nan


def read_runs(places: Sequence[Path]) -> list[Run]:
    folders: dict[Path, None] = {}
    for place in places:
        if not (found := sorted(place.glob(f"**/{LOG_FILE}")) if place.is_dir() else []):
            raise VecrlError(f"There is no run in {place}. Give a run's folder, or a folder with runs below it.")
        folders |= dict.fromkeys(path.parent.resolve() for path in found)
    return [_read_run(folder) for folder in folders]


def grouped(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Each label is the runs' parent folder, and then the settings that set the group apart from its siblings."""
    alike: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        alike.setdefault((run.folder.parent.name, repr(sorted(run.settings.items()))), []).append(run)
    labelled = {}
    for (parent, _), members in alike.items():
        differences = _differences(members[0], [run for run in runs if run.folder.parent.name == parent])
        for group in (groups := _by_length(members)):
            length = f" to step {group[0].steps:,.0f}" * (len(groups) > 1)
            label = f"{parent} {differences}".strip() + length
            labelled[f"{label} ({group[0].folder.name})" if label in labelled else label] = group
    return labelled


def _by_length(runs: Sequence[Run]) -> list[list[Run]]:
    groups: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: -run.steps):
        if not groups or run.steps < LIKE_LENGTH * groups[-1][0].steps:
            groups.append([])
        groups[-1].append(run)
    return groups


def _differences(run: Run, siblings: Sequence[Run]) -> str:
    own, every_key = run.settings, dict.fromkeys(key for each in siblings for key in each.settings)
    keys = [key for key in every_key if any(each.settings.get(key) != own.get(key) for each in siblings)]
    if "task.robot" in keys:  # all that was found from the model differs with it
        keys = [key for key in keys if ".".join(key.split(".")[:2]) not in FROM_THE_ROBOT]
    return abridged(f"{key.removeprefix('train.')}={_short(key, own.get(key))}" for key in keys)


def spread(runs: Sequence[Run], name: str, along: str) -> tuple[Array, Array]:
    """Returns places along one column that all the runs reach, and (runs, places) of the other's values there."""
    curves = [(run.columns[along], run.columns.get(name, np.nan * run.columns[along])) for run in runs]
    known = [x[np.isfinite(y)] for x, y in curves]
    if not all(map(len, known)):
        return np.zeros(0), np.zeros((1, 0))
    first, last = max(x[0] for x in known), min(x[-1] for x in known)
    if name not in OF_EPISODES:  # a metric merely lacks samples now and then
        curves = [(x[np.isfinite(y)], y[np.isfinite(y)]) for x, y in curves]
    places = curves[0][0][(curves[0][0] >= first) & (curves[0][0] <= last)]
    return places, np.array([np.interp(places, *curve) for curve in curves])


def _read_run(folder: Path) -> Run:
    if not (lines := [flattened(line) for line in read_log(folder)]):
        raise VecrlError(f"{folder} has not finished an iteration. Leave it out.")
    try:
        latest = max(folder.glob("resumed_at_*/config.yaml"), default=folder / "config.yaml")
        settings = dict(_dotted(plain(Settings()))) | dict(_dotted(yaml.safe_load(read_bytes(latest, MAX_BYTES))))
        noted = folder / ORIGIN_FILE
        origin = dict(_dotted(yaml.safe_load(read_bytes(noted, MAX_BYTES)))) if noted.exists() else {}
        columns = {name: np.array([line.get(name) for line in lines], float) for name in lines[0] | lines[-1]}
        evaluated = float((read_evaluation(folder, lines[-1]["train/iteration"]) or {}).get("mean_return", np.nan))
    except (yaml.YAMLError, ValueError, TypeError, RecursionError):
        raise VecrlError(f"The config.yaml or the {LOG_FILE} of {folder} is damaged. Leave that run out.") from None
    telling = {key: value for key, value in settings.items() if not key.startswith(IGNORED)}
    return Run(folder, telling | origin, settings["seed"], columns, evaluated)


def _dotted(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        yield prefix[:-1], value
        return
    for key, item in value.items():
        yield from _dotted(item, f"{prefix}{key}.")


def _short(key: str, value: Any) -> str:
    if key in ("init_from", "teacher", "checkpoint") and value:
        path = PurePath(str(value))
        return path.parents[1].name if path.parent.name == "checkpoints" else path.name
    if key == "task.robot":
        return Path(value).name if value else "built-in"
    return "null" if value is None else str(value).replace(" ", "").replace("'", "")
