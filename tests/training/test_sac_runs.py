import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import vecrl
from tests.helpers import DRIFTER, differing, last_tensors, log_of, only_run, write_task
from tests.training.test_ranks import TRAIN, last_checkpoint, run_ranks
from vecrl.env.loader import load_task, task_settings
from vecrl.learn.sac.replay import NEXT_ROW, NO_ACTION

SMALL = ("train.algorithm=sac", "train.sac.buffer_steps=30", "train.sac.warmup_steps=4", "train.epochs=2")
DRIFT = ("train", "--task", DRIFTER)
START = (*DRIFT, *SMALL, "--num_envs", 16, "env.episode_length=7")


def buffer(logdir="runs"):
    return load_file(only_run(logdir) / "checkpoints/bulk.tensors")


@pytest.mark.slow
def test_it_balances_a_pole_and_its_export_and_student_do_too(cli):
    cli("train", "--task", "Cartpole", "train.algorithm=sac")
    played = cli("play", "runs", "--json", "--num_envs", 32, "--export", "out", "--report", "report", "--no_sweep")
    assert played.json()["mean_return"] > 450
    assert Path("report/report.html").exists()
    assert cli("play", "runs", "--json", "--num_envs", 4, "--engine", "mujoco").json()["mean_return"] > 450
    cli("distill", only_run(), "--logdir", "students", "--max_iterations", 15)
    assert cli("play", "students", "--json", "--num_envs", 32).json()["mean_return"] > 450


def test_it_resumes_exactly_and_saves_its_buffer_once(cli, caplog):
    out = cli(*START, "--max_iterations", 12, "--logdir", "whole", "train.save_interval=4").out
    assert out.index("Replay buffer: 30 steps of 16 environments") < out.index("iteration 1/")
    cli(*START, "--max_iterations", 9)
    cli(*DRIFT, "--resume", "--max_iterations", 12)
    assert differing(last_tensors("whole"), last_tensors()) == differing(buffer("whole"), buffer()) == []
    assert buffer()["counts"].min() > 30
    assert not any("rows" in name for name in last_tensors())
    assert "empty" not in caplog.text
    assert {"value_loss", "mean_value", "temperature", "action_noise"} <= log_of(only_run())[-1].keys()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("rewards.height=7", "rewards.height"),
        ("env.num_envs=8", "env.num_envs"),
        ("train.sac.buffer_steps=40", "its size changed"),
        ("removed", "no whole bulk.tensors"),
        ("damaged", "no whole bulk.tensors"),
    ],
)
def test_a_buffer_that_no_longer_holds_is_dropped_with_its_reason(cli, caplog, change, cause):
    cli(*START, "--max_iterations", 3)
    file = only_run() / "checkpoints/bulk.tensors"
    if change == "removed":
        file.unlink()
    elif change == "damaged":
        file.write_bytes(file.read_bytes()[:-40] + b"\xff" * 40)
    cli(*DRIFT, "--resume", "--max_iterations", 4, *[change] * ("=" in change))
    assert f"The replay buffer starts empty, since {cause}" in caplog.text
    assert buffer()["counts"].max() <= 5


def test_a_run_says_when_it_will_learn_and_one_that_starts_from_another_takes_its_own_rewards(cli, caplog):
    start = (*DRIFT, "train.algorithm=sac", "train.sac.buffer_steps=80", "train.epochs=2", "--num_envs", 16)
    cli(*start, "--max_iterations", 6)
    start = (*start, "--init_from", only_run(), "env.episode_length=1000")
    own = ("train.sac.initial_temperature=5", "rewards.height=0.002", "rewards.effort=-0.0005")
    assert "Learning starts in iteration 5," in cli(*start, *own, "--max_iterations", 6, "--logdir", "next").out
    log = log_of(only_run("next"))
    assert [line["learning_rate"] > 0 for line in log] == [False] * 4 + [True] * 2
    assert (log[0]["temperature"], "learns nothing" in caplog.text) == (5, False)
    ranges = [last_tensors(logdir)["learner/value_range"].sum() for logdir in ("runs", "next")]
    assert ranges[1] < 0.1 * ranges[0]
    cli(*start, "--max_iterations", 4, "--logdir", "short")
    assert "learns nothing" in caplog.text


def test_a_failure_keeps_the_buffer_and_no_step_leads_across_it(cli, caplog):
    settings = {"train.algorithm": "sac", "train.sac.buffer_steps": 60, "train.epochs": 2, "env.episode_length": 10**6}
    with pytest.raises(ZeroDivisionError):
        vecrl.train(DRIFTER, num_envs=16, overrides=settings, callback=lambda line: 1 // (line["iteration"] - 5) > 9)
    before = {name: tensor.clone() for name, tensor in buffer().items()}
    cli(*DRIFT, "--resume", "--max_iterations", 6)
    assert "empty" not in caplog.text
    assert before["counts"].tolist() == [20] * 16
    assert torch.equal(buffer()["rows"][:, :21], before["rows"][:, :21])
    assert buffer()["marks"][:, 19:22, 1].tolist() == [[NEXT_ROW, NO_ACTION, NEXT_ROW]] * 16


def test_a_checkpoint_plays_and_starts_another_run_without_its_buffer(cli):
    cli(*START, "--max_iterations", 3)
    alone = shutil.copy(max(only_run().glob("checkpoints/*.safetensors")), "alone.safetensors")
    assert cli("play", alone, "--task", DRIFTER, "--json", "--num_envs", 2).json()["episodes"] == 2
    cli(*DRIFT, "--init_from", alone, "--max_iterations", 1, "--logdir", "next", "--num_envs", 4)
    name = "learner/networks/averaged_actor.0.weight"
    assert torch.equal(vecrl.Run("next", DRIFTER).policy("cpu").actor[0][0].weight, load_file(alone)[name])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("train.sac.bins=5",), "acts only with train.algorithm=sac"),
        ((*SMALL, "train.clip_ratio=0.1"), "train.clip_ratio has no effect on SAC"),
        ((*SMALL, "train.gru_size=8"), "train.gru_size has no effect on SAC"),
        ((*SMALL, "train.gamma=1"), "no bound"),
        ((*SMALL, "train.sac.action_range=50"), "clips actions"),
        (("train.algorithm=sac", "train.sac.buffer_steps=5"), "at least 13"),
        (("train.algorithm=sac", "train.sac.buffer_steps=100000000000"), "Lower train.sac.buffer_steps"),
    ],
)
def test_a_setting_that_cannot_act_is_refused_before_anything_is_written(cli, words, message):
    assert message in cli(*DRIFT, *words, status=2).err
    assert not Path("runs").exists()


def test_a_run_keeps_its_algorithm_and_its_networks(cli):
    cli(*START, "--max_iterations", 1)
    resume = (*DRIFT, "--resume", "--max_iterations", 2)
    assert "has other networks" in cli(*resume, "train.algorithm=ppo", status=2).err
    assert "part of the saved networks" in cli(*resume, "train.sac.bins=9", status=2).err
    own = write_task(
        "def create_learner_network(self, role, inputs, outputs, _): return torch.nn.Linear(inputs, outputs)"
    )
    assert "SAC trains only its own" in cli("train", "--task", own, *SMALL, status=2).err


def test_sacs_defaults_replace_what_was_tuned_for_ppo_but_not_what_was_chosen_for_sac(cli):
    def train_settings(yaml, **overrides):
        Path("mine.yaml").write_text(yaml)
        return task_settings(load_task(write_task("pass")), {f"train.{k}": v for k, v in overrides.items()}).train

    tuned = "train: {epochs: 3, gamma: 0.9, target_kl: 0.5}\nwith_sac: {train: {minibatches: 7}}"
    ppo, sac = train_settings(tuned), train_settings(tuned, algorithm="sac")
    assert (ppo.epochs, ppo.target_kl, ppo.minibatches != 7) == (3, 0.5, True)
    assert (sac.epochs != 3, sac.target_kl != 0.5, sac.minibatches, sac.gamma) == (True, True, 7, 0.9)
    assert train_settings(tuned, algorithm="sac", minibatches=5).minibatches == 5
    assert train_settings("train: {algorithm: sac, epochs: 3}").epochs == 3


@pytest.mark.slow
def test_two_ranks_share_one_learner_and_resume_exactly_with_a_buffer_each(cli):
    train = [*TRAIN, "--task", DRIFTER, *SMALL]
    for words in (
        ["--max_iterations", 5, "--logdir", "whole"],
        ["--max_iterations", 3],
        ["--resume", "--max_iterations", 5],
    ):
        results = run_ranks(*train, *words)
        assert [status for _, _, status in results] == [0, 0], results
    assert differing(last_checkpoint("whole"), last_checkpoint()) == differing(buffer("whole"), buffer()) == []
    assert not torch.equal(buffer()["rows"], buffer()["rank_1/rows"])
    assert last_checkpoint()["learner/networks/actor_normalizer.count"] == 2 * 16 * 4 * 5
