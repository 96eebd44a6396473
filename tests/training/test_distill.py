import shutil

import pytest
import torch

from tests.helpers import DRIFTER, ROOT, TRAINED_CARTPOLE, differing, last_tensors, log_of, only_run, write_task
from vecrl.learn.ppo import PPO

BLIND = "observations.dof_vel.groups=[critic]"
SMALL = ("--task", DRIFTER, "train.minibatches=2")


@pytest.mark.slow
def test_a_blind_gru_student_balances_as_its_teacher_does_and_exports(cli):
    out = cli("distill", TRAINED_CARTPOLE, BLIND, "train.gru_size=32", "--num_envs", 128, "--max_iterations", 60).out
    assert "actor (2): dof_pos 2\n" in out
    assert "teacher (4): dof_pos 2, dof_vel 2\n" in out
    log = log_of(only_run())
    assert log[-1]["imitation_loss"] < log[0]["imitation_loss"] / 10
    assert cli("play", "runs", "--json", "--num_envs", 64, "--export", "out").json()["mean_return"] > 480
    cli("train", "--checkpoint", "runs", "train.algorithm=ppo", "--max_iterations", 70, "--logdir", "tuned")
    assert max(line["kl"] for line in log_of(only_run("tuned"))) < 0.05
    assert cli("play", "tuned", "--json", "--num_envs", 64).json()["mean_return"] > 480


def test_the_student_drives_so_one_that_cannot_learn_keeps_falling(cli):
    cli("distill", TRAINED_CARTPOLE, "train.learning_rate=1e-12", "--num_envs", 16, "--max_iterations", 10)
    lengths = [line["mean_length"] for line in log_of(only_run()) if line["mean_length"]]
    assert max(lengths) < 100  # the teacher would not fall once in these 240 steps


def test_a_student_with_its_own_network_and_a_longer_history_gets_the_same_labels(cli, monkeypatch):
    labels, collect = [], PPO.collect
    monkeypatch.setattr(PPO, "collect", lambda *both: (collect(*both), labels.append(both[0].teacher_actions.clone())))
    hook = "def create_learner_network(self, role, inputs, outputs, columns): return torch.nn.Linear(inputs, outputs)"
    unmoved = write_task(f"def pre_physics_step(self, actions): pass\n{hook}", base="Cartpole")
    distill = ("distill", TRAINED_CARTPOLE, "--task", unmoved, "--num_envs", 8, "--max_iterations", 1)
    cli(*distill, "--logdir", "plain")
    assert "actor (8): dof_pos 2x3" in cli(*distill, "observations.dof_pos.history=3").out
    assert labels[0].std() > 0.01
    torch.testing.assert_close(*labels)
    cli("train", "--task", unmoved, "--resume", "--max_iterations", 2)
    cli("distill", "runs", *distill[2:], "--logdir", "grandchild")


@pytest.mark.slow
def test_a_student_of_format_1_plays_and_resumes(cli):
    checkpoint = ROOT / "tests/data/student_format_1.safetensors"
    assert cli("play", checkpoint, "--json", "--num_envs", 16).json()["mean_return"] > 480
    cli("train", "--checkpoint", checkpoint, "--max_iterations", 1000, "--max_seconds", 1e-6)
    assert log_of(only_run())[0]["imitation_loss"] < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("teachers_memory", ["null", 5])
def test_a_student_resumes_exactly_without_its_teachers_run(cli, teachers_memory):
    groups = "observations.pos.groups=[actor,critic,student]"
    cli("train", *SMALL, "--max_iterations", 1, "--logdir", "teacher", groups, f"train.gru_size={teachers_memory}")
    assert "actor (3): pos 3\n" in cli("distill", "teacher", *SMALL, "--max_iterations", 4, "--logdir", "whole").out
    cli("distill", "teacher", *SMALL, "--max_iterations", 2)
    shutil.rmtree("teacher")
    cli("train", "--task", DRIFTER, "--resume", "--max_iterations", 4)
    assert differing(last_tensors("whole"), last_tensors()) == []
    cli("train", "--task", DRIFTER, "--resume", "--max_iterations", 5, "train.algorithm=ppo")
    assert not any(name.startswith("teacher/") for name in last_tensors())
    cli("distill", "whole", *SMALL, "--max_iterations", 1, "--logdir", "grandchild")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--group studnet", "No term is in the group"),
        ("observations.dof_pos.scale=3", "its scale must stay"),
        ("observations.dof_pos.noise=3", "its noise, bias and delay cannot grow"),
        ("train.target_kl=0.1", "no effect on distillation"),
        ("--resume", "Continue it with vecrl train"),
    ],
)
def test_mistakes_are_refused(cli, words, message):
    assert message in cli("distill", TRAINED_CARTPOLE, *words.split(), status=2).err


def test_distillation_needs_a_teacher(cli):
    assert "Say who teaches" in cli("distill", status=2).err
    assert "there is no teacher" in cli("train", "--task", "Cartpole", "train.algorithm=distill", status=2).err
