import shutil

import pytest

from tests.helpers import DRIFTER, TRAINED_CARTPOLE, differing, last_tensors, log_of, only_run

BLIND = "observations.dof_vel.groups=[critic]"
SMALL = ("--task", DRIFTER, "train.minibatches=2")


def test_a_blind_gru_student_balances_as_its_teacher_does_and_exports(cli):
    out = cli("distill", TRAINED_CARTPOLE, BLIND, "train.gru_size=32", "--num_envs", 128, "--max_iterations", 60).out
    assert "actor (2): dof_pos 2\n" in out
    assert "teacher (4): dof_pos 2, dof_vel 2\n" in out
    log = log_of(only_run())
    assert log[0]["mean_length"] is None or log[0]["mean_length"] < 100  # the student acts, and at first it falls
    assert log[-1]["imitation_loss"] < log[0]["imitation_loss"] / 10
    assert cli("play", "runs", "--json", "--num_envs", 64, "--export", "out").json()["mean_return"] > 480
    cli("train", "--checkpoint", "runs", "train.algorithm=ppo", "--max_iterations", 70, "--logdir", "tuned")
    assert "surrogate_loss" in log_of(only_run("tuned"))[0]
    assert cli("play", "tuned", "--json", "--num_envs", 64).json()["mean_return"] > 480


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
        ("observations.dof_pos.history=3", "its scale and history must stay"),
        ("train.target_kl=0.1", "no effect on distillation"),
        ("--resume", "Continue it with vecrl train"),
    ],
)
def test_mistakes_are_refused(cli, words, message):
    assert message in cli("distill", TRAINED_CARTPOLE, *words.split(), status=2).err


def test_distillation_needs_a_teacher(cli):
    assert "Say who teaches" in cli("distill", status=2).err
    assert "there is no teacher" in cli("train", "--task", "Cartpole", "train.algorithm=distill", status=2).err
