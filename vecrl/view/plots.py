"""The look that the plots share."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.ticker import EngFormatter

COLOURS = ("#1c7ed6", "#f08c00", "#2f9e44", "#ae3ec9", "#e03131", "#0c8599", "#868e96", "#a0522d")
ACHIEVED, GAIN, LOSS = COLOURS[0], COLOURS[2], COLOURS[4]


def plain_text() -> AbstractContextManager[None]:
    """A dollar in a user's name is not mathematics."""
    return matplotlib.rc_context({"text.parse_math": False})


def style(axes: Any, title: str, x_label: str, y_label: str = "") -> None:
    axes.set_title(title, loc="left", fontsize=11)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    if labels := axes.get_legend_handles_labels()[1]:
        columns = 3 if max(map(len, labels)) < 18 else 2 if max(map(len, labels)) < 30 else 1
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=columns, frameon=False, fontsize=9)


def over_steps(axes: Any, title: str, y_label: str) -> None:
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    style(axes, title, "environment steps", y_label)


def smoothed(values: Any, reach: int) -> Any:
    """The mean of the finite values within `reach` places. Gaps stay gaps."""
    window, known = np.ones(2 * reach + 1), np.isfinite(values)
    sums, counts = (np.convolve(each, window, "same") for each in (np.where(known, values, 0), known))
    return np.where(known, sums / counts.clip(1), np.nan)


def error_bars(axes: Any, places: Any, means: Any, intervals: Any, is_upright: bool = True, **look: Any) -> None:
    """`intervals` has a (low, high) for each mean. One that is not known leaves its point bare."""
    means, (lows, highs) = np.array(means, float), np.array(intervals, float).T
    lengths, look = np.nan_to_num([means - lows, highs - means]).clip(0), {"capsize": 3} | look
    if is_upright:
        axes.errorbar(places, means, yerr=lengths, **look)
    else:
        axes.errorbar(means, places, xerr=lengths, **look)
