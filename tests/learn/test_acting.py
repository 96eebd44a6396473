"""The kernels of a rollout, against the networks as torch runs them. Those for CUDA run on the CPU here."""

import pytest
import torch
from torch.distributions import Normal

from vecrl.config.settings import TrainSettings
from vecrl.learn import cpu
from vecrl.learn.acting import Acting
from vecrl.learn.cuda import CudaActing
from vecrl.learn.networks import ActorCritic
from vecrl.learn.normalizer import Normalizer, moments
from vecrl.learn.optimizer import Optimizer
from vecrl.learn.outliers import peaks_of
from vecrl.learn.rollout import Outcome, Rollout

STEPS = 3
LAYOUTS = {
    "contiguous": lambda tensor: tensor,
    "environments last": lambda tensor: tensor.movedim(0, -1).contiguous().movedim(-1, 0),
    "with gaps": lambda tensor: torch.stack([tensor, tensor], -1)[..., 0],
    "of another type": lambda tensor: tensor.double(),
}


@torch.no_grad()
def rolled_out(kind, layout, envs, inputs, layers, actions, **settings):
    """Returns the networks, the rollout, its noise, and each step's outcome and actions."""
    torch.manual_seed(0)
    networks = ActorCritic(inputs, inputs + 9, actions, TrainSettings(actor_layers=layers, **settings), 0)
    parameters = Optimizer(networks, 0.0).parameters
    parameters += 0.1 * torch.randn_like(parameters)
    networks.actor_normalizer.update(1 + 0.3 * torch.randn(50, inputs))  # so narrow that the clip matters

    def outcome():
        actor, critic, final = (LAYOUTS[layout](torch.randn(envs, inputs + more)) for more in (0, 9, 9))
        ends = map(LAYOUTS[layout], (torch.randn(envs), *(torch.rand(2, envs) < 0.3)))
        return Outcome(*ends, final, {"actor": actor, "critic": critic})

    outcomes = [outcome() for _ in range(STEPS + 1)]
    rollout = Rollout(STEPS, {group: seen.float() for group, seen in outcomes[0].observations.items()}, actions)
    acting, noise = kind(networks, rollout, networks.actor, None), rollout.actions.normal_().clone()
    taken = [acting.act(step, outcomes[step] if step else None).clone() for step in range(STEPS)]
    acting.finish(STEPS, outcomes[-1])
    return networks, rollout, noise, outcomes, torch.stack(taken)


@pytest.mark.parametrize("kind", [Acting, cpu.CpuActing, CudaActing])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ((1, 1, (), 1), {}),
        ((203, 74, (96, 64), 12), {"activation": "silu"}),
        ((70, 7, (9, 33, 5), 19), {"activation": "tanh", "normalize_observations": False}),
        ((8, 16, (8,), 8), {"activation": "relu"}),
    ],
    ids=str,
)
def test_a_rollout_holds_what_happened_and_what_the_policy_made_of_it(kind, layout, sizes, settings):
    networks, rollout, noise, outcomes, taken = rolled_out(kind, layout, *sizes, **settings)
    for group in ("actor", "critic"):
        seen = torch.stack([each.observations[group] for each in outcomes]).float()
        assert torch.equal(getattr(rollout, f"{group}_observations"), seen)
    rewards, terminated, truncated, final = (torch.stack([each[i] for each in outcomes[1:]]).float() for i in range(4))
    assert torch.equal(rollout.rewards, rewards)
    assert torch.equal(torch.stack([rollout.terminated, rollout.truncated]), torch.stack([terminated, truncated]) > 0)
    ended = rollout.terminated | rollout.truncated
    assert torch.equal(rollout.final_critic_observations[ended], final[ended])

    with torch.no_grad():
        policy = Normal(
            networks.actor(networks.actor_normalizer(rollout.actor_observations[:-1])), networks.log_std.exp()
        )
    expected = policy.mean, policy.mean + policy.stddev * noise, policy.log_prob(taken).sum(2) + 0.9189385 * sizes[-1]
    torch.testing.assert_close((rollout.means, taken, rollout.log_probabilities), expected, rtol=1e-4, atol=1e-4)
    assert torch.equal(rollout.actions, taken)


def test_the_cpus_bits_depend_on_neither_the_threads_nor_the_layout(monkeypatch):
    def results_with(threads, layout):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        return vars(rolled_out(cpu.CpuActing, layout, 1500, 20, (24,), 5)[1])

    torch.testing.assert_close(results_with(1, "contiguous"), results_with(5, "environments last"), rtol=0, atol=0)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (16, 3), (1003, 74), (40, 16)])
def test_the_cpus_passes_over_columns_match_torchs(rows, columns):
    torch.manual_seed(0)
    table, normalizer = 1000 + torch.randn(rows, columns) * torch.logspace(-2, 2, columns), Normalizer(columns)
    torch.testing.assert_close(cpu.moments(table), tuple(each.float() for each in moments(table.double())))
    assert torch.equal(cpu.peaks(table, min(rows, 16)), peaks_of(table, min(rows, 16)))
    normalizer.update(table[:3])
    table[0, 0] = torch.nan
    torch.testing.assert_close(cpu.normalize(normalizer, table), normalizer(table), rtol=0, atol=0, equal_nan=True)
