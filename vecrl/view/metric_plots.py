"""The report's plots of a task's own metrics, of how its episodes ended, and of its curriculum."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from vecrl.support.rotations import Array
from vecrl.view.plots import ACHIEVED, COLOURS, GAIN, error_bars, over_steps, smoothed, style
from vecrl.view.units import unit_of

Log = Sequence[Mapping[str, Any]]
Panel = Callable[[Any], None]  # draws on axes

MOST_LINES = len(COLOURS)  # in one panel
OF_A_CURRICULUM = ("level", "curriculum", "difficulty", "stage", "randomize")  # words in the name of a metric


def metric_panels(log: Log, result: Mapping[str, Any]) -> list[Panel]:
    """Metrics named a/b and a/c share a panel. One named a/b/c is drawn against c, on the line for b."""
    metrics, trained = result.get("metrics", {}), log[-1].get("metrics", {}) if log else {}
    panels: list[Panel] = []
    for family, names in _families(name for name in {**metrics, **trained} if name.count("/") != 2):
        if any(name in trained for name in names):
            if not _is_of_curriculum(family):
                panels.append(functools.partial(_over_training, title=family, names=names, log=log, result=result))
        elif len(names) == 1 and "per_episode" in result:
            panels.append(functools.partial(_histogram, name=names[0], result=result))
        else:
            panels.append(functools.partial(_bars, title=family, names=names, result=result))
    grids = dict.fromkeys(name.partition("/")[0] for name in metrics if name.count("/") == 2)
    return panels + [functools.partial(_grid, title=title, result=result) for title in grids]


def curriculum_panels(log: Log) -> list[Panel]:
    """The metrics that are a curriculum's by their names, and the values and reward weights that it changed."""
    panels: list[Panel] = []
    for family, names in _families(log[-1].get("metrics", {}) if log else ()):
        if _is_of_curriculum(family):
            panels.append(functools.partial(_over_training, title=family, names=names, log=log, result={}))
    for section, suffix in (("curriculum", ""), ("reward_weights", " reward's weight")):
        known = dict.fromkeys(name for line in log for name in line.get(section, {}))
        changing = [name for name in known if section == "curriculum" or _varies(_curve(log, section, name))]
        for family, names in _families(changing):
            panels.append(functools.partial(_steps, title=family + suffix, section=section, names=names, log=log))
    return panels


def _families(names: Iterable[str]) -> list[tuple[str, list[str]]]:
    """A large family takes several panels."""
    families = defaultdict(list)
    for name in names:
        families[name.partition("/")[0]].append(name)
    return [
        (family, members[first : first + MOST_LINES])
        for family, members in families.items()
        for first in range(0, len(members), MOST_LINES)
    ]


def _is_of_curriculum(family: str) -> bool:
    return any(word in OF_A_CURRICULUM for word in family.split("_"))


def _curve(log: Log, section: str, name: str) -> Array:
    return np.array([line.get(section, {}).get(name) for line in log], float)


def _varies(values: Array) -> bool:
    return len(set(values[np.isfinite(values)])) > 1


def _member(name: str, names: Sequence[str]) -> str | None:
    return (name.partition("/")[2] or "all") if len(names) > 1 or "/" in name else None


def _over_training(axes: Any, title: str, names: Sequence[str], log: Log, result: Mapping[str, Any]) -> None:
    steps = np.array([line["env_steps"] for line in log])
    for name, colour in zip(names, COLOURS, strict=False):
        values = _curve(log, "metrics", name)
        known = np.isfinite(values)  # a metric of whole episodes lacks samples now and then
        curve = smoothed(values, len(log) // 100)[known]
        axes.plot(steps[known], curve, "." if len(curve) == 1 else "-", color=colour, label=_member(name, names))
        if np.isfinite(mean := result.get("metrics", {}).get(name, np.nan)):
            interval, look = result["spread"]["metrics"][name]["interval"], colour if len(names) > 1 else GAIN
            error_bars(axes, steps[-1:], [mean], [interval], fmt="*", markersize=11, color=look)
            title += f": {mean:.3g}" * (name == title)
    over_steps(axes, title, unit_of(names[0]) or "mean")


def _steps(axes: Any, title: str, section: str, names: Sequence[str], log: Log) -> None:
    for name, colour in zip(names, COLOURS, strict=False):
        curve = _curve(log, section, name)
        axes.step([line["env_steps"] for line in log], curve, color=colour, label=_member(name, names))
    over_steps(axes, title, "value")


def _histogram(axes: Any, name: str, result: Mapping[str, Any]) -> None:
    values = np.array(result["per_episode"][f"metrics/{name}"], float)
    if len(values := values[np.isfinite(values)]):
        margin = 1e-3 * np.abs(values).max() or 1.0  # equal values would leave the bins no width
        axes.hist(values, 25, (values.min() - margin, values.max() + margin), color=ACHIEVED)
        axes.axvline(result["metrics"][name], color=GAIN)
    style(axes, f"{name}: {result['metrics'][name]:.3g}", unit_of(name) or name, "episodes")


def _bars(axes: Any, title: str, names: Sequence[str], result: Mapping[str, Any]) -> None:
    means, spread = [result["metrics"][name] for name in names], result["spread"]["metrics"]
    axes.bar([_member(name, names) or name for name in names], np.nan_to_num(means), color=ACHIEVED)
    error_bars(axes, range(len(names)), means, [spread[name]["interval"] for name in names], fmt="none", color="black")
    axes.tick_params("x", labelrotation=30)
    style(axes, title, "in evaluation", unit_of(title) or "mean")


def _grid(axes: Any, title: str, result: Mapping[str, Any]) -> None:
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for name in result["metrics"]:
        if name.count("/") == 2 and name.startswith(f"{title}/"):
            rows[name.split("/")[1]][name.split("/")[2]] = name
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    for index, (label, row) in enumerate(rows.items()):
        means = [result["metrics"][name] for name in row.values()]
        intervals = [result["spread"]["metrics"][name]["interval"] for name in row.values()]
        look = {"fmt": ".-", "color": COLOURS[index % len(COLOURS)], "label": label, "elinewidth": 0.6, "capsize": 0}
        error_bars(axes, [columns.index(column) for column in row], means, intervals, True, **look)
    axes.set_xticks(range(len(columns)), columns)
    style(axes, f"{title} in evaluation", "last part of the metric's name", unit_of(title) or "mean")


def draw_endings(axes: Any, result: Mapping[str, Any]) -> None:
    shares, spread = result["terminations"], result["spread"]["terminations"]
    colours = ["grey" if name == "time_out" else ACHIEVED for name in shares]  # a cause may be a success
    axes.bar([f"{name}\n{share:.1%}" for name, share in shares.items()], list(shares.values()), color=colours)
    intervals = [spread[name]["interval"] for name in shares]
    error_bars(axes, range(len(shares)), list(shares.values()), intervals, fmt="none", color="black")
    axes.tick_params("x", labelsize=8, labelrotation=30 * (len(shares) > 4))
    style(axes, "How the episodes ended", "cause", "share of episodes")
