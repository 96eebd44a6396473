"""Finds from which of the runner's sources an observation term follows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vecrl.deploy.fitting import FIT, as_limits, explain, fits, is_inside, listed
from vecrl.deploy.origins import RESETS, Origin
from vecrl.deploy.probing import Probe
from vecrl.deploy.runner import SOURCES, limited, term_value
from vecrl.env.parts import gaits_of
from vecrl.env.task import VecTask

DIVISIBLE = (
    "dof_pos",
    "dof_vel",
    "actions",
    "command",
    "ang_vel",
    "gravity",
    "lin_vel",
    "motion_dof_pos",
    "motion_dof_vel",
    "motion_error",
)  # a term may be a part of one


def describe_term(task: VecTask, name: str, samples: dict[str, Any], probe: Probe) -> dict[str, Any]:
    term, origin, bounds = samples[f"terms/{name}"], probe.origins[f"terms/{name}"], probe.bounds[f"terms/{name}"]
    state, inside = {key.removeprefix("inputs/"): value for key, value in samples.items()}, is_inside(term, bounds)
    if not inside.any(0).all():
        return {"source": "user_defined"}
    clip = as_limits(bounds) if np.isfinite(bounds).any() else {}
    varies = np.ptp(term, axis=0).max(initial=0) > 100 * FIT  # or it could fit by chance
    candidates = _candidates(task, state, np.where(inside, term, np.nan), origin)
    for candidate in sorted(candidates, key=lambda candidate: ("columns" in candidate, candidate["source"] != name)):
        value = term_value(state, candidate)
        if (varies or candidate["source"] == name) and value.shape == term.shape and fits(limited(value, clip), term):
            follows_command = bool(origin.least_commands) and "least_command" not in candidate
            obstacle = origin.obstacle or "it depends on whether the command is to move" * follows_command
            if origin.inputs and RESETS not in origin.inputs and not obstacle:
                return candidate | clip
            explain(f"The observation '{name}' equals the runner's {candidate['source']}", obstacle)
            break
    return {"source": "user_defined"}


def _candidates(task: VecTask, state: dict[str, Any], term: Any, origin: Origin) -> Iterator[dict[str, Any]]:
    """`term` is NaN where a clamp has changed it."""
    gate = {"least_command": min(origin.least_commands)} if len(origin.least_commands) == 1 else {}
    yield from ({"source": "clock", "period": gait.period, **gate} for gait in gaits_of(task))
    absent = {"clock", "user_defined"} | ({"command"} - state.keys())
    absent |= {source for source in SOURCES if source.startswith("motion_") and "motion_frame" not in state}
    for source in (source for source in SOURCES if source not in absent):
        whole = SOURCES[source](state, {})
        parts: list[dict[str, Any]] = [{}] if whole.shape == term.shape else []
        if source in DIVISIBLE and whole.shape[1]:
            parts.append({"columns": [_closest(whole, column) for column in term.T]})
        for part in parts:
            candidate = {"source": source, **part}
            if source == "dof_pos":
                candidate["offset"] = listed(np.nanmedian(term_value(state, candidate) - term, axis=0))
            yield candidate


def _closest(source: Any, column: Any) -> int | None:
    """The source's column that differs least from this one, apart from an offset. None for a column of zeros."""
    known = ~np.isnan(column)
    return int(np.ptp(source[known] - column[known, None], axis=0).argmin()) if column[known].any() else None
