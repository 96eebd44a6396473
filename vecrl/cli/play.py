"""The `play` command."""

import argparse
import contextlib
import json
import logging
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch

from vecrl.api.hosting import Hardware, hosted
from vecrl.api.overrides import check_takes_robot
from vecrl.api.player import Player, exporter, mujoco_backend
from vecrl.api.robustness import axes_of, swept
from vecrl.api.trials import with_trials
from vecrl.cli import common_flags
from vecrl.cli.checkpoint_flags import chosen_checkpoint
from vecrl.cli.results import as_text
from vecrl.env.describe import describe
from vecrl.env.loader import load_task
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import RunError, VecrlError
from vecrl.evaluation.episodes import evaluate
from vecrl.evaluation.recording import record
from vecrl.evaluation.results import as_result, each_episode
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.runs.folders import run_folder_of
from vecrl.runs.loader import SavedRun
from vecrl.runs.logs import as_json, read_log
from vecrl.support.extras import import_extra
from vecrl.support.outputs import as_csv, check_output, write_output
from vecrl.view import video

logger = logging.getLogger(__name__)

_FLAG_KEYS = {
    "num_envs": "play.num_envs",
    "seed": "play.seed",
    "episode_length": "play.episode_length",
    "randomize": "play.randomize",
}
_WITH_RESULTS = ("json", "export", "sweep", "video", "report", "record", "episodes")
SHEET_ENVS = 256  # for each condition of a report's robustness sheet
VIEWED_ENVS, VIEWED_RATE = 60, 50  # one environment for each tile of QuadrupedRough


def run(arguments: argparse.Namespace) -> int:
    # With --json, standard output holds the result alone, even if the task prints.
    stdout = sys.stdout
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr if arguments.json else stdout))
        _check_destinations(arguments)
        if not any((arguments.run, arguments.checkpoint, arguments.load_run, arguments.task, arguments.experiment)):
            raise VecrlError("Say what to play: a run folder, a checkpoint, or --task NAME for that task's latest run.")
        player = _player(arguments, stack.enter_context(hosted(common_flags.start(arguments), common_flags.say)))
        if not arguments.view or any(getattr(arguments, flag) for flag in _WITH_RESULTS):
            result = _evaluate(arguments, player)
            print(json.dumps(as_json(result)) if arguments.json else as_text(result), file=stdout, flush=True)
        if arguments.view:
            _view(arguments, player)
    return 0


def _check_destinations(arguments: argparse.Namespace) -> None:
    """Before any work is done."""
    if arguments.export:
        exporter(arguments.format or "vecrl", arguments.motors).check_destination(arguments.export)
    if arguments.engine == "mujoco":
        mujoco_backend()
    if arguments.video:
        video.check_destination(arguments.video, arguments.video_size or video.DEFAULT_SIZE)
    if arguments.record:
        check_output("--record", arguments.record, (".npz",))
    if arguments.episodes:
        check_output("--episodes", arguments.episodes, (".csv", ".json"))
    if arguments.sweep and arguments.no_sweep:
        raise VecrlError("--sweep and --no_sweep contradict each other. Keep one of them.")
    if arguments.report:
        _reports().check_destination(arguments.report)
    common_flags.check_viewer(arguments)


def _evaluate(arguments: argparse.Namespace, player: Player) -> dict[str, Any]:
    task = _introduced_task(player)
    env = common_flags.followed_env(arguments, task)
    sweeps = arguments.sweep or (arguments.report and not arguments.no_sweep)
    axes = axes_of(player, task, required=arguments.sweep) if sweeps else []
    if arguments.export:
        manifest, error = player.export(arguments.export, arguments.format or "vecrl", arguments.motors)
        print(f"Exported to {arguments.export}. Its runner reproduces the policy within {error:.0e}.")
        if origin := manifest.get("origin"):
            print(f"It was trained on the model '{origin['robot']['name']}'. Motor order: {origin['motor_order']}.")
            if "clips" in origin:
                print(f"In the runner's config.yaml, give {arguments.export / 'params/motion.npz'} as motion_file.")
        for part in manifest.get("user_defined", ()):
            print(f"The runner cannot compute {part}, which the task defines. Supply it yourself.")
    policy = player.controller(task, arguments.engine)
    report = _reports().Report(task, env) if arguments.report else None
    with _filming(arguments, task, env), _recording(arguments, player, task):
        evaluation = evaluate(task, policy, to_the_end=bool(arguments.video or report or arguments.record))
    result, episodes = with_trials(player, task, arguments.engine, as_result(evaluation)), each_episode(evaluation)
    if path := arguments.episodes:
        is_csv = path.suffix.lower() == ".csv"
        rows = [list(episodes), *zip(*episodes.values(), strict=True)]
        write_output(path, as_csv(rows) if is_csv else f"{json.dumps(as_json(episodes))}\n".encode())
        print(f"Episodes: {path}", flush=True)
    if axes:
        if not (arguments.sweep or player.sets_num_envs):
            player = player.changed({"play.num_envs": min(task.num_envs, SHEET_ENVS)})
        result |= swept(player, axes, arguments.engine)
    if report:
        path, header = player.saved.path.absolute(), player.saved.header
        log = read_log(run_folder_of(path)) if path.parent.name == "checkpoints" else []
        log = [line for line in log if line["iteration"] <= header.iteration]
        title = f"{header.task}, iteration {header.iteration:,}: mean return {result['mean_return']:.4g}"
        title += f" over {result['episodes']:,} episodes"
        page = report.save(arguments.report, title, log, result | {"per_episode": episodes}, as_text(result))
        print(f"Report: {page}" + " (with no learning curves, since the run's log is not at hand)" * (not log))
    return result


@contextlib.contextmanager
def _recording(arguments: argparse.Namespace, player: Player, task: VecTask) -> Iterator[None]:
    if not arguments.record:
        yield
        return
    with record(task, arguments.record, count := player.recorded_envs(task)):
        yield
    part = f", of the first {count} environments. With --num_envs, it holds all" * (count < task.num_envs)
    print(f"Recording: {arguments.record}{part}", flush=True)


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
def _view(arguments: argparse.Namespace, player: Player) -> None:
    """At the pace of the clock, until Ctrl-C."""
    if not player.sets_num_envs:
        fewer = min(player.settings().env.num_envs, max(VIEWED_ENVS, (arguments.follow or 0) + 1))
        player = player.changed({"play.num_envs": fewer})
    task = _introduced_task(player)
    policy = player.controller(task, arguments.engine)
    task.reset()
    with contextlib.suppress(KeyboardInterrupt), common_flags.open_viewer(arguments, task, 1, VIEWED_RATE) as viewer:
        print("Ctrl-C ends it.", flush=True)
        due = time.perf_counter()
        while True:
            task.step(policy(task.obs_buf))
            if viewer.exchange():
                runtime_of(task).refresh_observations()
            due = max(due + task.dt, time.perf_counter())
            time.sleep(max(due - time.perf_counter(), 0))


def _player(arguments: argparse.Namespace, hardware: Hardware) -> Player:
    named = load_task(arguments.task) if arguments.task else None
    path = chosen_checkpoint(arguments, named and named.__name__, arguments.run, arguments.run_name)
    saved = SavedRun(read_checkpoint(path), named)
    if arguments.robot:
        check_takes_robot(saved.task_class)
    # The file that trained a run may play it, under the `play` section as ever.
    of_file = {key: value for key, value in common_flags.from_files(arguments.cfg_env).items() if key[:6] != "train."}
    overrides = common_flags.all_overrides(arguments, _FLAG_KEYS)
    player = Player(saved, hardware, overrides, of_file, reads_robot=bool(arguments.robot), say=common_flags.say)
    if arguments.randomize and not player.settings().randomize:
        logger.warning("--randomize has no effect here: the run has no entries under randomize.")
    return player


def _introduced_task(player: Player) -> VecTask:
    task = player.make_task()
    common_flags.say(f"{describe(task)}\nCheckpoint: {player.saved.path}")
    return task


def _reports() -> Any:
    return import_extra("vecrl.view.report", "--report", "matplotlib")
