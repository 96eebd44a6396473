"""How many samples `train.symmetry` saves: trains with and without it, and plays the checkpoints in turn."""

import argparse
import tempfile
from collections.abc import Sequence

import vecrl
from vecrl.bench.walk import metrics_of, reaches_its_mark

INTERVAL, EPISODES = 25, 256
SHOWN = ("lin_vel_error", "ang_vel_error", "fall_rate", "foot_slip")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="Quadruped")
    parser.add_argument("--robot")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--max_iterations", type=int, default=400)
    parser.add_argument("--num_threads", type=int)
    given = parser.parse_args(arguments)
    for seed in given.seeds:
        for symmetry in (True, False):
            print(f"seed {seed}, symmetry {symmetry}: {_first_that_walks(given, seed, symmetry)}", flush=True)


def _first_that_walks(given: argparse.Namespace, seed: int, symmetry: bool) -> str:
    """Found by bisection."""
    train = {"symmetry": symmetry, "save_interval": INTERVAL, "keep_checkpoints": None, "evaluation_envs": None}
    passed_on = {name: getattr(given, name) for name in ("robot", "max_iterations", "num_threads")}
    with tempfile.TemporaryDirectory() as logdir:
        run = vecrl.train(given.task, logdir=logdir, seed=seed, overrides={"train": train}, verbose=False, **passed_on)
        checkpoints, history = sorted((run.path / "checkpoints").glob("iteration_*")), run.history
        low, high, found = 0, len(checkpoints), "it never walks"
        while low < high:
            saved = vecrl.Run(checkpoints[middle := (low + high) // 2])
            result = saved.evaluate(num_envs=EPISODES, num_threads=given.num_threads)
            if reaches_its_mark(given.task, result):
                high, figures = middle, ", ".join(f"{name} {metrics_of(result)[name]:.3f}" for name in SHOWN)
                found = f"it walks after {history[saved.iteration - 1]['env_steps']:,} steps, with {figures}"
            else:
                low = middle + 1
    last = history[-INTERVAL:]
    return f"{found}; the reward per step ends at {sum(line['mean_reward'] for line in last) / len(last):.3f}"


if __name__ == "__main__":
    main()
