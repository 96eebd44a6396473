"""The log's mean return and length are right, or else absent."""

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vecrl
from tests.env.drifter import Drifter
from vecrl.env.statistics import Statistics

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder
SHORT = {"env.episode_length": 20, "train.epochs": 1, "train.minibatches": 1, "rewards.effort": 0}


class Counter(Drifter):
    """Each step earns the weight of `height`, and an episode's last step `bonus` times that more."""

    bonus = 0

    def compute_rewards(self):
        return {"height": 1.0 + self.bonus * self.reset_buf, "effort": self.actions[:, 0]}


def column(run, name="mean_return"):
    return [line[name] for line in run.history]


@pytest.mark.parametrize(("weight", "bonus", "envs_later"), [(1, 0, 64), (-1, 0, 3), (0.5, 10, 64)])
def test_staggered_first_episodes_bias_neither_the_log_nor_the_best_checkpoint(monkeypatch, weight, bonus, envs_later):
    monkeypatch.setattr(Counter, "bonus", bonus)
    settings = SHORT | {"rewards.height": weight, "train.save_interval": 1, "train.keep_checkpoints": 1}
    first = vecrl.train(Counter, num_envs=16, max_iterations=7, overrides=settings)
    run = vecrl.train(resume=first, num_envs=envs_later, max_iterations=18)
    whole = weight * (20 + bonus)
    assert column(run)[:4] == [None] * 4
    assert column(run)[6:] == [whole] * 12
    assert set(column(run, "mean_length")) == {None, 20}
    assert bonus or set(column(run, "mean_reward")) == {weight}
    assert list(run.checkpoint.parent.iterdir()) == [run.checkpoint]
    board = EventAccumulator(str(run.path)).Reload().Scalars("train/mean_return")
    assert {point.value for point in board} == {whole}


def test_a_figure_is_withdrawn_once_episodes_outlast_it():
    class Improving(Counter):
        def setup(self):
            super().setup()
            self.add_state("age")
            self.limit = 2

        def compute_terminations(self):
            self.age += 1
            return {"fell": self.age >= self.limit}

        def update_curriculum(self, iteration, metrics):
            self.limit = 2 if iteration < 3 else 99

    run = vecrl.train(Improving, num_envs=16, max_iterations=9, overrides=SHORT | {"rewards.height": 1})
    assert column(run) == [2] * 3 + [None] * 4 + [20] * 2


def test_a_resumed_run_with_another_time_out_forgets_the_old_figure():
    first = vecrl.train(Counter, num_envs=16, max_iterations=7, overrides=SHORT)
    run = vecrl.train(resume=first, max_iterations=16, overrides={"env.episode_length": 30})
    assert set(column(run, "mean_length")[7:]) == {None, 30}


def summaries(draw_lengths, time_out, iterations, num_envs=2048):
    """Of episodes that all begin together, and earn their age in each step."""
    statistics, never = Statistics(num_envs, torch.device("cpu"), time_out), torch.zeros(num_envs, dtype=torch.bool)
    ages, lengths = torch.zeros(num_envs), draw_lengths(num_envs)
    for _ in range(iterations):
        for _ in range(5):
            ages += 1
            ended = ages >= lengths
            statistics.add(ages, ended, never, {"terminations": {}, "rewards": {}, "metrics": {}})
            ages, lengths = ages * ~ended, torch.where(ended, draw_lengths(num_envs), lengths)
        yield statistics.summarize()


def test_short_episodes_that_finish_first_do_not_pass_for_the_mean():
    generator = torch.Generator().manual_seed(0)
    found = list(summaries(lambda n: 2 + 38 * torch.randint(2, (n,), generator=generator), 40, 40))
    figures = np.array([(each.mean_length, each.mean_return) for each in found])
    assert np.isnan(figures[:7]).all()
    exact = np.array([2 + 40, 3 + 820]) / 2
    np.testing.assert_allclose(figures[7:] / exact, 1, atol=0.25)  # each is as noisy as a mean of 100 episodes
    np.testing.assert_allclose(figures[7:].mean(0), exact, rtol=0.04)


def test_environments_that_keep_failing_do_not_speak_for_those_that_run_on():
    found = summaries(lambda n: 2 + 38 * (torch.arange(n) % 2), 40, 7)
    assert np.isnan([each.mean_length for each in found]).all()


def test_episodes_may_outlast_the_time_out_of_a_task_that_winds_it_back():
    assert list(summaries(lambda n: torch.full((n,), 25), 10, 8, num_envs=4))[-1].mean_length == 25
