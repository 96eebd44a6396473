"""What users stored with commit 0792a7c keeps working.

That commit wrote the archive: three runs of 3 iterations, their exports, what its `play --json` printed, the line of a
fourth iteration, and its own tasks. The Quadruped's robot file is gone, and Mine has a GRU and a curriculum.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import vecrl
from tests.helpers import ROOT, differing, log_of, only_run
from vecrl.config.built_in import built_in_tasks
from vecrl.deploy import runner
from vecrl.runs.checkpoint import read_checkpoint

RUNS = {"Cartpole": (), "Quadruped": (), "Mine": ("--task", "mine.py")}
ITS_TASKS = ("Ant", "Biped", "Cartpole", "Humanoid", "Quadruped", "QuadrupedBall", "QuadrupedJump", "QuadrupedRough")
# The changelog's steps. The files of the other tasks extend today's Quadruped, and so get its defaults.
AS_RELEASED = {
    "Quadruped": [
        *(f"task.{name}=false" for name in ("self_collision", "pause_clock", "gentle_swing")),
        *(f"task.{name}=0" for name in ("landing_cost", "stop_cost")),
        *(f"observations.{name}={{bias: 0, delay: [0, 0]}}" for name in ("ang_vel", "gravity", "dof_pos", "dof_vel")),
    ],
    "Biped": [
        "task={landing_cost: 15, action_scale: 0.25}",
        "rewards={track_lin_vel: 3, in_step: 2, foot_height: -2, collision: -0.5}",
    ],
    "QuadrupedRough": ["task.landing_cost=15", "task.gentle_swing=true"],
}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(ROOT / "tests/data/stored_by_0792a7c.tar.xz") as archive:
        archive.extractall(filter="data")
    shutil.copytree(ROOT / "tasks/assets", "tasks/assets")


def expected(name, kind):
    return json.loads(Path(f"expected/{name}.{kind}.json").read_text())


@pytest.mark.parametrize("name", RUNS)
def test_a_run_plays_and_exports_as_it_did(cli, name):
    as_then = ["task.max_force=400"] * (name == "Mine")  # that release played a curriculum's first value
    play = ("play", f"runs/{name}", *RUNS[name], "--num_envs", 8, "play.episode_length=30", *as_then)
    result, then = cli(*play, "--json", "--export", "out").json(), expected(name, "play")
    assert result["mean_return"] == pytest.approx(then["mean_return"], rel=1e-3)
    assert result["reward_shares"] == pytest.approx(then["reward_shares"], abs=1e-3)

    new, old = (json.loads(Path(folder, "manifest.json").read_text()) for folder in ("out", f"exports/{name}"))
    assert [new[part] == old[part] for part in ("joints", "observations", "actions")] == [True] * 3
    new, old = (np.load(f"{folder}/reference.npz")["outputs"][:10] for folder in ("out", f"exports/{name}"))
    np.testing.assert_allclose(new, old, atol=1e-3)


def test_an_edit_of_a_runs_code_is_named_from_its_copy(caplog):
    vecrl.Run("runs/Mine", "mine.py").policy()
    assert "has changed" not in caplog.text
    with Path("mine.py").open("a") as file:
        file.write("\n    def pre_physics_step(self, actions): super().pre_physics_step(-actions)\n")
    vecrl.Run("runs/Mine", "mine.py").policy()
    assert "trained: Mine.pre_physics_step in mine.py." in caplog.text


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_in_its_folder_as_it_would_have(cli, caplog, name):
    cli("train", *(RUNS[name] or ("--task", name)), "--resume", "--max_iterations", 4, "--sim_device", "cpu")
    (folder,) = Path("runs", name).iterdir()
    *earlier, line = log_of(folder)
    assert (len(earlier), "afresh" in caplog.text) == (3, False)
    for key in ("env_steps", "surrogate_loss", "value_loss", "learning_rate", "rewards"):
        assert (line[key] or 0) == pytest.approx(expected(name, "resumed")[key] or 0, rel=1e-3, abs=1e-5)
    assert vecrl.Run(folder).iteration == 4


@pytest.mark.parametrize("name", RUNS)
def test_todays_runner_reproduces_an_export(name):
    assert runner.check(Path("exports", name)) <= runner.TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize("name", ITS_TASKS)
def test_its_task_files_and_yaml_train_as_a_users_with_the_bits_of_the_built_in_task(cli, name):
    small = ("--num_envs", 8, "--max_iterations", 2, "--sim_device", "cpu", "train.symmetry=false")
    if name == "QuadrupedBall":  # today's takes its sines in double precision, for the same bits on every device
        file = Path("tasks/quadruped_ball.py")
        text = file.read_text().replace("uniform(0, math.tau)", "uniform(0, math.tau).double()")
        file.write_text(text.replace("0 * angle], dim=1)", "0 * angle], dim=1).float()"))
    cli("train", "--task", f"tasks/{built_in_tasks()[name].name}", *small, "--logdir", "theirs")
    cli("train", "--task", name, *small, "--logdir", "ours", *AS_RELEASED.get(name, ()))
    theirs, ours = (read_checkpoint(*only_run(logdir).glob("checkpoints/*")) for logdir in ("theirs", "ours"))
    assert differing(theirs.tensors, {key: ours.tensors[key] for key in theirs.tensors}) == []


def test_a_run_from_before_a_setting_existed_keeps_the_meaning_that_it_had():
    cfg = vecrl.Run(ROOT / "tests/data/quadruped_format_1.safetensors").make_task(1, "cpu").cfg
    assert (cfg.delay, cfg.corner_speed, cfg.joint_friction, cfg.reward_scales) == (0, 1, 0, {})
