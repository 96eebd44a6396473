"""Draws figures: a panel for each part and unit, with curves over the number of environments, or else bars."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import EngFormatter, NullFormatter

from vecrl.bench.figures import OURS, Figure

DRAWN_UNITS = ("physics steps/s", "steps/s", "rays/s", "kB per environment", "s")
COLUMNS = 3
OUR_COLOUR, PEER_COLOUR = "#1f77b4", "#a0a0a0"


def save_plot(parts: Mapping[str, Sequence[Figure]], title: str, path: Path) -> None:
    panels: dict[tuple[str, str], list[Figure]] = {}
    for part, figures in parts.items():
        for figure in (figure for figure in figures if figure.unit in DRAWN_UNITS):
            panels.setdefault((part, figure.unit), []).append(figure)
    columns, rows = min(len(panels), COLUMNS) or 1, -(-len(panels) // COLUMNS) or 1
    canvas = Canvas(figsize=(5.5 * columns, 3.4 * rows + 0.5), layout="constrained")
    canvas.suptitle(textwrap.fill(f"{title}. Medians, with the least and the most.", 60 * columns), fontsize=10)
    for index, ((part, unit), figures) in enumerate(panels.items(), start=1):
        axes = canvas.add_subplot(rows, columns, index)
        axes.set_title(f"{part}: {unit}", loc="left")
        axes.spines[["top", "right"]].set_visible(False)
        has_curves = len({figure.name for figure in figures}) < len(figures)
        (_curves if has_curves else _bars)(axes, figures)
    canvas.savefig(path, dpi=110)


def _spread(figures: Sequence[Figure]) -> list[list[float]]:
    return [[f.median - min(f.samples) for f in figures], [max(f.samples) - f.median for f in figures]]


def _curves(axes: Any, figures: Sequence[Figure]) -> None:
    for name in dict.fromkeys(figure.name for figure in figures):
        curve = [figure for figure in figures if figure.name == name]
        axes.errorbar([f.num_envs for f in curve], [f.median for f in curve], _spread(curve), marker="o", label=name)
    sizes = sorted({figure.num_envs or 0 for figure in figures})
    axes.set(xscale="log", xlabel="environments", xticks=sizes, xticklabels=[f"{size:,}" for size in sizes])
    axes.set_ylim(bottom=0)
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(frameon=False)


def _bars(axes: Any, figures: Sequence[Figure]) -> None:
    has_peers = any(figure.name.startswith(OURS) for figure in figures)
    colours = [PEER_COLOUR if has_peers and not figure.name.startswith(OURS) else OUR_COLOUR for figure in figures]
    names = [textwrap.fill(figure.name, 24) for figure in figures]
    bars = axes.barh(names, [figure.median for figure in figures], xerr=_spread(figures), color=colours)
    short = EngFormatter(sep="")
    axes.bar_label(
        bars, [short(float(f"{f.median:.3g}")) if f.median > 1 else f"{f.median:.2g}" for f in figures], padding=4
    )
    axes.margins(x=0.15)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(short)
