import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import QUADRUPED, ROOT, differing, last_tensors, log_of, only_run, write_task
from vecrl.runs.checkpoint import read_checkpoint

SMALL_CARTPOLE = ("train", "--task", "Cartpole", "--sim_device", "cpu", "--num_envs", 16)
FIGURES = ["steps/s", "collection", "learning", "value loss", "surrogate loss", "action noise", "mean return"]
FIGURES += ["reward per step", "episode length", "total steps", "time left"]


def test_a_run_prints_and_saves_what_the_manual_says(cli):
    lines = cli(*SMALL_CARTPOLE, "--max_iterations", 3, "--run_name", "x", "train.gamma=9e-1").out.splitlines()
    assert lines[0] == "Device: cpu (as --sim_device asks)"
    assert "control at 60 Hz, physics at 120 Hz" in lines[1]
    assert lines[2] == "Observations, actor (4): dof_pos 2, dof_vel 2"
    progress = [line for line in lines if line.startswith("iteration")]
    assert len(progress) == 3
    assert all(figure in progress[-1] and "\x1b" not in progress[-1] for figure in FIGURES)

    run = only_run()
    assert run.name.endswith("_x")
    assert yaml.safe_load((run / "config.yaml").read_text())["train"]["gamma"] == 0.9
    assert (run / "source/cartpole.py").read_text() == (ROOT / "tasks/cartpole.py").read_text()
    log = log_of(run)
    assert [(row["iteration"], row["env_steps"]) for row in log] == [(1, 128), (2, 256), (3, 384)]
    assert set(log[-1]["rewards"]) == {"upright", "cart_speed", "pole_speed", "failure"}
    assert set(log[-1]["terminations"]) == {"out_of_bounds", "fell", "time_out"}
    board = EventAccumulator(str(run)).Reload()
    assert board.Scalars("train/mean_reward")[-1].value == pytest.approx(log[-1]["mean_reward"])

    result = cli("play", "--task", "Cartpole", "--num_envs", 5, "--json").json()
    assert list(result) == [
        "episodes",
        "mean_return",
        "mean_length",
        "metrics",
        "reward_shares",
        "terminations",
        "spread",
    ]
    assert result["episodes"] == 5
    assert cli("play", run, "--json", "play.num_envs=5").json() == result
    assert "mean_return" in cli("play", run, "--num_envs", 5, "--rl_device", "cpu").out


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_live_panel(tmp_path):
    reader, writer = os.openpty()
    command = [sys.executable, ROOT / "train.py", *map(str, SMALL_CARTPOLE[1:]), "--max_iterations", "2"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with (
        subprocess.Popen(command, stdout=writer, cwd=tmp_path, env=environment) as process,
        os.fdopen(reader, "rb") as screen,
    ):
        os.close(writer)
        output = b""
        while b"Evaluate it" not in output:
            output += screen.read1()
        process.wait()  # closing the terminal first would fail its last write
    assert process.returncode == 0
    assert all(figure.encode() in output for figure in [*FIGURES, "\x1b[", "reward: upright"])


def test_runs_that_start_together_get_their_own_folders(cli, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "noon")
    for _ in range(2):
        cli(*SMALL_CARTPOLE, "--max_iterations", 1)
    assert sorted(path.name for path in Path("runs/Cartpole").iterdir()) == ["noon", "noon_2"]


def test_max_seconds_stops_early_and_saves(cli):
    cli(*SMALL_CARTPOLE, "--max_seconds", 1e-6)
    assert [path.name for path in only_run().glob("checkpoints/*")] == ["iteration_000001.safetensors"]


def test_resuming_gives_the_same_bits_as_never_stopping(cli):
    task = write_task(
        "def update_curriculum(self, iteration, metrics):\n"
        "    self.reward_weights['pose'] *= 1 + (metrics['mean_length'] > 5) / 100\n"
        "    self.level = getattr(self, 'level', 0) + 1\n"
        "    self.cfg.action_scale += 0.01 * self.level\n"
        "    self.reset_idx([iteration])",
        base="Quadruped",
    )
    common = ("train", "--task", task, "--sim_device", "cpu")
    small = ("--num_envs", 8, "env.episode_length=9", "observations.dof_vel={noise: 0.1, history: 2}")
    cli(*common, *small, "--max_iterations", 6, "--logdir", "whole")
    cli(*common, *small, "--max_iterations", 3)
    cli(*common, "--resume", "--max_iterations", 6)
    runs = only_run("whole"), only_run()
    assert differing(last_tensors("whole"), last_tensors()) == []
    for key in ("iteration", "env_steps", "mean_return", "learning_rate", "reward_weights"):
        assert [row[key] for row in log_of(runs[0])] == [row[key] for row in log_of(runs[1])]
    assert (
        read_checkpoint(runs[1] / "checkpoints/iteration_000006.safetensors").header.settings["task"]["action_scale"]
        == 0.25
    )
    assert yaml.safe_load((runs[1] / "config.yaml").read_text())["train"]["max_iterations"] == 3
    assert log_of(runs[1])[-1]["reward_weights"]["pose"] != log_of(runs[1])[0]["reward_weights"]["pose"]


def test_resuming_after_a_crash_repeats_no_line_of_the_log(cli):
    cli(*SMALL_CARTPOLE, "--max_iterations", 3, "train.save_interval=2")
    (only_run() / "checkpoints/iteration_000003.safetensors").unlink()
    cli(*SMALL_CARTPOLE, "--resume", "--max_iterations", 4)
    assert [row["iteration"] for row in log_of(only_run())] == [1, 2, 3, 4]


def test_continuing_from_a_checkpoint_takes_new_settings_or_refuses_them(cli, caplog):
    cli(*SMALL_CARTPOLE, "--max_iterations", 1, "--logdir", "first", "train.target_kl=null")
    again = ("train", "--checkpoint", "first", "--max_iterations", 2)
    assert "run's total" in cli(*again[:3], status=2).err
    assert "train.actor_layers" in cli(*again, "train.actor_layers=[4]", status=2).err
    cli(*again, "--num_envs", 4, "train.learning_rate=0.125", "rewards.upright=3")
    assert "start afresh" in caplog.text
    (row,) = log_of(only_run())
    assert (row["iteration"], row["env_steps"]) == (2, 160)
    assert (row["learning_rate"], row["reward_weights"]["upright"]) == (0.125, 3)


def test_resuming_with_an_edited_robot_and_the_first_learning_rate_uses_both(cli):
    Path("robot.urdf").write_text(QUADRUPED.read_text())
    train = ("train", "--task", "Quadruped", "--robot", "robot.urdf", "--num_envs", 4)
    train += ("randomize.mass=null", "randomize.payload=null")
    cli(*train, "--max_iterations", 1)
    Path("robot.urdf").write_text(QUADRUPED.read_text().replace('"6.9"', '"9"'))
    cli(*train, "--max_iterations", 2, "--resume", "train.learning_rate=1e-3", "train.target_kl=null")
    assert load_file(max(only_run().glob("checkpoints/*")))["task/sim/mass"][0, 0] == 9
    assert [row["learning_rate"] == pytest.approx(1e-3) for row in log_of(only_run())] == [False, True]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_before_it_stops(cli, number):
    twice = f"signal.raise_signal({int(number)}); " * 2  # as `timeout` sends it
    hook = f"def update_curriculum(self, iteration, metrics):\n    if iteration == 2: {twice}"
    cli("train", "--task", write_task(hook.replace("signal.", "__import__('signal').")), status=128 + number)
    assert (only_run() / "checkpoints/iteration_000002.safetensors").exists()


def test_a_checkpoint_plays_after_the_robots_file_is_gone(cli):
    Path("robot.urdf").write_text(QUADRUPED.read_text().replace('"6.9"', '"9"'))
    cli("train", "--task", "Quadruped", "--robot", "robot.urdf", "--num_envs", 4, "--max_iterations", 1)
    play = ("play", "--json", "--num_envs", 3, "play.episode_length=60")
    before = cli(*play[:1], "runs", *play[1:]).json()
    assert set(before["metrics"]) > {"lin_vel_error", "ang_vel_error", "fall_rate"}
    Path("robot.urdf").unlink()
    shutil.copy(next(only_run().glob("checkpoints/*")), "alone.safetensors")
    assert cli(*play, "--checkpoint", "alone.safetensors").json() == before
    assert cli(*play, "--task", "Quadruped", "--robot", QUADRUPED).json() != before


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_checkpoint_of_each_format_plays_and_resumes(cli, version):
    checkpoint = ROOT / f"tests/data/cartpole_format_{version}.safetensors"
    assert cli("play", checkpoint, "--json", "--num_envs", 16).json()["mean_return"] > 490
    cli("train", "--checkpoint", checkpoint, "--max_iterations", 1000, "--max_seconds", 1e-6)
    assert log_of(only_run())[0]["mean_reward"] > 0.8


def test_a_users_task_must_be_named_again_and_must_still_fit(cli):
    cli("train", "--task", write_task("def post_physics_step(self): print('noise')"), "--max_iterations", 1)
    assert f"--task {Path('mine.py').resolve()}" in cli("play", "runs", status=2).err
    assert cli("play", "runs", "--task", "mine.py", "--json").json()["episodes"] == 6
    write_task("def compute_observations(self): return {'pos': self.actions, 'speed': self.actions}")
    assert "'actions' (size 3, history 1), the task gives 'speed'" in cli("play", "--task", "mine.py", status=2).err
    assert "trained on Mine" in cli("play", "runs", "--task", "Cartpole", status=2).err


def test_a_file_that_is_no_checkpoint_is_refused_by_name(cli):
    Path("cut.safetensors").write_bytes((ROOT / "tests/data/cartpole_format_1.safetensors").read_bytes()[:-9])
    tensors = {"weight": torch.zeros(1)}
    torch.save(tensors, "pickled.pt")
    save_file(tensors, "foreign.safetensors")
    save_file(tensors, "newer.safetensors", {"format_version": "3", "vecrl": "{}"})
    save_file(tensors, "damaged.safetensors", {"format_version": "1", "vecrl": "{}"})
    reasons = {"cut": "cut off", "pickled": "not a checkpoint", "foreign": "not written by", "newer": "Upgrade"}
    for stem, reason in (reasons | {"damaged": "is damaged"}).items():
        (path,) = Path().glob(f"{stem}.*")
        message = cli("play", path, status=2).err
        assert str(path) in message
        assert reason in message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required"),
        ("trian", "Did you mean 'train'"),
        ("train", "--task Cartpole"),
        ("train --task Cartpol", "Did you mean 'Cartpole'"),
        ("train --task gone.py", "no file gone.py"),
        ("train --task Cartpole --num_env 4", "Did you mean '--num_envs'"),
        ("train --task Cartpole --num_envs 0", "whole number above zero"),
        ("train --task Cartpole --num_envs 4 env.num_envs=8", "set the same thing"),
        ("train --task Cartpole --seed -1", "seed must be at least 0"),
        ("train --task Cartpole --sim_device cuda:99", "--sim_device cpu"),
        ("train --task Cartpole --rl_device tpu", "not a device"),
        ("train --task Cartpole train.learning_rat=1", "Did you mean 'learning_rate'"),
        ("train --task Cartpole rewards.uprigt=1", "Did you mean 'upright'"),
        ("train --task Cartpole train.minibatches=100000", "Lower it"),
        ("train --task Cartpole --robot a.urdf", "cannot take --robot"),
        ("train --task Cartpole --resume", "no checkpoint in"),
        ("train --task Cartpole --run_name ../x", "--run_name"),
        ("train --task Quadruped --robot gone.urdf", "no file gone.urdf"),
        ("train --task Quadruped task.feet=paw", "task.feet=PATTERN"),
        ("train --task Quadruped task.default_pose={knee:\t1}", "task.default_pose"),
        ("play", "Say what to play"),
        ("play nowhere", "no checkpoint in nowhere"),
        ("play --task Cartpole", "Train first"),
    ],
)
def test_a_mistake_gets_status_2_a_remedy_and_no_traceback(cli, arguments, message):
    error = cli(*(word.replace("\t", " ") for word in arguments.split(" ") if word), status=2).err
    assert message in error
    assert "File " not in error
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def post_physics_step(self): self.actions[:, 7]", "IndexError"),
        ("def post_physics_step(self): self.ball.set_root_state(pos=0, envs=[9])", "envs holds 9"),
        ("def post_physics_step(self) pass", "SyntaxError"),
    ],
)
def test_an_error_in_a_task_shows_its_own_frames_alone(tmp_path, monkeypatch, body, message):
    monkeypatch.chdir(tmp_path)
    command = [sys.executable, ROOT / "train.py", "--task", write_task(body), "--sim_device", "cpu"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert message in result.stderr
    frames = [line for line in result.stderr.splitlines() if line.lstrip().startswith("File ")]
    assert len(frames) == 1
    assert 'mine.py", line 3' in frames[0]


@pytest.mark.slow
def test_a_task_dropped_into_the_tasks_folder_is_found_by_name_and_reports_like_any_other(tmp_path):
    for name in ("vecrl", "tasks", "cfg"):
        shutil.copytree(ROOT / name, tmp_path / name)
    source = "import vecrl\nclass Wobbly(vecrl.load_task('Cartpole')):\n    def post_physics_step(self): 1 / 0"
    (tmp_path / "tasks/wobbly.py").write_text(source)
    command = [sys.executable, "-m", "vecrl", "train", "--task", "Wobbly", "--sim_device", "cpu"]
    result = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("File ")) == (2, 1)
    assert 'wobbly.py", line 3' in result.stderr


def test_debug_tells_once_what_would_cost_the_graph(cli, caplog):
    task = write_task("steps = 0\ndef post_physics_step(self): self.steps += 1")
    cli("train", "--task", task, "--max_iterations", 6, "--debug")
    assert caplog.text.count("self.steps is a Python value") == 1
