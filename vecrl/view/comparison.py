"""The plot of `vecrl compare`."""

import itertools
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from vecrl.evaluation.comparison import Run, spread
from vecrl.evaluation.ranking import seed_values, value_of, weighted_differently
from vecrl.view.plots import COLOURS, error_bars, over_steps, plain_text, smoothed, style
from vecrl.view.units import unit_of

COLUMNS, LABEL_WIDTH = 3, 22
OF_THE_REWARD, OWN_SCALES = ("mean_return", "mean_reward"), ", each by its own weights"
STEPS, SECONDS = "train/env_steps", "train/seconds"


def comparison_figure(
    groups: Mapping[str, Sequence[Run]],
    names: Sequence[str],
    standings: Sequence[Mapping[str, Any]] = (),
    figures: Sequence[str] = (),
) -> Figure:
    """Each name against steps, and the first against time too. Then each of the `figures` of the evaluations."""
    figures = [name for name in figures if any(np.isfinite(seed_values(each, name)).any() for each in standings)]
    own_scales = weighted_differently([run for runs in groups.values() for run in runs])
    # A short training may end before its first whole episodes do.
    names = [name for name in names if any(len(spread(runs, name, STEPS)[0]) > 1 for runs in groups.values())] or names
    panels = [(names[0], STEPS), (names[0], SECONDS), *((name, STEPS) for name in names[1:])]
    rows = -(-(len(panels) + len(figures)) // COLUMNS)
    lines = itertools.cycle(itertools.product(("-", "--", ":"), COLOURS))
    looks: dict[str, dict[str, Any]] = {
        label: {"linestyle": dashes, "color": colour} for label, (dashes, colour) in zip(groups, lines, strict=False)
    }
    with plain_text():
        figure = Figure(figsize=(15, 3.8 * rows + 0.6 + 0.12 * len(groups)), layout="constrained")
        for index, (name, along) in enumerate(panels, start=1):
            axes, title = figure.add_subplot(rows, COLUMNS, index), name.partition("/")[2]
            for label, runs in groups.items():
                places, values = spread(runs, name, along)
                if len(places):
                    values = np.array([smoothed(curve, len(places) // 100) for curve in values])
                    axes.plot(places, values.mean(0), **looks[label])
                    axes.fill_between(
                        places, values.min(0), values.max(0), color=looks[label]["color"], alpha=0.18, lw=0
                    )
            unit = unit_of(title) or title
            title += " in training" + OWN_SCALES * (own_scales and title in OF_THE_REWARD)
            over_steps(axes, title, unit) if along == STEPS else style(axes, title, "seconds of training", unit)
        for index, name in enumerate(figures, start=len(panels) + 1):
            axes, title = figure.add_subplot(rows, COLUMNS, index), name.removeprefix("metrics/")
            _evaluations(axes, standings, name, {label: look["color"] for label, look in looks.items()})
            heading = f"{title} in evaluation" + OWN_SCALES * (own_scales and title in OF_THE_REWARD)
            style(axes, heading, unit_of(title) or title)
        labels = [f"{label} ({len(runs)} run{'s' * (len(runs) > 1)})" for label, runs in groups.items()]
        handles = [Line2D([], [], **look) for look in looks.values()]
        figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
        key = "Each line is the mean over seeds, and its band runs from the least to the most"
        figure.suptitle(key + ". A bar is a mean's 95% interval, and a dot is a seed" * bool(figures), fontsize=11)
    return figure


def _evaluations(axes: Any, standings: Sequence[Mapping[str, Any]], name: str, colours: Mapping[str, str]) -> None:
    for row, group in enumerate(standings):
        values, colour = np.array(seed_values(group, name)), colours[group["label"]]
        axes.plot(values, [row + 0.15] * len(values), ".", color=colour, alpha=0.6)
        if np.isfinite(values).all():
            interval = value_of(group["spread"], name)["interval"]
            error_bars(axes, [row], [values.mean()], [interval], is_upright=False, fmt="D", color=colour)
    labels = ["\n".join(textwrap.wrap(group["label"], LABEL_WIDTH, max_lines=3)) for group in standings]
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.locator_params("x", nbins=5)
