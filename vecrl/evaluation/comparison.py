"""Sorts runs into groups that differ only in their seeds."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import yaml

from vecrl.config.convert import field_types, plain
from vecrl.config.settings import Settings
from vecrl.config.text import MAX_BYTES
from vecrl.errors import VecrlError, abridged, suggest
from vecrl.robots.config import RobotConfig
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.runs.code_digests import copied_digests, version_of
from vecrl.runs.folders import LABEL_FILE, ORIGIN_FILE, find_checkpoint, source_folder_of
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
    settings: dict[str, Any]  # by dotted key, with what it started from, and a hash of its task's `code`
    seed: Any
    columns: dict[str, Array]  # by the names that TensorBoard shows, with NaN for no value
    evaluation: dict[str, Any] | None  # the one with which it ended
    parent: str  # the name of the folder above
    label: str  # or empty
    task: str  # the class's name
    task_file: str | None = None  # None for a built-in task
    checkpoint: Path | None = None  # its last
    play: dict[str, Any] = field(default_factory=dict)  # that section of its settings, as overrides

    @property
    def title(self) -> str:
        return self.label or self.parent

    @property
    def steps(self) -> float:
        return float(self.columns["train/env_steps"][-1])

    def final(self, name: str) -> float:
        values = self.columns.get(name, np.zeros(0))
        last = values[-max(round(FINAL_SHARE * len(values)), 1) :]
        return float(np.nanmean(last)) if np.isfinite(last).any() else np.nan


def read_runs(places: Sequence[Path]) -> list[Run]:
    folders: dict[Path, Path] = {}
    for place in places:
        if not (found := sorted(place.glob(f"**/{LOG_FILE}")) if place.is_dir() else []):
            raise VecrlError(f"There is no run in {place}. Give a run's folder, or a folder with runs below it.")
        folders |= {path.parent.resolve(): path.parent for path in found}
    return [_read_run(folder) for folder in folders.values()]


def labelled(runs: Sequence[Run], labels: Iterable[Sequence[str]]) -> list[Run]:
    """Each label is a pair: a folder or a key=value that picks runs, and their name."""
    runs = list(runs)
    for which, text in labels:
        if not any(picked := [_is_picked(run, which) for run in runs]):
            choices = dict.fromkeys(f"{k}={_short(k, v)}" for run in runs for k, v in differences(run, runs).items())
            hint = suggest(which, choices) if choices else ""
            raise VecrlError(f"--label {which} is neither a folder of these runs nor one of their settings. {hint}")
        runs = [replace(run, label=text) if is_picked else run for run, is_picked in zip(runs, picked, strict=True)]
    return runs


def _is_picked(run: Run, which: str) -> bool:
    if os.path.isdir(which):  # noqa: PTH112 (it may be too long for Path)
        return run.folder.resolve().is_relative_to(Path(which).resolve())
    name, _, text = which.partition("=")
    for key in {name, f"train.{name}"} & run.settings.keys():
        with contextlib.suppress(ValueError, TypeError):
            return float(text) == float(run.settings[key])
        return text.replace(" ", "").lower() in (_short(key, run.settings[key]).lower(), str(run.settings[key]).lower())
    return which == run.label


def grouped(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """A group goes by its runs' label or parent folder, and by the settings that set it apart from its namesakes."""
    alike: dict[tuple[str, str, str], list[Run]] = {}
    for run in runs:
        alike.setdefault((run.title, run.task, repr(sorted(run.settings.items()))), []).append(run)
    named = {}
    for (title, *_), members in alike.items():
        own = differences(members[0], [run for run in runs if run.title == title])
        words = abridged(f"{key.removeprefix('train.')}={_short(key, value)}" for key, value in own.items())
        for group in (groups := _by_length(members)):
            length = f" to step {group[0].steps:,.0f}" * (len(groups) > 1)
            label = f"{title} {words}".strip() + length
            named[f"{label} ({group[0].folder.name})" if label in named else label] = group
    return named


def _by_length(runs: Sequence[Run]) -> list[list[Run]]:
    groups: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: -run.steps):
        if not groups or run.steps < LIKE_LENGTH * groups[-1][0].steps:
            groups.append([])
        groups[-1].append(run)
    return groups


def differences(run: Run, siblings: Sequence[Run]) -> dict[str, Any]:
    """Its own values of the settings that are not the same for all."""
    own, every_key = run.settings, dict.fromkeys(key for each in siblings for key in each.settings)
    keys = [key for key in every_key if any(each.settings.get(key) != own.get(key) for each in siblings)]
    if "task.robot" in keys:  # all that was found from the model differs with it
        keys = [key for key in keys if ".".join(key.split(".")[:2]) not in FROM_THE_ROBOT]
    if len({each.settings["code"] for each in siblings if "code" in each.settings}) < 2:  # some have no checkpoint
        keys = [key for key in keys if key != "code"]
    return {key: own.get(key) for key in keys}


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
        settings = dict(dotted_items(plain(Settings()))) | dict(dotted_items(_read_yaml(latest)))
        origin = dict(dotted_items(_read_yaml(folder / ORIGIN_FILE))) if (folder / ORIGIN_FILE).exists() else {}
        columns = {name: np.array([line.get(name) for line in lines], float) for name in lines[0] | lines[-1]}
        evaluation = read_evaluation(folder, lines[-1]["train/iteration"])
    except (yaml.YAMLError, ValueError, TypeError, RecursionError):
        raise VecrlError(f"The config.yaml or the {LOG_FILE} of {folder} is damaged. Leave that run out.") from None
    telling = {key: value for key, value in settings.items() if not key.startswith(IGNORED)} | origin
    parent = folder.resolve().parent.name
    run = Run(folder, telling, settings["seed"], columns, evaluation, parent, _read_label(folder / LABEL_FILE), parent)
    try:
        checkpoint = read_checkpoint(find_checkpoint(folder / "checkpoints"))
    except VecrlError:
        return run
    header = checkpoint.header
    digests = (
        header.sources.code if header.sources else copied_digests(source_folder_of(checkpoint.path, header.iteration))
    )
    play = header.settings.get("play", {})
    play = {f"play.{key}": value for key, value in play.items() if key != "task"} | {
        f"play.task.{key}": value for key, value in play.get("task", {}).items()
    }
    run = replace(run, settings=telling | {"code": version_of(digests)}, checkpoint=checkpoint.path, play=play)
    return replace(run, task=header.task, task_file=header.task_file)


def _read_yaml(path: Path) -> Any:
    return yaml.safe_load(read_bytes(path, MAX_BYTES))


def _read_label(path: Path) -> str:
    if not path.exists():
        return ""
    content = read_bytes(path, MAX_BYTES)
    try:
        return " ".join(content.decode(json.detect_encoding(content)).split())
    except UnicodeDecodeError:
        raise VecrlError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None


def dotted_items(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        yield prefix[:-1], value
        return
    for key, item in value.items():
        yield from dotted_items(item, f"{prefix}{key}.")


def _short(key: str, value: Any) -> str:
    if key in ("init_from", "teacher", "checkpoint") and value:
        path = PurePath(str(value))
        return path.parents[1].name if path.parent.name == "checkpoints" else path.name
    if key == "task.robot":
        return Path(value).name if value else "built-in"
    return "null" if value is None else str(value).replace(" ", "").replace("'", "")
