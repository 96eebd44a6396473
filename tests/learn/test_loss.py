"""The reference losses against closed forms."""

import math

import pytest
import torch
from torch.distributions import Normal

from vecrl.config.settings import TrainSettings
from vecrl.learn.loss import imitation_loss, ppo_loss
from vecrl.learn.objective import Batch

SETTINGS = TrainSettings(clip_ratio=0.25, value_weight=0.7, entropy_weight=0.03)
VALUES, RETURNS, VALUE_LOSS = torch.tensor([[1.0], [2.0]]), torch.tensor([[0.0], [5.0]]), (1 + 9) / 2


def batch_of(**parts):
    return Batch(**dict.fromkeys(Batch._fields) | parts | {"returns": RETURNS})


@pytest.mark.parametrize(
    ("ratio", "advantage", "surrogate", "is_clipped"),
    [
        (0.5, 2.0, 1.0, False),
        (1.1, 2.0, 2.2, False),
        (1.5, 2.0, 2.5, True),
        (0.5, -2.0, -1.5, True),
        (0.9, -2.0, -1.8, False),
        (1.5, -2.0, -3.0, False),
    ],
)
def test_ppos_loss_and_gradient_on_each_piece_of_the_clipped_surrogate(ratio, advantage, surrogate, is_clipped):
    # Three actions at the means of both policies: the ratio is the cube of the old deviation over the new.
    actions, log_std = torch.zeros(2, 3), torch.full((3,), -math.log(ratio) / 3, requires_grad=True)
    batch = batch_of(actions=actions, advantages=torch.full((2,), advantage))
    loss = ppo_loss(Normal(actions, log_std.exp()), Normal(actions, 1.0), VALUES, batch, SETTINGS)
    entropy = 1.5 * math.log(math.tau * math.e) - math.log(ratio)
    expected = [-surrogate + 0.7 * VALUE_LOSS - 0.03 * entropy, -surrogate, VALUE_LOSS]
    assert torch.stack(loss).tolist() == pytest.approx(expected, abs=1e-5)
    loss.total.backward()
    assert log_std.grad.tolist() == pytest.approx([(0 if is_clipped else surrogate) - 0.03] * 3, abs=1e-5)


def test_the_imitation_loss_is_a_mean_over_samples_and_actions():
    batch = batch_of(actions=torch.tensor([[2.0, 1.0], [4.0, -1.0]]))
    loss = imitation_loss(Normal(torch.ones(2, 2), 0.5), VALUES, batch, SETTINGS)
    assert torch.stack(loss).tolist() == pytest.approx([14 / 4 + 0.7 * VALUE_LOSS, 14 / 4, VALUE_LOSS])
