from types import SimpleNamespace

import numpy as np
import pytest
import torch

import vecrl
from tests.env.drifter import Drifter


def observing(effect, after):
    class Careless(Drifter):
        def setup(self):
            super().setup()
            self.add_state("count")
            self.last, self.calls, self.array = torch.zeros(self.num_envs, 3), 0, np.zeros(2)
            self.filter = SimpleNamespace(sums={"pos": torch.zeros(3)}, steps=0)

        def compute_observations(self):
            if self.progress_buf[0] >= after:
                effect(self)
            return super().compute_observations()

    task = vecrl.make(Careless, 2, "cpu", overrides={"env.episode_length": 100})
    for _ in range(10):
        task.step(torch.zeros(2, 3))


@pytest.mark.parametrize(
    ("effect", "after", "name"),
    [
        (lambda task: task.count.add_(1), 9, "self.count"),
        (lambda task: task.last[:, :1].copy_(task.ball.root_pos[:, :1]), 9, "self.last"),
        (lambda task: setattr(task, "last", task.ball.root_pos.clone()), 9, "self.last"),
        (lambda task: setattr(task, "calls", task.calls + 1), 9, "self.calls"),
        (lambda task: task.filter.sums["pos"].mul_(0.9), 9, "self.filter.sums"),
        (lambda task: task.ball.set_root_state(lin_vel=0), 9, "the simulator's state"),
        (lambda task: setattr(task.filter, "steps", task.filter.steps + 1), 0, "self.filter.steps"),
        (lambda task: task.array.__iadd__(1), 0, "self.array"),
    ],
)
def test_observations_that_change_state_are_an_error_that_names_it(effect, after, name):
    with pytest.raises(vecrl.VecrlError, match=f"compute_observations changes {name}, but"):
        observing(effect, after)


def test_the_first_call_may_fill_a_cache():
    observing(lambda task: vars(task).setdefault("constant", torch.ones(3)), 0)
