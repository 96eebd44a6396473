"""Training progress: a live panel on a terminal, and a plain line per iteration anywhere else."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from vecrl.errors import printable

BAR_WIDTH = 64
OF_ONE_LEARNER = ("surrogate_loss", "imitation_loss", "mean_value", "temperature")

Show = Callable[[Mapping[str, Any], float, float], None]  # a line of the log, the share done, the seconds left


@contextmanager
def progress_display(max_iterations: int) -> Iterator[Show]:
    def print_line(record: Mapping[str, Any], _: float, seconds_left: float) -> None:
        figures = " | ".join(f"{name} {text}" for name, text in _figures(record, seconds_left).items())
        print(f"iteration {record['iteration']}/{max_iterations} | {figures}", flush=True)

    def draw_panel(record: Mapping[str, Any], done: float, seconds_left: float) -> None:
        columns = Table.grid(padding=(0, 4))
        terms = {f"reward: {name}": _number(value) for name, value in record["rewards"].items()}
        metrics = {name: _number(value) for name, value in record["metrics"].items()}
        columns.add_row(_table(_figures(record, seconds_left)), _table(metrics | terms))
        title = f"iteration {record['iteration']}/{max_iterations}"
        rows = Table.grid()
        rows.add_row(ProgressBar(total=1, completed=done, width=BAR_WIDTH))
        rows.add_row(columns)
        live.update(Panel(rows, title=title, expand=False))

    if not sys.stdout.isatty():
        yield print_line
        return
    with Live(refresh_per_second=4) as live:
        yield draw_panel


def _figures(record: Mapping[str, Any], seconds_left: float) -> dict[str, str]:
    return {
        "steps/s": f"{record['steps_per_second']:,.0f}",
        "collection": f"{record['collection_seconds']:.3f} s",
        "learning": f"{record['learning_seconds']:.3f} s",
        "value loss": _number(record["value_loss"]),
        **{name.replace("_", " "): _number(record[name]) for name in OF_ONE_LEARNER if name in record},
        "action noise": _number(record["action_noise"]),
        "reward per step": _number(record["mean_reward"]),
        "mean return": _number(record["mean_return"], 2),
        "episode length": _number(record["mean_length"], 1),
        **({"faults": str(record["faults"])} if record["faults"] else {}),
        "total steps": f"{record['env_steps']:,}",
        "time left": str(timedelta(seconds=round(seconds_left))),
    }


def _number(value: float, decimals: int = 4) -> str:
    return "-" if math.isnan(value) else f"{value:.{decimals}f}"


def _table(rows: Mapping[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim")
    table.add_column(justify="right", min_width=10)
    for name, text in rows.items():
        table.add_row(Text(printable(name)), text)  # a term's name is not markup
    return table
