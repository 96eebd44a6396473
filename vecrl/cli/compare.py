"""The `compare` command."""

import argparse
import contextlib
import io
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vecrl.api.common_evaluation import score_runs
from vecrl.api.hosting import Wishes, hosted
from vecrl.api.overrides import joined
from vecrl.cli.columns import aligned
from vecrl.cli.standings import Table, spreadsheet_rows, tables
from vecrl.env.loader import load_task
from vecrl.errors import VecrlError, printable, suggest
from vecrl.evaluation.comparison import OF_EPISODES, Run, grouped, labelled, read_runs
from vecrl.evaluation.ranking import COMMON_RETURN, RETURN, Order, standings
from vecrl.evaluation.results import TOTALS, figures_of, headlines
from vecrl.runs.logs import as_json
from vecrl.support.extras import import_extra
from vecrl.support.outputs import as_csv, as_markdown, check_output, markdown_text, write_output

PLOTS, TABLES = (".png", ".svg", ".pdf"), (".csv", ".md", ".json")
PREFIXES = ("", "metrics/", "train/", "rewards/", "terminations/")


def run(arguments: argparse.Namespace) -> int:
    outputs = arguments.output or [Path("compare.png")]
    for path in outputs:
        check_output("--output", path, PLOTS + TABLES)
    if not arguments.runs:
        raise VecrlError("Say what to compare: run folders, or a folder with runs below it.")
    # With --json, standard output holds the result alone, even if a task prints.
    stdout = sys.stdout
    with contextlib.redirect_stdout(sys.stderr if arguments.json else stdout):
        groups = grouped(labelled(read_runs(arguments.runs), arguments.label or ()))
        logged, figures, entries, notes = _compare(arguments, groups)
        shown = tables(entries, figures)
        text = "\n\n".join([*(f"{aligned(rows)}\n{caption}" for rows, caption in shown), *map(printable, notes)])
        print(json.dumps(as_json(entries)) if arguments.json else text, file=stdout, flush=True)
        for note in notes if arguments.json else ():
            print(printable(note))
        for path in sorted(outputs, key=lambda path: path.suffix.lower() in PLOTS):  # a plot needs an extra
            if is_plot := (suffix := path.suffix.lower()) in PLOTS:
                plots, picture = import_extra("vecrl.view.comparison", "The plot", "matplotlib"), io.BytesIO()
                plots.comparison_figure(groups, logged, entries, figures).savefig(picture, format=suffix[1:], dpi=110)
            write_output(path, picture.getvalue() if is_plot else _table_file(suffix, entries, shown, notes))
            print(printable(f"{'Plot' if is_plot else 'Table'}: {path}"))
    return 0


def _compare(
    arguments: argparse.Namespace, groups: Mapping[str, Sequence[Run]]
) -> tuple[list[str], list[str], list[dict[str, Any]], list[str]]:
    """Returns the figures to show of training and of evaluation, the groups as plain data, and the notes."""
    runs = [run for members in groups.values() for run in members]
    in_logs = list(dict.fromkeys(column for run in runs for column in run.columns))
    stored = [name for run in runs for name in figures_of(run.evaluation or {})]
    # Before the evaluations, so that a slip costs no time. A metric may exist in evaluation alone.
    wanted = [_full_name(name, [*in_logs, *stored]) for name in arguments.metric or ()]
    of_episodes = [*TOTALS, *stored, *(name for name in in_logs if name.startswith(("metrics/", "terminations/")))]
    figure = _full_name(arguments.highest or arguments.lowest or RETURN, of_episodes)
    flags = {"--num_envs": ("play.num_envs", arguments.num_envs), "--seed": ("play.seed", arguments.seed)}
    overrides = joined(arguments.overrides, flags)

    def say(line: str) -> None:
        print(printable(line), file=sys.stderr, flush=True)

    with hosted(Wishes(arguments.sim_device, None, arguments.num_threads)) as hardware:
        scores, notes = score_runs(runs, list(map(load_task, arguments.task or ())), overrides, hardware, say)
        logged = [*OF_EPISODES, *(name for name in ("train/mean_reward", *wanted, figure) if name in in_logs)]
        logged = list(dict.fromkeys(logged))
        order = Order(figure, bool(arguments.lowest), arguments.allow or ())
        entries, more = standings(groups, scores, order, logged)
    evaluated = dict.fromkeys(name for entry in entries for name in figures_of(entry))
    usual = [f"metrics/{name}" for name in headlines(dict.fromkeys(n for entry in entries for n in entry["metrics"]))]
    figures = [COMMON_RETURN] * any(COMMON_RETURN in entry for entry in entries)
    figures += [name for name in dict.fromkeys([figure, *TOTALS, *(wanted or usual)]) if name in evaluated]
    return logged, figures, entries, more + notes


def _full_name(name: str, names: Iterable[str]) -> str:
    known = list(dict.fromkeys(names))
    if found := [prefix + name for prefix in PREFIXES if prefix + name in known]:
        return found[0]
    short = dict.fromkeys(each.partition("/")[2] or each for each in known)
    raise VecrlError(f"No run has a figure '{name}' for that. {suggest(name, short)}")


def _table_file(suffix: str, entries: list[dict[str, Any]], shown: Sequence[Table], notes: Sequence[str]) -> bytes:
    if suffix == ".csv":
        return as_csv(spreadsheet_rows(entries))
    if suffix == ".json":
        return f"{json.dumps(as_json(entries), indent=1)}\n".encode()
    parts = [f"{as_markdown(rows)}\n{caption}" for rows, caption in shown] + list(map(markdown_text, notes))
    return ("\n\n".join(parts) + "\n").encode()
