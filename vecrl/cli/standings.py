"""The groups of a comparison, as tables for a terminal, a paper and a spreadsheet."""

import math
import string
from collections.abc import Mapping, Sequence
from typing import Any

from vecrl.evaluation.ranking import COMMON_RETURN, value_of
from vecrl.evaluation.results import figures_of

Groups = Sequence[Mapping[str, Any]]
Table = tuple[list[list[str]], str]  # rows, and a caption


def tables(groups: Groups, figures: Sequence[str]) -> list[Table]:
    return [_of_evaluation(groups, figures), _of_training(groups)]


def spreadsheet_rows(groups: Groups) -> list[list[Any]]:
    """Every figure, in full precision."""
    figures = [COMMON_RETURN] * any(COMMON_RETURN in group for group in groups)
    figures += dict.fromkeys(name for group in groups for name in figures_of(group))
    rows = []
    for group in groups:
        row = {name: group[name] for name in ("label", "task", "rank", "league", "ranked_by")}
        row |= {"runs": len(group["runs"]), "seeds": " ".join(map(str, group["seeds"]))}
        row["settings"] = "; ".join(f"{key}={value}" for key, value in group["settings"].items())
        for name in figures:
            row |= _columns(name, value_of(group, name), value_of(group["spread"], name) or {})
        against = group.get("against_first", {})
        row |= _columns("against_first", against.get("difference"), against)
        del row["against_first_std"]
        for name, spread in group["training"].items():
            row |= _columns(f"training/{name}", spread["mean"], spread)
        rows.append(row | {"paths": "; ".join(run["path"] for run in group["runs"])})
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _columns(name: str, mean: float | None, spread: Mapping[str, Any]) -> dict[str, Any]:
    low, high = spread.get("interval", (None, None))
    return {name: mean, f"{name}_low": low, f"{name}_high": high, f"{name}_std": spread.get("std")}


def _of_evaluation(groups: Groups, figures: Sequence[str]) -> Table:
    has_leagues = any((group["league"] or 0) > 1 for group in groups)
    compares = any("against_first" in group for group in groups)
    rows = [["rank", "evaluation", "runs", *(name.removeprefix("metrics/") for name in figures)]]
    rows[0] += ["against the first"] * compares
    for group in groups:
        league = string.ascii_uppercase[(group["league"] - 1) % 26] if has_leagues and group["rank"] else ""
        cells = [_with_interval(value_of(group, name), value_of(group["spread"], name)) for name in figures]
        against = group.get("against_first", {})
        cells += [_with_interval(against.get("difference"), against)] * compares
        rows.append([f"{league}{group['rank'] or '-'}", group["label"], str(len(group["runs"])), *cells])
    caption = "Each figure is the mean over a group's runs, with its 95% interval if there are two or more."
    if ranked_by := dict.fromkeys(group["ranked_by"].removeprefix("metrics/") for group in groups if group["rank"]):
        caption += f"\nRanked by {' and '.join(ranked_by)}; a difference whose interval holds 0 may be chance."
    return rows, caption


def _of_training(groups: Groups) -> Table:
    names = [name for name in groups[0]["training"] if any(math.isfinite(g["training"][name]["mean"]) for g in groups)]
    rows = [["training", *(name.removeprefix("metrics/") for name in names)]]
    for group in groups:
        cells = [
            _short(each["mean"], 4) + (f" +- {_short(each['std'], 2)}" if each["std"] > 0 else "")
            for each in map(group["training"].get, names)
        ]
        rows.append([group["label"], *cells])
    return rows, "Each figure is the mean over a group's runs, +- their standard deviation, at the end of training."


def _with_interval(mean: float | None, spread: Mapping[str, Any] | None) -> str:
    """It has enough digits to tell the interval's ends apart."""
    low, high = spread["interval"] if spread else (math.nan, math.nan)
    if mean is None or not math.isfinite(low):
        return _short(math.nan if mean is None else mean, 5)
    ratio = max(abs(low), abs(high)) / (high - low) if high > low else 1e3
    digits = min(max(math.ceil(math.log10(ratio)) + 2, 3), 7)
    return f"{_short(mean, digits)} [{_short(low, digits)}, {_short(high, digits)}]"


def _short(value: float, digits: int) -> str:
    if not math.isfinite(value):  # the runs that have a figure are no fair sample
        return "-"
    return f"{value:,.0f}" if abs(value) >= 10**digits - 0.5 else f"{value:.{digits}g}"
