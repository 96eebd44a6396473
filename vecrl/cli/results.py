"""An evaluation's result, as tables for a terminal."""

import math
from collections.abc import Mapping
from typing import Any

from vecrl.cli.columns import aligned
from vecrl.evaluation.results import TOTALS, headlines


def as_text(result: dict[str, Any]) -> str:
    """A metric named a/b/c goes in the table a, at row b and column c."""
    spread = result["spread"]
    plain = {name: value for name, value in result["metrics"].items() if name.count("/") != 2}
    figures = [(name, result[name], spread[name]) for name in TOTALS]
    figures += [(name, value, spread["metrics"][name]) for name, value in plain.items()]
    tables = [[["episodes", str(result["episodes"]), "95% interval", "std", "min", "max"]]]
    for name, value, own in figures:
        others = (_number(own[key], ".4g") for key in ("std", "min", "max"))
        tables[0].append([name, f"{value:.6g}", _interval(own, ".5g"), *others])
    grids: dict[str, dict[str, dict[str, float]]] = {}
    for name, value in result["metrics"].items():
        if name not in plain:
            title, row, column = name.split("/")
            grids.setdefault(title, {}).setdefault(row, {})[column] = value
    for title, rows in grids.items():
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        cells = [[name, *(f"{row.get(column, math.nan):.2f}" for column in columns)] for name, row in rows.items()]
        tables.append([[title, *columns], *cells])
    for title, kind, form in (("ended by", "terminations", ".1%"), ("reward", "reward_shares", "+.1%")):
        cells = [[name, f"{share:{form}}", _interval(spread[kind][name], form)] for name, share in result[kind].items()]
        tables.append([[title, "share", "95% interval"], *cells])
    if result.get("sweep"):
        tables.append(_sweep(result))
    return "\n\n".join(map(aligned, tables))


def _sweep(result: Mapping[str, Any]) -> list[list[str]]:
    shown = headlines(result["metrics"])

    def figures(run: Mapping[str, Any]) -> list[str]:
        pairs = [(run["mean_return"], run["spread"]["mean_return"], ".1f")]
        pairs += [(run["metrics"][name], run["spread"]["metrics"][name], ".3f") for name in shown]
        return [f"{_number(value, form)} ({_interval(own, form)})" for value, own, form in pairs]

    rows = [["sweep", "in training", "mean_return (95% interval)", *shown], ["nominal", "", *figures(result)]]
    for run in result["sweep"]:
        low, high = result["sweep_ranges"][run["change"]]["trained"]
        seen = "yes" if low <= run["value"] <= high else "no"
        rows.append([f"{run['change']} {run['value']:g}", seen, *figures(run)])
    return rows


def _interval(spread: Mapping[str, Any], form: str) -> str:
    low, high = spread["interval"]
    return f"{low:{form}} to {high:{form}}" if math.isfinite(low) else "-"


def _number(value: float, form: str) -> str:
    return f"{value:{form}}" if math.isfinite(value) else "-"
