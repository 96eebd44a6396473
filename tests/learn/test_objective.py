"""The CUDA kernels run on the CPU here, and `tests/ptx` shows that a card gives the same."""

import copy
import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence

from vecrl.config.settings import TrainSettings
from vecrl.learn.cpu import CpuObjective
from vecrl.learn.cuda import CudaObjective
from vecrl.learn.loss import imitation_loss, ppo_loss
from vecrl.learn.networks import ActorCritic
from vecrl.learn.objective import Batch, Imitation, Objective
from vecrl.learn.optimizer import Optimizer

ACTIVATIONS = ["elu", "relu", "silu", "tanh"]
STEPS, GRU_SIZE = 6, 5
SETTINGS = TrainSettings(rollout_steps=STEPS, value_weight=0.7, entropy_weight=0.03)


@pytest.fixture(autouse=True)
def _no_grad():
    """As in `PPO.update`."""
    with torch.no_grad():
        yield


def prepared(kind, inputs, layers, actions, rows, create=lambda *_: None, **settings):
    """The batch comes from an older policy, far enough off for the clip to matter."""
    torch.manual_seed(0)
    settings = replace(SETTINGS, **{"actor_layers": layers, "critic_layers": layers[::-1]} | settings)
    with torch.enable_grad():
        networks = ActorCritic(inputs, inputs + 2, actions, settings, 0, create)
    networks.log_std.requires_grad_(False)
    optimizer = Optimizer(networks, 0.0)
    optimizer.parameters += 0.1 * torch.randn_like(optimizer.parameters)
    samples, memory = 2 * rows + (0 if networks.gru else 11), networks.memory_size
    seen, old_log_std = 2 * torch.randn(samples, inputs), networks.log_std + 0.05 * torch.randn(actions)
    if networks.gru:  # the rows of `Memory.for_training`, with a reset before one step in five
        seen = torch.cat([seen, torch.randn(samples, memory), torch.rand(samples, 1) > 0.2], dim=1)
    means = networks.actor(actor_inputs(networks, seen))
    old = Normal(means + 0.3 * torch.randn(samples, actions) / actions**0.5, old_log_std.exp())
    taken = old.sample()
    log_probabilities = old.log_prob(taken).sum(1) + actions / 2 * math.log(math.tau)
    critic_seen = torch.randn(samples, inputs + 2 + memory)
    advantages, returns = torch.randn(samples), torch.randn(samples, 1)
    critic_seen[0] *= 30
    batch = Batch(seen, critic_seen, taken, old.mean, log_probabilities, advantages, returns)
    return kind(networks, settings, rows), networks, batch, old_log_std


def actor_inputs(networks, rows):
    """With a GRU, each environment is replayed step by step, as it acted."""
    if not networks.gru:
        return rows
    observations, states, masks = rows.unflatten(0, (STEPS, -1)).split([networks.gru.input_size, GRU_SIZE, 1], dim=2)
    state, inputs = states[0], []
    for step in range(STEPS):
        state = networks.gru(observations[step], torch.where(masks[step] > 0, state, 0))
        joined = torch.cat([observations[step], state], dim=1)
        inputs.append(joined)
    return torch.cat(inputs)


def minibatches(networks, samples, rows):
    if not networks.gru:
        return torch.randperm(samples)[:rows], torch.arange(rows // 2 + 1)
    by_env = torch.arange(samples).view(STEPS, -1)
    return by_env[:, torch.randperm(samples // STEPS)[: rows // STEPS]].flatten(), by_env[:, :3].flatten()


@torch.enable_grad()
def losses_by_autograd(kind, networks, batch, old_log_std):
    old = Normal(batch.means, old_log_std.exp())
    new = Normal(networks.actor(actor_inputs(networks, batch.actor_observations)), networks.log_std.exp())
    values = networks.critic(batch.critic_observations)
    if kind is Imitation:
        loss = imitation_loss(new, values, batch, SETTINGS)
    else:
        loss = ppo_loss(new, old, values, batch, SETTINGS)
        ratio = (new.log_prob(batch.actions) - old.log_prob(batch.actions)).sum(1).exp()
        is_clipped = torch.where(batch.advantages > 0, ratio > 1.2, ratio < 0.8)
        assert len(ratio) < 100 or 0.1 < is_clipped.double().mean() < 0.9
    loss.total.backward()
    return torch.stack([loss.policy, loss.value, kl_divergence(old, new).sum(1).mean()]).float()


def assert_matches_autograd(kind, sizes, tolerance, **settings):
    objective, networks, batch, old_log_std = prepared(kind, *sizes, **settings)
    twin = copy.deepcopy(networks).double().requires_grad_(True)
    for parameter in twin.parameters():
        parameter.grad = torch.zeros_like(parameter)
    for chosen in minibatches(networks, len(batch.actions), sizes[-1]):
        samples = Batch(*(part[chosen].double() for part in batch))
        expected = losses_by_autograd(kind, twin, samples, old_log_std.double())
        actual = objective.add_gradients(batch, chosen, old_log_std)
        torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
    for ours, theirs in zip(networks.parameters(), twin.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= tolerance * (theirs.grad.norm() + 0.1)
    for run, network, seen in (
        (objective.means, networks.actor, actor_inputs(networks, batch[0])),
        (objective.values, networks.critic, batch[1]),
    ):
        assert (run(seen) - network(seen)).norm() <= tolerance * network(seen).norm()
        assert run(seen[:0]).shape == network(seen[:0]).shape


@pytest.mark.parametrize("kind", [Objective, CpuObjective, CudaObjective, Imitation])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "sizes",
    [(1, (), 1, 1), (3, (1,), 2, 7), (74, (96, 64), 12, 777), (17, (33, 8, 9, 50), 19, 264), (5, (6,), 2, 9001)],
    ids=str,
)
def test_losses_and_summed_gradients_match_the_reference(kind, activation, sizes):
    assert_matches_autograd(kind, sizes, 2e-5, activation=activation)


@pytest.mark.parametrize("kind", [Objective, Imitation])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_gru_matches_the_reference_across_resets(kind, activation):
    assert_matches_autograd(kind, (7, (16, 8), 3, 40 * STEPS), 2e-5, activation=activation, gru_size=GRU_SIZE)


@pytest.mark.parametrize("kind", [Objective, Imitation])
@pytest.mark.parametrize("gru_size", [None, GRU_SIZE])
@pytest.mark.parametrize("roles", [["actor"], ["critic"], ["actor", "critic"]], ids=str)
def test_a_tasks_own_networks_match_the_reference(kind, gru_size, roles):
    def create(role, inputs, outputs):
        network = nn.Sequential(nn.Linear(inputs, 12), nn.LayerNorm(12), nn.GELU(), nn.Linear(12, outputs))
        return network if role in roles else None

    assert_matches_autograd(kind, (7, (16,), 3, 40 * STEPS), 2e-5, create=create, gru_size=gru_size)


@pytest.mark.parametrize("activation", ["elu", "silu", "tanh"])  # rounding moves samples across ReLU's kink
def test_bfloat16_comes_near(activation):
    assert_matches_autograd(Objective, (10, (32, 16), 3, 2000), 0.1, activation=activation, precision="bfloat16")


@pytest.mark.parametrize("critic_layers", [(), (7,), (5, 4, 3)], ids=str)
@pytest.mark.parametrize("kind", [CpuObjective, CudaObjective])
def test_the_networks_may_differ_in_depth(kind, critic_layers):
    assert_matches_autograd(kind, (6, (8, 12), 3, 300), 2e-5, activation="silu", critic_layers=critic_layers)


@pytest.mark.parametrize("kind", [CpuObjective, CudaObjective])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_nan_reaches_its_own_samples_outputs_and_the_losses(kind, activation):
    objective, _, batch, old_log_std = prepared(kind, 5, (20,), 3, 9, activation=activation)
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
