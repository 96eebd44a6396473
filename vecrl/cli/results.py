"""An evaluation's result, as tables for a terminal."""

import math
from typing import Any

from vecrl.cli.columns import aligned


def as_text(result: dict[str, Any]) -> str:
    """A metric named a/b/c goes in the table a, at row b and column c."""
    plain = {name: value for name, value in result["metrics"].items() if name.count("/") != 2}
    totals = {name: result[name] for name in ("episodes", "mean_return", "mean_length")}
    tables = [[[name, f"{value:.6g}"] for name, value in (totals | plain).items()]]
    grids: dict[str, dict[str, dict[str, float]]] = {}
    for name, value in result["metrics"].items():
        if name not in plain:
            title, row, column = name.split("/")
            grids.setdefault(title, {}).setdefault(row, {})[column] = value
    for title, rows in grids.items():
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        cells = [[name, *(f"{row.get(column, math.nan):.2f}" for column in columns)] for name, row in rows.items()]
        tables.append([[title, *columns], *cells])
    tables.append([["reward", "share"], *([name, f"{share:+.1%}"] for name, share in result["reward_shares"].items())])
    if sweep := result.get("sweep"):
        shown = [name for name in plain if "/" not in name]
        runs = [("nominal", result), *((f"{run['change']} {run['value']:g}", run) for run in sweep)]
        cells = [
            [name, f"{run['mean_return']:.0f}", *(f"{run['metrics'][m]:.3f}" for m in shown)] for name, run in runs
        ]
        tables.append([["sweep", "mean_return", *shown], *cells])
    return "\n\n".join(map(aligned, tables))
