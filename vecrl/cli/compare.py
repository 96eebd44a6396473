"""The `compare` command."""

import argparse
from collections.abc import Sequence

import numpy as np

from vecrl.cli.columns import aligned
from vecrl.errors import VecrlError, printable, suggest
from vecrl.evaluation.comparison import OF_EPISODES, Run, grouped, read_runs
from vecrl.support.extras import import_extra

SUFFIXES = (".png", ".svg", ".pdf")
PREFIXES = ("", "metrics/", "train/", "rewards/", "terminations/")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output.suffix.lower() not in SUFFIXES:
        raise VecrlError(f"--output {arguments.output} must end in one of {', '.join(SUFFIXES)}.")
    runs = read_runs(arguments.runs)
    per_step = ["train/mean_reward"] * any("train/mean_reward" in run.columns for run in runs)
    names = list(dict.fromkeys([*OF_EPISODES, *per_step, *(_full_name(name, runs) for name in arguments.metric or ())]))
    groups = grouped(runs)
    rows = [["", "runs", "env_steps", "seconds", *(name.partition("/")[2] for name in names), "evaluation"]]
    for label, members in groups.items():
        totals = [[run.columns[f"train/{name}"][-1] for run in members] for name in ("env_steps", "seconds")]
        finals = [[run.final(name) for run in members] for name in names] + [[run.evaluated for run in members]]
        rows.append([label, str(len(members)), *map(_mean_and_deviation, totals + finals)])
    print(aligned(rows))
    print(
        "Each figure is the mean over a group's runs, +- their standard deviation, at the end of training.", flush=True
    )
    for label, members in groups.items():
        if len({repr(run.seed) for run in members}) < len(members):
            print(printable(f"Runs of {label} share a seed, so its spread is too small."))
    plots = import_extra("vecrl.view.comparison", "The plot", "matplotlib")
    try:
        arguments.output.parent.mkdir(parents=True, exist_ok=True)
        plots.comparison_figure(groups, names).savefig(arguments.output, dpi=110)
    except OSError as error:
        raise VecrlError(f"Cannot write {arguments.output}: {error.strerror}. Choose another --output.") from None
    print(f"Plot: {arguments.output}")
    return 0


def _full_name(name: str, runs: Sequence[Run]) -> str:
    known = list(dict.fromkeys(column for run in runs for column in run.columns))
    if found := [prefix + name for prefix in PREFIXES if prefix + name in known]:
        return found[0]
    raise VecrlError(f"No run has logged '{name}'. {suggest(name, (each.partition('/')[2] for each in known))}")


def _mean_and_deviation(values: Sequence[float]) -> str:
    def short(value: float, digits: int) -> str:
        return f"{value:,.0f}" if abs(value) >= 10**digits else f"{value:.{digits}g}"

    if not np.isfinite(values).all():  # the runs that have a figure are no fair sample
        return "-"
    deviation = f" +- {short(float(np.std(values, ddof=1)), 2)}" if len(set(values)) > 1 else ""
    return short(float(np.mean(values)), 4) + deviation
