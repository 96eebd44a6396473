import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import same_bits
from vecrl.env.random import Random, Streams

CPU = torch.device("cpu")


def test_the_distributions_have_the_right_moments():
    random = Random(Streams(0, 20_000, CPU))
    uniform, normal, integers = random.uniform(-1, 3, 10), random.normal(2, 3, (2, 5)), random.integers(-2, 3, 10)
    assert (uniform.shape, normal.shape, integers.dtype) == ((20_000, 10), (20_000, 2, 5), torch.int64)
    assert [uniform.min(), uniform.max(), uniform.mean(), uniform.var()] == pytest.approx([-1, 3, 1, 4 / 3], abs=0.01)
    assert [normal.mean(), normal.std(), (normal > 8).float().mean() * 10] == pytest.approx([2, 3, 0.2275], abs=0.02)
    assert ((integers + 2).flatten().bincount() / 200_000).tolist() == pytest.approx([0.2] * 5, abs=0.005)


def test_columns_draws_steps_environments_and_seeds_are_uncorrelated():
    random = Random(streams := Streams(0, 20_000, CPU))
    draws = [*random.uniform(shape=3).T, random.uniform()]
    streams.advance(1)
    draws += [
        random.uniform(),
        draws[0].roll(1),
        Random(Streams(1, 20_000, CPU)).uniform(),
        Random(Streams(2**32, 20_000, CPU)).uniform(),
    ]
    assert (torch.stack(draws).corrcoef() - torch.eye(len(draws))).abs().max() < 0.03


def test_bounds_may_be_rows():
    values = Random(Streams(0, 100, CPU)).uniform([0, 10], torch.tensor([1.0, 11.0]))
    assert values.floor().unique(dim=0).tolist() == [[0, 10]]
    with pytest.raises(vecrl.VecrlError, match="does not broadcast"):
        Random(Streams(0, 100, CPU)).uniform([0, 10], 20, shape=3)


def test_an_environments_draws_depend_on_nothing_that_other_environments_do():
    few, many = (vecrl.make(Drifter, num_envs, "cpu", seed=5) for num_envs in (2, 40))
    for _ in range(25):
        many.reset_idx([7, 9])
        ours, theirs = (task.step(torch.zeros(task.num_envs, 3))[0]["actor"] for task in (few, many))
        assert same_bits(ours, theirs[:2])


def test_a_draw_in_one_hook_does_not_shift_those_in_another():
    class Gambler(Drifter):
        def post_physics_step(self):
            self.random.normal()

    tasks = [vecrl.make(task, device="cpu", overrides={"env.episode_length": 1}) for task in (Drifter, Gambler)]
    for task in tasks:
        task.step(torch.zeros(4, 3))
    assert same_bits(*(task.ball.root_lin_vel for task in tasks))


def test_each_reset_draws_afresh():
    task = vecrl.make(Drifter, device="cpu")
    first = task.ball.root_lin_vel.clone()
    task.reset()
    assert (task.ball.root_lin_vel != first).all()
