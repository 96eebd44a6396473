"""The learner's CUDA kernels, as PTX, give the bits that they give on a CPU, where `tests/learn` checks them."""

import pytest
import torch

import vecrl
from tests.helpers import DRIFTER
from tests.ptx.card import Card
from vecrl.learn import cuda, ppo
from vecrl.learn.backends import Backend
from vecrl.learn.symmetry import Mirror
from vecrl.training.training import Training

pytestmark = [pytest.mark.ptx, pytest.mark.slow]

KERNELS = {"store_and_begin", "finish_and_sample", "gather", "activate", "find_losses", "add_totals"}
KERNELS |= {"update_moments", "begin_rounds", "move"}


class Between:
    """Keeps the task's own kernels off the card, which saves compiling them."""

    def __init__(self, env, card):
        self._env, self._card = env, card

    def step(self, actions):
        self._card.close()
        try:
            return self._env.step(actions)
        finally:
            self._card.__enter__()


@pytest.mark.parametrize("activation", ["elu", "relu", "silu", "tanh"])
def test_a_training_gives_the_bits_of_the_cpu(monkeypatch, activation):
    backend = Backend(cuda.CudaActing, cuda.CudaObjective, cuda.CudaOptimizer)
    monkeypatch.setattr(ppo, "backend_for", lambda *_: backend)
    train = {"actor_layers": [11, 8], "critic_layers": [5], "optimizer": "muon", "minibatches": 3}
    overrides = {"train": train | {"activation": activation, "learning_rate": 0.05}, "env.episode_length": 3}
    task = vecrl.make(DRIFTER, 67, "cpu", num_threads=1, overrides=overrides)
    training = Training(task, task.device)
    training.run_iteration()
    with Card(task.sim) as card:
        training.learner.collect(Between(training.env, card))
        training.learner.update()
    assert card.programs.keys() == KERNELS
    assert {"final_observations", "for_task", "gradient", "stack", "parameters"} <= card.changed
    assert card.share_run("move") > 0.5


def test_tying_gives_the_bits_of_torch():
    mirror = Mirror(torch.tensor([1, 0, 2, 3, 5, 4]), torch.tensor([1.0, 1, 1, -1, -1, -1]))
    values = torch.randn(6, generator=torch.Generator().manual_seed(0))
    mirror.project(expected := values.clone())
    with Card() as card:
        cuda.project(mirror, values)
    assert (card.programs.keys(), values.tolist()) == ({"tie"}, expected.tolist())
