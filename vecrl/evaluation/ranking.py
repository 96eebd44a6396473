"""Ranks groups of runs by their evaluations, where those were made under the same conditions."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vecrl.errors import VecrlError, abridged, suggest
from vecrl.evaluation.comparison import FROM_THE_ROBOT, Run, differences
from vecrl.evaluation.intervals import interval_of_difference, spread_of_mean
from vecrl.evaluation.results import figures_of

RETURN, COMMON_RETURN = "mean_return", "common_return"
OF_THE_REWARD = ("task.reward_scales", "reward_terms")  # a return cannot be ranked across these, and nothing else minds


@dataclass(frozen=True)
class Score:
    """Of one run."""

    result: dict[str, Any] | None  # what `play --json` prints
    conditions: dict[str, Any] | None = None  # by dotted key; None unless it was evaluated for this comparison
    weights: dict[str, float] = field(default_factory=dict)
    task_weights: dict[str, float] = field(default_factory=dict)  # those of the task's YAML
    return_with: Callable[[Mapping[str, float]], float] | None = None  # evaluates again, with other weights


class Order(NamedTuple):
    figure: str  # as `figures_of` names it
    lowest_first: bool
    allowed: Collection[str]  # conditions that may differ


def standings(
    groups: Mapping[str, Sequence[Run]], scores: Mapping[Path, Score], order: Order, logged: Sequence[str]
) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns plain data for each group, the best first, and notes on it. `logged` names figures of training."""
    every_run = [run for runs in groups.values() for run in runs]
    entries = {label: _entry(label, runs, scores, every_run, logged) for label, runs in groups.items()}
    leagues, notes = _leagues(groups, scores, order)
    for number, labels in enumerate(leagues, start=1):
        figure, own = order.figure, [scores[run.folder] for label in labels for run in groups[label]]
        if figure == RETURN and (common := _common_weights(own)):
            figure, listed = COMMON_RETURN, abridged(f"rewards.{name}={weight:g}" for name, weight in common.items())
            notes.append(f"The ranks go by {COMMON_RETURN}, for which every policy was scored with {listed}.")
            for label in labels:
                _add_common_return(entries[label], [scores[run.folder] for run in groups[label]], common)
        _rank([entries[label] for label in labels], number, figure, order.lowest_first)
    if weighted_differently(every_run):
        notes.append(f"Reward weights differ, so {RETURN} and the returns of training are each on a run's own scale.")
    for label, runs in groups.items():
        if len({repr(run.seed) for run in runs}) < len(runs):
            notes.append(f"Runs of {label} share a seed, so its spread is too small.")
    return sorted(entries.values(), key=lambda each: (each["league"] or math.inf, each["rank"] or math.inf)), notes


def weighted_differently(runs: Sequence[Run]) -> bool:
    """Among the runs of one task."""
    siblings = ([other for other in runs if other.task == run.task] for run in runs)
    return any(
        key.startswith(("rewards.", *OF_THE_REWARD))
        for run, others in zip(runs, siblings, strict=True)
        for key in differences(run, others)
    )


def value_of(entry: Mapping[str, Any], figure: str) -> Any:
    """Takes a group, its `spread`, or a run's evaluation. None if that has no such figure."""
    return entry.get(figure) if figure == COMMON_RETURN else figures_of(entry).get(figure)


def seed_values(entry: Mapping[str, Any], figure: str) -> list[float]:
    values = (value_of(run if figure == COMMON_RETURN else run["evaluation"] or {}, figure) for run in entry["runs"])
    return [math.nan if value is None else float(value) for value in values]


def _entry(
    label: str, runs: Sequence[Run], scores: Mapping[Path, Score], every_run: Sequence[Run], logged: Sequence[str]
) -> dict[str, Any]:
    entry: dict[str, Any] = {"label": label, "task": runs[0].task, "rank": None, "league": None, "ranked_by": None}
    entry["settings"] = differences(runs[0], [other for other in every_run if other.task == runs[0].task])
    entry["seeds"] = [run.seed for run in runs]
    results = [scores[run.folder].result for run in runs]
    entry["runs"] = [
        {"path": str(run.folder), "seed": run.seed, "evaluation": result}
        for run, result in zip(runs, results, strict=True)
    ]
    spread: dict[str, Any] = {"metrics": {}, "terminations": {}}
    entry |= {RETURN: math.nan, "mean_length": math.nan, "metrics": {}, "terminations": {}, "spread": spread}
    for figure in dict.fromkeys(name for result in results for name in figures_of(result or {})):
        values, (kind, _, name) = seed_values(entry, figure), figure.partition("/")
        if kind == "terminations" and all(results):  # a cause that a run does not list, it did not meet
            values = np.nan_to_num(values).tolist()
        for place, value in ((entry, float(np.mean(values))), (spread, spread_of_mean(values))):
            (place[kind] if name else place)[name or kind] = value
    finals = {name: [run.columns[f"train/{name}"][-1] for run in runs] for name in ("env_steps", "seconds")}
    finals |= {name.removeprefix("train/"): [run.final(name) for run in runs] for name in logged}
    entry["training"] = {name: {"mean": float(np.mean(each)), **spread_of_mean(each)} for name, each in finals.items()}
    return entry


def _leagues(
    groups: Mapping[str, Sequence[Run]], scores: Mapping[Path, Score], order: Order
) -> tuple[list[list[str]], list[str]]:
    """Lists of two or more groups that can be ranked against each other, and a note if that is not all of them."""
    of_groups = {label: [scores[run.folder].conditions for run in runs] for label, runs in groups.items()}
    known = {label: list(filter(None, each)) for label, each in of_groups.items() if all(each)}
    everyones = [conditions for each in known.values() for conditions in each]
    keys = list(dict.fromkeys(key for conditions in everyones for key in conditions))
    for allowed in order.allowed:
        if keys and not any(_is_under(key, [allowed]) for key in keys):
            raise VecrlError(f"--allow {allowed} is no condition of these evaluations. {suggest(allowed, keys)}")
    waived = [*order.allowed, *(FROM_THE_ROBOT if "task.robot" in order.allowed else ())]
    keys = [
        key for key in keys if (order.figure == RETURN if _is_under(key, OF_THE_REWARD) else not _is_under(key, waived))
    ]
    telling = [key for key in keys if len({repr(each.get(key)) for each in everyones}) > 1]
    leagues: dict[Any, list[str]] = {}
    for label, each in known.items():
        kinds = {repr([conditions.get(key) for key in telling]) for conditions in each}
        leagues.setdefault(kinds.pop() if len(kinds) == 1 else (label,), []).append(label)
    notes = [_why_apart(telling)] if telling else []
    return [labels for labels in leagues.values() if len(labels) > 1], notes


def _why_apart(keys: list[str]) -> str:
    if "task_name" in keys:
        keys = ["task_name"]
    elif "task.robot" in keys:  # all that was found from the model differs with it
        keys = [key for key in keys if not _is_under(key, FROM_THE_ROBOT)]
    remedies = ["give such a setting one value for all, as KEY=VALUE"]
    remedies *= any(key.startswith(("task.", "sim.", "env.")) and key != "task.robot" for key in keys)
    if free := [key for key in keys if not _is_under(key, OF_THE_REWARD)]:
        remedies.append(f"pass --allow {free[0]} if that is no unfairness")
    if len(free) < len(keys):
        remedies.append("rank by a metric, with --highest or --lowest")
    apart = f"Runs that differ in {abridged(keys)} are not ranked against each other."
    return f"{apart} To rank them, {', or '.join(remedies)}."


def _is_under(key: str, names: Collection[str]) -> bool:
    return any(key == name or key.startswith((f"{name}.", f"{name}/")) for name in names)


def _common_weights(scores: Sequence[Score]) -> dict[str, float]:
    """For each term whose weight differs: that of the task's YAML, or else the first run's."""
    first = scores[0]
    differing = [name for name in first.weights if len({score.weights[name] for score in scores}) > 1]
    return {name: first.task_weights.get(name, first.weights[name]) for name in differing}


def _add_common_return(entry: dict[str, Any], scores: Sequence[Score], common: Mapping[str, float]) -> None:
    for run, score in zip(entry["runs"], scores, strict=True):
        assert score.result and score.return_with, "it has conditions"  # noqa: PT018
        run[COMMON_RETURN] = (
            score.result[RETURN] if common.items() <= score.weights.items() else score.return_with(common)
        )
    values = seed_values(entry, COMMON_RETURN)
    entry[COMMON_RETURN], entry["spread"][COMMON_RETURN] = float(np.mean(values)), spread_of_mean(values)


def _rank(entries: Sequence[dict[str, Any]], league: int, figure: str, lowest_first: bool) -> None:
    """Equal figures share a rank."""
    sign = 1 if lowest_first else -1
    costs = {entry["label"]: sign * float(np.mean(seed_values(entry, figure))) for entry in entries}
    ranked = sorted((each for each in entries if math.isfinite(costs[each["label"]])), key=lambda e: costs[e["label"]])
    for entry in ranked:
        rank = 1 + sum(cost < costs[entry["label"]] for cost in costs.values())
        entry |= {"rank": rank, "league": league, "ranked_by": figure}
        if entry is not ranked[0]:
            own, best = seed_values(entry, figure), seed_values(ranked[0], figure)
            difference = float(np.mean(own) - np.mean(best))
            entry["against_first"] = {"difference": difference, "interval": interval_of_difference(own, best)}
