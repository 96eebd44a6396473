"""The `play` command."""

import argparse
import contextlib
import logging
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from vecrl.cli import shared
from vecrl.cli.results import as_dict, as_text
from vecrl.cli.saved import chosen_checkpoint
from vecrl.compute.pool import usable_cores
from vecrl.config.layers import for_evaluation, with_overrides
from vecrl.config.settings import Settings
from vecrl.env.loader import build, load_task
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import RunError, VecrlError, quiet
from vecrl.evaluation.episodes import evaluate
from vecrl.evaluation.sweep import conditions
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.runs.folders import run_folder_of
from vecrl.runs.logs import read_log, to_json
from vecrl.runs.policy import Act, Policy, load_networks
from vecrl.runs.restore import saved_settings, saved_task_class
from vecrl.support.extras import import_extra
from vecrl.view import video

logger = logging.getLogger(__name__)

_FLAG_KEYS = {
    "num_envs": "play.num_envs",
    "seed": "play.seed",
    "episode_length": "play.episode_length",
    "randomize": "play.randomize",
}
EXPORT_ENVS = 32
VIEWED_ENVS, VIEWED_RATE = 60, 50  # one environment for each tile of QuadrupedRough


def run(arguments: argparse.Namespace) -> int:
    # With --json, standard output holds the result alone, even if the task prints.
    aside = contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout)
    with aside:
        _check_destinations(arguments)
        player = Player(arguments)
    if not arguments.view or any(getattr(arguments, flag) for flag in ("json", "export", "sweep", "video", "report")):
        with aside:
            result = _evaluate(arguments, player)
        print(to_json(result) if arguments.json else as_text(result), flush=True)
    if arguments.view:
        with aside:
            _view(arguments, player)
    return 0


def _check_destinations(arguments: argparse.Namespace) -> None:
    """Before any work is done."""
    if arguments.export:
        _deploy("export", "--export").check_destination(arguments.export)
    if arguments.engine == "mujoco":
        _deploy("mujoco_engine", "--engine mujoco")
    if arguments.video:
        video.check_destination(arguments.video, arguments.video_size or video.DEFAULT_SIZE)
    if arguments.report:
        _reports().check_destination(arguments.report)
    shared.check_viewer(arguments)


def _evaluate(arguments: argparse.Namespace, player: "Player") -> dict[str, Any]:
    task = player.build(player.settings)
    player.introduce(task)
    env, swept = shared.followed_env(arguments, task), conditions(task) if arguments.sweep else []
    if arguments.sweep and not swept:
        raise VecrlError(f"{type(task).__name__} has no friction, payload, delay or push for --sweep. Leave it out.")
    if arguments.export:
        manifest, error = player.export(player.settings, arguments.export)
        print(f"Exported to {arguments.export}. Its runner reproduces the policy within {error:.0e}.")
        for part in manifest["user_defined"]:
            print(f"The runner cannot compute {part}, which the task defines. Supply it yourself.")
    policy, report = player.policy(task), _reports().Report(task, env) if arguments.report else None
    with _filming(arguments, task, env):
        result = as_dict(evaluate(task, policy, to_the_end=bool(arguments.video or report)))
    for name, value, overrides in swept:
        print(f"Evaluating with {name} {value:g}", flush=True)
        with quiet():
            changed = player.build(with_overrides(player.settings, overrides))
            summary = evaluate(changed, player.policy(changed))
        result.setdefault("sweep", []).append({"change": name, "value": value, **as_dict(summary)})
    if report:
        path, header = player.checkpoint.path.absolute(), player.checkpoint.header
        log = read_log(run_folder_of(path)) if path.parent.name == "checkpoints" else []
        log = [line for line in log if line["iteration"] <= header.iteration]
        title = f"{header.task}, iteration {header.iteration:,}: mean return {result['mean_return']:.4g}"
        page = report.save(
            arguments.report, f"{title} over {result['episodes']:,} episodes", log, result, as_text(result)
        )
        print(f"Report: {page}" + " (with no learning curves, since the run's log is not at hand)" * (not log))
    return result


@contextlib.contextmanager
def _filming(arguments: argparse.Namespace, task: VecTask, env: int) -> Iterator[None]:
    if not arguments.video:
        yield
        return
    failure = None
    with video.filming(task, env, arguments.video, arguments.video_size or video.DEFAULT_SIZE):
        try:
            yield
        except RunError as error:  # the film may show what went wrong
            failure = error
    print(f"Video: {arguments.video}", flush=True)
    if failure:
        raise failure


@torch.no_grad()
def _view(arguments: argparse.Namespace, player: "Player") -> None:
    """At the pace of the clock, until Ctrl-C."""
    settings = player.settings
    if not player.num_envs_was_given:
        fewer = min(settings.env.num_envs, max(VIEWED_ENVS, (arguments.follow or 0) + 1))
        settings = with_overrides(settings, {"env.num_envs": fewer})
    task = player.build(settings)
    player.introduce(task)
    policy = player.policy(task)
    task.reset()
    with contextlib.suppress(KeyboardInterrupt), shared.open_viewer(arguments, task, 1, VIEWED_RATE) as viewer:
        print("Ctrl-C ends it.", flush=True)
        due = time.perf_counter()
        while True:
            task.step(policy(task.obs_buf))
            if viewer.exchange():
                runtime_of(task).refresh_observations()
            due = max(due + task.dt, time.perf_counter())
            time.sleep(max(due - time.perf_counter(), 0))


class Player:
    """A checkpoint, and the flags under which it is played."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        places = arguments.run, arguments.checkpoint, arguments.load_run
        if not any((*places, arguments.task, arguments.experiment)):
            raise VecrlError("Say what to play: a run folder, a checkpoint, or --task NAME for that task's latest run.")
        self._arguments = arguments
        self._sim_device, self._rl_device = shared.start(arguments)
        named = load_task(arguments.task) if arguments.task else None
        path = chosen_checkpoint(arguments, named and named.__name__, arguments.run, arguments.run_name)
        self.checkpoint = read_checkpoint(path)
        self._task_class = named or saved_task_class(self.checkpoint)
        overrides = shared.all_overrides(arguments, self._task_class, _FLAG_KEYS)
        # The file that trained a run may play it, under the `play` section as ever.
        of_file = {key: value for key, value in shared.from_files(arguments.cfg_env).items() if key[:6] != "train."}
        self.num_envs_was_given = "env.num_envs" in overrides or "play.num_envs" in of_file | overrides
        saved = saved_settings(self.checkpoint, self._task_class)
        saved = with_overrides(saved, shared.with_robot_file(of_file, self._task_class))
        self.settings = for_evaluation(saved, shared.with_robot_file(overrides, self._task_class))
        if arguments.randomize and not self.settings.randomize:
            logger.warning("--randomize has no effect here: the run has no entries under randomize.")

    def build(self, settings: Settings) -> VecTask:
        assets = None if self._arguments.robot else self.checkpoint.header.assets
        return build(self._task_class, settings, self._sim_device, self._arguments.num_threads, assets)

    def introduce(self, task: VecTask) -> None:
        print(f"{shared.describe(task)}\nCheckpoint: {self.checkpoint.path}", flush=True)

    def export(self, settings: Settings, folder: Path) -> tuple[dict[str, Any], float]:
        clean = {name: replace(term, noise=0.0) for name, term in settings.observations.items()}
        nominal = with_overrides(replace(settings, observations=clean, randomize={}), {"env.num_envs": EXPORT_ENVS})
        with quiet():
            task = self.build(nominal)
        return _deploy("export", "--export").export(task, load_networks(self.checkpoint, task), folder)

    def policy(self, task: VecTask) -> Act:
        if self._arguments.engine == "vecrl":
            return Policy(task, load_networks(self.checkpoint, task), self._rl_device)
        with tempfile.TemporaryDirectory() as folder:
            manifest, _ = self.export(task.settings, Path(folder))
            threads = self._arguments.num_threads or usable_cores()
            engine = _deploy("mujoco_engine", "--engine mujoco").MujocoEngine(task, Path(folder), threads)
        for part in manifest["user_defined"]:
            print(f"The task computes {part} from MuJoCo's state, since the runner cannot.")
        return engine.act


def _deploy(module: str, flag: str) -> Any:
    packages = "onnx onnxruntime" + ' "mujoco>=4.2"' * (module != "export")
    import_extra("vecrl.deploy.export", flag, packages)
    return import_extra(f"vecrl.deploy.{module}", flag, packages)


def _reports() -> Any:
    return import_extra("vecrl.view.report", "--report", "matplotlib")
