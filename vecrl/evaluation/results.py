"""An evaluation as plain data: what `play --json` prints, and the figures of each episode."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from vecrl.evaluation.episodes import Evaluation
from vecrl.evaluation.intervals import spread_of_mean, spread_of_metric, spread_of_ratio

TOTALS = ("mean_return", "mean_length")
# The metrics that stand for a policy where there is no room for all.
HEADLINES = ("success_rate", "success", "score_rate", "landing_rate", "fall_rate", "lin_vel_error", "ang_vel_error")
MOST_HEADLINES = 4


def as_result(evaluation: Evaluation) -> dict[str, Any]:
    """`spread` has the same keys as the figures."""
    episodes, size = evaluation.tallies, sum(map(abs, evaluation.rewards.values())) or math.nan
    sizes = sum(np.sign(mean) * episodes["rewards"][name].sums for name, mean in evaluation.rewards.items())
    return {
        "episodes": evaluation.episodes,
        "mean_return": evaluation.mean_return,
        "mean_length": evaluation.mean_length,
        "metrics": evaluation.metrics,
        "reward_shares": {name: mean / size for name, mean in evaluation.rewards.items()},
        "terminations": evaluation.terminations,
        "spread": {
            "mean_return": spread_of_mean(episodes["step"]["reward"].sums),
            "mean_length": spread_of_mean(episodes["step"]["reward"].counts),
            "metrics": {name: spread_of_metric(*tally) for name, tally in episodes["metrics"].items()},
            "reward_shares": {name: spread_of_ratio(each.sums, sizes) for name, each in episodes["rewards"].items()},
            "terminations": {name: spread_of_metric(*tally) for name, tally in episodes["terminations"].items()},
        },
    }


def each_episode(evaluation: Evaluation) -> dict[str, list[Any]]:
    """Columns, with an entry for each environment. A metric that an episode never sampled is NaN."""
    episodes = evaluation.tallies
    returns, lengths = episodes["step"]["reward"]
    causes = episodes["terminations"]
    columns: dict[str, list[Any]] = {
        "env": list(range(len(returns))),
        "return": returns.tolist(),
        "length": lengths.astype(int).tolist(),
        "ended_by": [", ".join(name for name in causes if causes[name].sums[env]) for env in range(len(returns))],
    }
    for name, (sums, counts) in episodes["metrics"].items():
        columns[f"metrics/{name}"] = (sums / np.where(counts, counts, np.nan)).tolist()
    return columns | {f"rewards/{name}": tally.sums.tolist() for name, tally in episodes["rewards"].items()}


def figures_of(result: Mapping[str, Any]) -> dict[str, Any]:
    """A result, or its `spread`, under names such as mean_return, metrics/fall_rate and terminations/time_out."""
    nested = {kind: result.get(kind, {}) for kind in ("metrics", "terminations")}
    totals = {name: result[name] for name in TOTALS if name in result}
    return totals | {f"{kind}/{name}": value for kind, values in nested.items() for name, value in values.items()}


def headlines(metrics: Iterable[str]) -> list[str]:
    """A task that has none of the usual names is known by its first metrics."""
    names = [name for name in metrics if "/" not in name]
    return ([name for name in HEADLINES if name in names] or names)[:MOST_HEADLINES]
