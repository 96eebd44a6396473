import math

import pytest
import torch

import vecrl
from tests.helpers import ROOT, G, differing, last_tensors, log_of, only_run, write_task
from vecrl.config.built_in import built_in_tasks

SIGNED = {"forward", "turn"}  # the reward terms that may have either sign


@pytest.mark.parametrize("task", built_in_tasks())
def test_it_trains_resumes_exactly_and_plays(cli, task):
    train = ["train", "--task", task, "--num_envs", 16, "env.episode_length=20"]
    train += ["task.terrain={stairs_up: 1}"] * (task == "QuadrupedRough")
    cli(*train, "--max_iterations", 3, "--logdir", "whole")
    cli(*train, "--max_iterations", 2)
    cli("train", "--task", task, "--resume", "--max_iterations", 3)
    assert differing(last_tensors("whole"), last_tensors()) == []
    result = cli("play", "runs", "--json", "--num_envs", 60, "play.episode_length=10").json()
    assert result["episodes"] == 60
    trained = log_of(only_run())[-1]
    assert result["reward_shares"].keys() == trained["rewards"].keys()
    for name, share in result["reward_shares"].items():
        assert share * trained["reward_weights"][name] >= 0 or name in SIGNED, name
    assert math.copysign(1, sum(result["reward_shares"].values())) == math.copysign(1, result["mean_return"])
    assert ("success/stairs_down/6" in result["metrics"]) == (task == "QuadrupedRough")


def test_reward_shares_are_each_terms_part_of_all_that_was_earned_or_lost(cli):
    terms = "def compute_rewards(self): return dict.fromkeys(('height', 'effort'), torch.ones(self.num_envs))"
    task = ("--task", write_task(terms))
    cli("train", *task, "--max_iterations", 1, "rewards.height=3", "rewards.effort=-1")
    assert cli("play", *task, "--json", "--num_envs", 2).json()["reward_shares"] == {"height": 0.75, "effort": -0.25}


@pytest.mark.slow
def test_a_quadruped_checkpoint_of_format_1_keeps_its_behaviour(cli, caplog):
    checkpoint = ROOT / "tests/data/quadruped_format_1.safetensors"
    result = cli("play", checkpoint, "--json", "--num_envs", 4).json()
    assert result["metrics"]["lin_vel_error"] == pytest.approx(0.80460, abs=1e-4)  # as the release that saved it gave
    assert result["mean_return"] == pytest.approx(473.9, rel=0.01)
    cli("train", "--checkpoint", checkpoint, "--max_iterations", 3)
    assert "afresh" not in caplog.text


def test_jump_height_is_the_peak_above_standing():
    task = vecrl.make("QuadrupedJump", 1, "cpu", overrides={"task.start_noise": 0})
    task.robot.set_root_state(pos=(0, 0, task.height + 0.05), lin_vel=(0, 0, 2))
    for _ in range(100):
        metrics = task.step(torch.zeros(1, 12))[4]["metrics"]
    assert metrics["jump_height"][0].item() == pytest.approx(0.05 + 2**2 / (2 * G), abs=0.01)
    assert [metrics[name][0].item() for name in ("landing_rate", "fall_rate")] == [1, 0]


def test_a_ball_scores_at_a_marker_that_nothing_moves():
    task = vecrl.make("QuadrupedBall", 2, "cpu")
    task.goal.set_root_state(pos=[(5, 0, 0), (0, 0, 0)])
    task.ball.set_root_state(pos=(4, 0, 0.18), lin_vel=(3, 0, 0))
    for _ in range(50):
        _, _, terminated, truncated, info = task.step(torch.zeros(2, 12))
        if truncated.any():
            break
    assert (truncated.tolist(), terminated.tolist()) == ([True, False], [False, False])
    assert info["metrics"]["score_rate"][0].tolist() == [1, 0]
    assert task.goal.root_pos[1].tolist() == [0, 0, 0]
    assert 1 <= math.hypot(*task.ball.root_pos[0, :2]) <= 2


def test_the_task_files_are_short():
    def code_lines(*names):
        return sum(bool(line.strip()) for name in names for line in (ROOT / name).read_text().splitlines())

    assert code_lines("tasks/cartpole.py", "cfg/cartpole.yaml") <= 65
    assert len((ROOT / "tasks/quadruped.py").read_text().splitlines()) <= 200
