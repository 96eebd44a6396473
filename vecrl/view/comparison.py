"""The plot of `vecrl compare`."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from vecrl.evaluation.comparison import Run, spread
from vecrl.view.plots import COLOURS, over_steps, plain_text, smoothed, style
from vecrl.view.units import unit_of

COLUMNS = 3
STEPS, SECONDS = "train/env_steps", "train/seconds"


def comparison_figure(groups: Mapping[str, Sequence[Run]], names: Sequence[str]) -> Figure:
    """Each name against steps, and the first against time too."""
    panels = [(names[0], STEPS), (names[0], SECONDS), *((name, STEPS) for name in names[1:])]
    rows = -(-len(panels) // COLUMNS)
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
            over_steps(axes, title, unit) if along == STEPS else style(axes, title, "seconds of training", unit)
        labels = [f"{label} ({len(runs)} run{'s' * (len(runs) > 1)})" for label, runs in groups.items()]
        handles = [Line2D([], [], **look) for look in looks.values()]
        figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
        figure.suptitle("Each line is the mean over seeds, and its band runs from the least to the most", fontsize=11)
    return figure
