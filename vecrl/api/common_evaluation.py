"""Evaluates the runs of a comparison, all under the same `play` settings."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vecrl.api.hosting import Hardware, Say
from vecrl.api.player import Player
from vecrl.api.trials import with_trials
from vecrl.config.convert import plain
from vecrl.config.settings import IDEAL_SENSOR
from vecrl.config.text import read_yaml
from vecrl.env.loader import yaml_files
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, abridged, quiet
from vecrl.evaluation.comparison import Run, dotted_items
from vecrl.evaluation.episodes import evaluate
from vecrl.evaluation.ranking import Score
from vecrl.evaluation.results import as_result
from vecrl.runs.checkpoint import hash_of, read_checkpoint
from vecrl.runs.code_digests import code_digests, version_of
from vecrl.runs.loader import SavedRun

# These say how a policy drives its robot, and so are part of what is compared, not of the test.
OF_THE_CONTROLLER = (
    "action_scale",
    "stiffness",
    "damping",
    "default_pose",
    "gait_period",
    "gait_slowdown",
    "held_joints",
)
OF_THE_FILES = ("robot", "preset", "robot_asset_root", "motion")  # the model that they lead to counts instead


def score_runs(
    runs: Sequence[Run], tasks: Sequence[type[VecTask]], overrides: dict[str, Any], hardware: Hardware, say: Say
) -> tuple[dict[Path, Score], list[str]]:
    """`tasks` are the user's own. Returns a score for each run's folder, and notes."""
    for task in tasks:
        if all(run.task != task.__name__ for run in runs):
            raise VecrlError(f"--task names {task.__name__}, but the runs are of {abridged(r.task for r in runs)}.")
    plays, scores, failures = _common_play(runs), {}, defaultdict(list)
    for number, run in enumerate(runs, start=1):
        # A stored evaluation was made without the overrides.
        scores[run.folder] = Score(None if overrides else run.evaluation)
        own = _own_task(run, tasks)
        if not run.checkpoint or (run.task_file is not None and not own):
            remedy = f"pass its task's file with --task, such as {run.task_file or 'mine.py'}"
            failures[remedy if run.checkpoint else "it has no checkpoint"].append(run)
            continue
        opening = functools.partial(_player, run.checkpoint, own, hardware, overrides, plays[run.task])
        (player := opening()).settings()  # a wrong override is an error
        say(f"Evaluating {number} of {len(runs)}: {run.folder}")
        try:
            scores[run.folder] = _score(run, player, opening)
        except VecrlError as error:  # the other runs can still be compared
            failures[str(error).rstrip(".")].append(run)
    if overrides and not any(score.conditions for score in scores.values()):
        raise VecrlError(f"No run can be evaluated with {abridged(overrides)}: {next(iter(failures))}.")
    notes = [
        f"The play settings of {task} differ, so all runs were evaluated with {abridged(shown)}."
        for task, play in plays.items()
        if (shown := [f"{key}={value}" for key, value in play.items() if key not in overrides])
    ]
    for reason, failed in failures.items():
        stored = " Its figures are those of its own final evaluation." * any(scores[r.folder].result for r in failed)
        notes.append(
            f"Not evaluated, and so not ranked: {abridged(run.folder.name for run in failed)}: {reason}.{stored}"
        )
    return scores, notes


def _own_task(run: Run, tasks: Sequence[type[VecTask]]) -> type[VecTask] | None:
    """Of two files with a class of one name, the one with which it was trained."""
    named = [task for task in tasks if task.__name__ == run.task]
    same = (task for task in named if version_of(code_digests(task)) == run.settings.get("code"))
    return next(same, named[0] if named else None)


def _common_play(runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """For each task, the `play` settings on which its runs disagree, as its first run has them."""
    sections: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for run in runs:
        sections[run.task] += [run.play] * bool(run.checkpoint)
    common: dict[str, dict[str, Any]] = {}
    for task, plays in sections.items():
        first = {key: value for play in reversed(plays) for key, value in play.items()}
        common[task] = {key: value for key, value in first.items() if any(each.get(key) != value for each in plays)}
    return common


def _player(
    checkpoint: Path, own: type[VecTask] | None, hardware: Hardware, overrides: dict[str, Any], play: dict[str, Any]
) -> Player:
    return Player(SavedRun(read_checkpoint(checkpoint), own), hardware, overrides, play)


def _score(run: Run, player: Player, opening: Callable[[], Player]) -> Score:
    with quiet():  # its remarks would be repeated for every seed
        task = player.make_task()
    player.tell_of_edits(task)
    conditions, weights = _conditions(run, task), task.reward_weights.copy()
    result = with_trials(player, task, "vecrl", as_result(evaluate(task, player.controller(task, "vecrl"))))

    def return_with(common: Mapping[str, float]) -> float:
        with quiet():
            again = (other := opening()).make_task()
            again.reward_weights.update(common)
            return evaluate(again, other.controller(again, "vecrl")).mean_return

    return Score(result, conditions, weights, _yaml_weights(type(task)), return_with)


def _yaml_weights(task_class: type[VecTask]) -> dict[str, float]:
    try:
        sections = [read_yaml(path).get("rewards") or {} for path in yaml_files(task_class)]
        return {str(name): float(text) for each in sections for name, text in each.items() if text is not None}
    except (VecrlError, ValueError, TypeError, AttributeError):  # a saved run does not need that file
        return {}


def _conditions(run: Run, task: VecTask) -> dict[str, Any]:
    """All that a policy is tested under, by dotted key. It includes what a curriculum left behind."""
    settings, runtime = plain(task.settings), runtime_of(task)
    sections = {
        "task_name": run.task,
        "code": run.settings.get("code"),
        "reward_terms": sorted(task.reward_weights),
        **{name: settings[name] for name in ("seed", "sim", "randomize")},
        "env": {name: settings["env"][name] for name in ("num_envs", "episode_length", "max_speed")},
        "task": {
            name: value for name, value in plain(task.cfg).items() if name not in OF_THE_CONTROLLER + OF_THE_FILES
        },
        "task.robot": sorted({hash_of(model) for model in runtime.assets.assets.values()}),
        "observations": {
            name: {key: term[key] for key in IDEAL_SENSOR if term.get(key) not in (None, 0, [0, 0])}
            for name, term in settings["observations"].items()
        },
        "curriculum": {
            name: value for name, value in runtime.carried.curriculum_numbers().items() if name[:5] != "task."
        },
    }
    return dict(dotted_items(sections))
