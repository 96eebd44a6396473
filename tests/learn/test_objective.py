import copy
import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from vecrl.config.settings import TrainSettings
from vecrl.learn.cpu import CpuObjective
from vecrl.learn.networks import ActorCritic
from vecrl.learn.objective import Batch, Objective
from vecrl.learn.optimizer import Optimizer

ACTIVATIONS = ["elu", "relu", "silu", "tanh"]


def prepared(kind, inputs, layers, actions, rows, **settings):
    """The batch comes from an older policy, far enough off for the clip to matter."""
    torch.manual_seed(0)
    shape = {"actor_layers": layers, "critic_layers": layers[::-1], "value_weight": 0.7, "entropy_weight": 0.03}
    settings = TrainSettings(**shape, **settings)
    networks = ActorCritic(inputs, inputs + 2, actions, settings, 0).requires_grad_(False)
    optimizer = Optimizer(networks, 0.0)
    optimizer.parameters += 0.1 * torch.randn_like(optimizer.parameters)
    samples = 2 * rows + 11
    seen, old_log_std = 2 * torch.randn(samples, inputs), networks.log_std + 0.05 * torch.randn(actions)
    old = Normal(networks.actor(seen) + 0.3 * torch.randn(samples, actions) / actions**0.5, old_log_std.exp())
    taken = old.sample()
    log_probabilities = old.log_prob(taken).sum(1) + actions / 2 * math.log(math.tau)
    critic_seen, gains, returns = torch.randn(samples, inputs + 2), torch.randn(samples), torch.randn(samples, 1)
    critic_seen[0] *= 30
    batch = Batch(seen, critic_seen, taken, old.mean, log_probabilities, gains, returns)
    return kind(networks, settings, rows), networks, batch, old_log_std


def losses_by_autograd(networks, batch, old_log_std):
    old = Normal(batch.means, old_log_std.exp())
    new = Normal(networks.actor(batch.actor_observations), networks.log_std.exp())
    ratio = (new.log_prob(batch.actions) - old.log_prob(batch.actions)).sum(1).exp()
    clipped = torch.where(batch.advantages > 0, ratio.clamp_max(1.2), ratio.clamp_min(0.8))
    assert len(ratio) < 100 or 0.1 < (clipped != ratio).double().mean() < 0.9
    surrogate = -(clipped * batch.advantages).mean()
    value_loss = (networks.critic(batch.critic_observations) - batch.returns).square().mean()
    (surrogate + 0.7 * value_loss - 0.03 * new.entropy().sum(1).mean()).backward()
    return torch.stack([surrogate, value_loss, kl_divergence(old, new).sum(1).mean()]).float()


def assert_matches_autograd(kind, sizes, tolerance, **settings):
    objective, networks, batch, old_log_std = prepared(kind, *sizes, **settings)
    twin, rows = copy.deepcopy(networks).double().requires_grad_(True), sizes[-1]
    twin.zero_grad()
    for chosen in (torch.randperm(len(batch.actions))[:rows], torch.arange(rows // 2 + 1)):
        expected = losses_by_autograd(twin, Batch(*(part[chosen].double() for part in batch)), old_log_std.double())
        actual = objective.add_gradients(batch, chosen, old_log_std)
        torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
    for ours, theirs in zip(networks.parameters(), twin.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= tolerance * (theirs.grad.norm() + 0.1)
    for run, network, seen in (
        (objective.means, networks.actor, batch[0]),
        (objective.values, networks.critic, batch[1]),
    ):
        assert (run(seen) - network(seen)).norm() <= tolerance * network(seen).norm()
        assert run(seen[:0]).shape == network(seen[:0]).shape


@pytest.mark.parametrize("kind", [Objective, CpuObjective])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "sizes",
    [(1, (), 1, 1), (3, (1,), 2, 7), (74, (96, 64), 12, 777), (17, (33, 8, 9, 50), 19, 264), (5, (6,), 2, 9001)],
    ids=str,
)
def test_losses_and_summed_gradients_match_torchs_distributions_and_autograd(kind, activation, sizes):
    assert_matches_autograd(kind, sizes, 2e-5, activation=activation)


@pytest.mark.parametrize("activation", ["elu", "silu", "tanh"])  # rounding moves samples across ReLU's kink
def test_bfloat16_comes_near(activation):
    assert_matches_autograd(Objective, (10, (32, 16), 3, 2000), 0.1, activation=activation, precision="bfloat16")


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_nan_reaches_its_own_samples_outputs_and_the_losses(activation):
    objective, _, batch, old_log_std = prepared(CpuObjective, 5, (20,), 3, 9, activation=activation)
    batch.actor_observations[4, 2] = math.nan
    assert objective.means(batch.actor_observations).isnan().sum(1).tolist() == [3 * (row == 4) for row in range(29)]
    assert objective.add_gradients(batch, torch.arange(9), old_log_std).isnan().tolist() == [True, False, True]


def test_the_kernels_bits_do_not_depend_on_the_threads(monkeypatch):
    def results_with(threads):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        objective, networks, batch, old_log_std = prepared(CpuObjective, 10, (40,), 4, 3000)
        losses = objective.add_gradients(batch, torch.arange(3000), old_log_std)
        return losses, objective.means(batch.actor_observations), [each.grad for each in networks.parameters()]

    torch.testing.assert_close(results_with(1), results_with(5), rtol=0, atol=0)
