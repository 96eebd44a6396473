"""The report's plots of a sweep: a column for each change, and a row for each figure."""

from collections.abc import Mapping
from typing import Any

from vecrl.evaluation.results import figures_of, headlines
from vecrl.view.plots import ACHIEVED, GAIN, error_bars, style
from vecrl.view.units import unit_of

TITLE = "Robustness, with 95% intervals. The range of training is shaded, and a star marks the evaluation itself"


def _figures(result: Mapping[str, Any]) -> list[str]:
    """A task with no rate of falls or of success shows how long its episodes last."""
    metrics = headlines(result["metrics"])
    length = ["mean_length"] * (not any(name.endswith("_rate") or name == "success" for name in metrics))
    return [*(f"metrics/{name}" for name in metrics), *length, "mean_return"]


def sheet_shape(result: Mapping[str, Any]) -> tuple[int, int]:
    """The plots of a single change go in one row."""
    figures, changes = len(_figures(result)), len(result["sweep_ranges"])
    return (figures, changes) if changes > 1 else (1, figures)


def draw_sheet(figure: Any, result: Mapping[str, Any]) -> None:
    ranges, rows = result["sweep_ranges"], _figures(result)
    grid = figure.subplots(*sheet_shape(result), sharey="row" if len(ranges) > 1 else False, squeeze=False)
    grid = grid.reshape(len(rows), len(ranges))
    figure.suptitle(TITLE, fontsize=13)
    for column, (change, marks) in enumerate(ranges.items()):
        points = {run["value"]: run for run in result["sweep"] if run["change"] == change}
        points = dict(sorted(({marks["nominal"]: result} | points).items()))
        for axes, name in zip(grid[:, column], rows, strict=True):
            means = [figures_of(run)[name] for run in points.values()]
            intervals = [figures_of(run["spread"])[name]["interval"] for run in points.values()]
            error_bars(axes, list(points), means, intervals, fmt="o-", color=ACHIEVED, markersize=4)
            axes.plot(marks["nominal"], figures_of(result)[name], "*", markersize=11, color=GAIN, zorder=3)
            axes.axvspan(*marks["trained"], color=GAIN, alpha=0.15)
            axes.set_label(f"{name} against {change}")
            short = name.removeprefix("metrics/")
            style(axes, short, change + f" ({unit_of(change)})" * bool(unit_of(change)), unit_of(short) or short)
            axes.tick_params(labelleft=True)
