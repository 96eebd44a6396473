"""The `play` command."""

import argparse
import contextlib
import importlib
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from vecrl.cli.results import as_dict, as_text
from vecrl.cli.shared import all_overrides, choose_devices, describe, with_robot_file
from vecrl.config.layers import for_evaluation, with_overrides
from vecrl.config.settings import Settings
from vecrl.env.loader import build, load_task
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError, quiet
from vecrl.pool import usable_cores
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.runs.evaluation import evaluate, load_networks, load_policy
from vecrl.runs.folders import find_checkpoint
from vecrl.runs.logs import to_json
from vecrl.runs.restore import saved_settings, saved_task_class
from vecrl.runs.statistics import Summary
from vecrl.runs.sweep import conditions

_FLAG_KEYS = {"num_envs": "play.num_envs", "seed": "play.seed"}
EXPORT_ENVS = 32


def run(arguments: argparse.Namespace) -> int:
    # With --json, standard output holds the result alone, even if the task prints.
    with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        result = _play(arguments)
    print(to_json(result) if arguments.json else as_text(result))
    return 0


def _play(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.export:
        _deploy("export", "--export").check_destination(arguments.export)
    if arguments.engine == "mujoco":
        _deploy("mujoco_engine", "--engine mujoco")
    player = Player(arguments)
    task = player.build(player.settings)
    print(f"{describe(task)}\nCheckpoint: {player.checkpoint.path}", flush=True)
    swept = conditions(task) if arguments.sweep else []
    if arguments.sweep and not swept:
        raise VecrlError(f"{type(task).__name__} has no friction, payload, delay or push for --sweep. Leave it out.")
    if arguments.export:
        manifest, error = player.export(player.settings, arguments.export)
        print(f"Exported to {arguments.export}. Its runner reproduces the policy within {error:.0e}.")
        for part in manifest["user_defined"]:
            print(f"The runner cannot compute {part}, which the task defines. Supply it yourself.")
    result = as_dict(player.evaluate(task))
    for name, value, overrides in swept:
        print(f"Evaluating with {name} {value:g}", flush=True)
        with quiet():
            summary = player.evaluate(player.build(with_overrides(player.settings, overrides)))
        result.setdefault("sweep", []).append({"change": name, "value": value, **as_dict(summary)})
    return result


class Player:
    """A checkpoint, and the flags under which it is played."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        if arguments.run and arguments.checkpoint:
            raise VecrlError(
                f"Both {arguments.run} and --checkpoint {arguments.checkpoint} are given. Keep one of them."
            )
        place = arguments.run or arguments.checkpoint
        if not place and not arguments.task:
            raise VecrlError("Say what to play: a run folder, a checkpoint, or --task NAME for that task's latest run.")
        self._arguments = arguments
        self._sim_device, self._rl_device = choose_devices(arguments)
        named = load_task(arguments.task) if arguments.task else None
        self.checkpoint = read_checkpoint(find_checkpoint(place or arguments.logdir / getattr(named, "__name__", "")))
        self._task_class = named or saved_task_class(self.checkpoint)
        overrides = with_robot_file(all_overrides(arguments, self._task_class, _FLAG_KEYS), self._task_class)
        self.settings = for_evaluation(saved_settings(self.checkpoint, self._task_class), overrides)

    def build(self, settings: Settings) -> VecTask:
        assets = None if self._arguments.robot else self.checkpoint.header.assets
        return build(self._task_class, settings, self._sim_device, self._arguments.num_threads, assets)

    def export(self, settings: Settings, folder: Path) -> tuple[dict[str, Any], float]:
        clean = {name: replace(term, noise=0.0) for name, term in settings.observations.items()}
        nominal = with_overrides(replace(settings, observations=clean, randomize={}), {"env.num_envs": EXPORT_ENVS})
        with quiet():
            task = self.build(nominal)
        return _deploy("export", "--export").export(task, load_networks(self.checkpoint, task), folder)

    def evaluate(self, task: VecTask) -> Summary:
        if self._arguments.engine == "vecrl":
            return evaluate(task, load_policy(self.checkpoint, task, self._rl_device))
        with tempfile.TemporaryDirectory() as folder:
            manifest, _ = self.export(task.settings, Path(folder))
            threads = self._arguments.num_threads or usable_cores()
            engine = _deploy("mujoco_engine", "--engine mujoco").MujocoEngine(task, Path(folder), threads)
        for part in manifest["user_defined"]:
            print(f"The task computes {part} from MuJoCo's state, since the runner cannot.")
        return evaluate(task, engine.act)


def _deploy(module: str, flag: str) -> Any:
    try:
        importlib.import_module("vecrl.deploy.export")
        return importlib.import_module(f"vecrl.deploy.{module}")
    except ImportError as error:
        packages = "onnx onnxruntime" + ' "mujoco>=4.2"' * (module != "export")
        raise VecrlError(f"{flag} needs a package that is missing ({error}). Run: pip install {packages}") from None
