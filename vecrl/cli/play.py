"""The `play` command."""

import argparse
import contextlib
import sys

from vecrl.cli.shared import all_overrides, choose_devices, describe
from vecrl.config.layers import for_evaluation
from vecrl.env.loader import build, load_task
from vecrl.errors import VecrlError
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.runs.evaluation import evaluate, load_policy
from vecrl.runs.folders import find_checkpoint
from vecrl.runs.logs import to_json
from vecrl.runs.restore import saved_settings, saved_task_class
from vecrl.runs.statistics import Summary

_FLAG_KEYS = {"num_envs": "play.num_envs", "seed": "play.seed"}


def run(arguments: argparse.Namespace) -> int:
    # With --json, standard output holds the result alone, even if the task prints.
    with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        summary = _evaluate(arguments)
    result = {"episodes": summary.episodes, "mean_return": summary.mean_return, "mean_length": summary.mean_length}
    if arguments.json:
        print(to_json(result | {"metrics": summary.metrics}))
    else:
        rows = result | summary.metrics
        print("\n".join(f"{name:<{max(map(len, rows))}}  {value:.6g}" for name, value in rows.items()))
    return 0


def _evaluate(arguments: argparse.Namespace) -> Summary:
    if arguments.run and arguments.checkpoint:
        raise VecrlError(f"Both {arguments.run} and --checkpoint {arguments.checkpoint} are given. Keep one of them.")
    place = arguments.run or arguments.checkpoint
    if not place and not arguments.task:
        raise VecrlError("Say what to play: a run folder, a checkpoint, or --task NAME for that task's latest run.")
    sim_device, rl_device = choose_devices(arguments)
    named = load_task(arguments.task) if arguments.task else None
    checkpoint = read_checkpoint(find_checkpoint(place or arguments.logdir / getattr(named, "__name__", "")))
    task_class = named or saved_task_class(checkpoint)
    settings = for_evaluation(saved_settings(checkpoint, task_class), all_overrides(arguments, task_class, _FLAG_KEYS))
    assets = None if arguments.robot else checkpoint.header.assets
    task = build(task_class, settings, sim_device, arguments.num_threads, assets)
    policy = load_policy(checkpoint, task, rl_device)
    print(f"{describe(task)}\nCheckpoint: {checkpoint.path}", flush=True)
    return evaluate(task, policy)
