import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vecrl
from tests.helpers import DRIFTER, only_run, write_task
from vecrl.api import final_evaluation


@pytest.fixture(autouse=True)
def whole_episodes(monkeypatch):
    monkeypatch.setattr(final_evaluation, "MOST_STEPS", 5000)


def test_a_run_ends_with_the_figures_that_play_gives(cli):
    out = cli("train", "--task", DRIFTER, "--max_iterations", 2).out
    played = cli("play", "--task", DRIFTER, "--json").json()
    assert f"6 episodes without exploration: mean return {played['mean_return']:.5g} | episode length 10 |" in out
    assert json.loads((only_run() / "evaluation.json").read_text()) == {"iteration": 2, "episode_length": 10} | played
    board = EventAccumulator(str(only_run())).Reload()
    (point,) = board.Scalars("evaluation/mean_return")
    assert (point.step, point.value) == (2, pytest.approx(played["mean_return"]))
    assert len(board.Scalars("train/mean_reward")) == 2


def test_a_resumed_run_keeps_no_evaluation_of_an_older_policy(cli):
    run = vecrl.train(DRIFTER, max_iterations=1, overrides={"train.evaluation_envs": 3})
    assert run.evaluation["episodes"] == 3
    later = vecrl.train(resume=run, max_iterations=2)
    assert (run.evaluation, later.evaluation["iteration"]) == (None, 2)
    vecrl.train(resume=later, max_iterations=3, overrides={"train.evaluation_envs": None})
    assert not (run.path / "evaluation.json").exists()


def test_endless_episodes_are_cut_off_and_it_says_so(cli, monkeypatch):
    monkeypatch.setattr(final_evaluation, "MOST_STEPS", 7)
    out = cli("train", "--task", DRIFTER, "--max_iterations", 1, f"play.episode_length={10**9}").out
    assert "cut off at 7 steps" in out


def test_an_evaluation_that_fails_costs_the_run_nothing(cli, caplog):
    task = write_task("def post_physics_step(self): assert self.num_envs == 4, 'built for four'")
    assert "Saved" in cli("train", "--task", task, "--max_iterations", 1).out
    assert "evaluation failed: AssertionError: built for four" in caplog.text
