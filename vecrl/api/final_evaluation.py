"""The short evaluation with which a training ends."""

import logging
from typing import Any

from vecrl.api.run import Run
from vecrl.env.parts import longest_episode
from vecrl.env.task import VecTask
from vecrl.errors import printable, quiet
from vecrl.runs.logs import write_evaluation

logger = logging.getLogger(__name__)

MOST_STEPS = 5000  # of an episode, so that it stays short


def evaluate_finished(run: Run, trained: VecTask, num_threads: int | None) -> str | None:
    """Plays the checkpoint as `play` would, stores the result with the run, and returns a line that gives it."""
    settings = trained.settings
    if settings.train.evaluation_envs is None:
        return None
    num_envs = min(settings.train.evaluation_envs, settings.play.num_envs)
    time_out = longest_episode(trained, settings.play.episode_length or settings.env.episode_length)
    length = min(time_out, MOST_STEPS)
    try:
        with quiet():
            result: dict[str, Any] = run.evaluate(
                num_envs, {"play.episode_length": length}, device=trained.device, num_threads=num_threads
            )
        write_evaluation(run.path, {"iteration": run.iteration, "episode_length": length} | result)
    except Exception as error:  # the training has succeeded, and `play` will show the failure in full
        logger.warning(printable(f"The run is saved, but its evaluation failed: {type(error).__name__}: {error}"))
        return None
    cut = f", cut off at {length:,} steps" * (length < time_out)
    figures = {"mean return": result["mean_return"], "episode length": result["mean_length"]}
    figures |= {name: value for name, value in result["metrics"].items() if "/" not in name}
    figures = {name: value for name, value in figures.items() if value is not None}
    listed = " | ".join(f"{name} {value:.{5 if abs(value) >= 10 else 3}g}" for name, value in figures.items())
    return printable(f"Evaluation of {num_envs} episodes without exploration{cut}: {listed}")
