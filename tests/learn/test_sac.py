import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from vecrl.config.settings import SacSettings, TrainSettings
from vecrl.learn.collectives import ALONE
from vecrl.learn.cpu import soft
from vecrl.learn.optimizer import Optimizer
from vecrl.learn.sac.learner import SAC
from vecrl.learn.sac.losses import Batch, Dials, SoftLosses
from vecrl.learn.sac.networks import SoftNetworks
from vecrl.learn.sac.replay import Replay
from vecrl.learn.sac.value_range import ValueRange
from vecrl.learn.symmetry import Mirror, Mirrors

CPU = torch.device("cpu")


def settings_of(sac=None, **train):
    return TrainSettings(algorithm="sac", sac=SacSettings(**sac or {}), **train)


def gradients(kind, settings, rows, actions):
    """Of both losses, on networks and samples that are the same for each kind."""
    draws = torch.Generator().manual_seed(0)
    normal = lambda *shape: torch.randn(*shape, generator=draws)
    networks = SoftNetworks(7, 11, actions, settings, seed=0, bound=2.0).requires_grad_(False)
    targets = copy.deepcopy(networks.critics)
    for parameter in (*networks.parameters(), *targets.parameters()):
        parameter += 0.15 * normal(*parameter.shape)
    networks.requires_grad_(True)
    optimizers = [Optimizer(part, 1e-3) for part in (networks.actor, networks.critics)]
    losses = kind(networks, targets, Dials(*torch.tensor([-0.2, 0.7, -1.0]).clone()), settings, rows)
    discounts = torch.tensor([0, 0.9, 0.97, 1.0])[torch.randint(4, (rows,), generator=draws)]
    first = normal(rows, 7), normal(rows, 11), normal(rows, actions), 0.3 * normal(rows), discounts
    batch = Batch(*first, normal(rows, 7), normal(rows, 11), *normal(2, rows, actions))
    with torch.no_grad():
        numbers = losses.add_actor_gradients(batch), losses.add_critic_gradients(batch)
        networks.actor_normalizer.update(0.1 * normal(50, 7) + 1)
        networks.critic_normalizer.update(normal(50, 11) - 2)
        numbers += losses.gather(normal(40, 18 + actions), *torch.randint(40, (2, rows), generator=draws))
        return *numbers, losses.actor_outputs(batch.actor_observations), *(each.gradient for each in optimizers)


@pytest.mark.parametrize(
    ("rows", "actions", "layers", "activation", "own"),
    [
        (300, 3, (32, 16), "silu", {}),
        (5, 1, (21,), "elu", {"bins": 2, "pessimism": 0.0}),
        (130, 37, (50, 33, 9), "tanh", {"bins": 101, "pessimism": 0.4}),
        (70, 17, (), "relu", {"bins": 32}),
    ],
)
def test_the_cpus_kernels_give_autograds_gradients(rows, actions, layers, activation, own):
    settings = settings_of(own, actor_layers=layers, critic_layers=layers, activation=activation, gamma=0.9)
    pairs = zip(*(gradients(kind, settings, rows, actions) for kind in (soft.CpuSoftLosses, SoftLosses)), strict=True)
    for ours, expected in pairs:
        assert expected.abs().max() > 1e-4
        torch.testing.assert_close(ours, expected, rtol=0, atol=3e-4 * expected.abs().max().item())


def test_their_bits_do_not_depend_on_the_number_of_threads(monkeypatch):
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(soft, "kernel_threads", lambda threads=threads: threads)
        results.append(gradients(soft.CpuSoftLosses, settings_of(), 1100, 4))
    assert all(map(torch.equal, *results))


def test_the_entropy_is_that_of_torchs_squashed_normal():
    networks, count = SoftNetworks(1, 1, 1, settings_of(initial_noise=0.5), 0, bound=1.0), 200_000
    outputs, noise = torch.tensor([[0.7, 0.0]]).expand(count, 2), torch.randn(count, 1, generator=torch.manual_seed(0))
    actions, entropy = networks.sample(outputs, noise)
    theirs = TransformedDistribution(Normal(0.7 / 2, 1 / 2), TanhTransform())  # in units of the bound, which is 2
    expected = -theirs.log_prob(actions / 2).mean() + math.log(2) - Normal(0.0, 1.0).entropy()
    assert entropy.mean().item() == pytest.approx(expected.item(), abs=0.01)


@pytest.mark.parametrize("steps", [1, 3, 5])
def test_returns_are_those_of_the_episodes_as_they_ran(steps):
    """Each observation is a number of its own, and the episodes are kept beside the buffer as lists."""
    draws, envs, capacity, gamma = np.random.default_rng(steps), 3, 23, 0.9
    replay, names = Replay(envs, capacity, 1, CPU), iter(range(1, 10**6))
    latest, followed = [next(names) for _ in range(envs)], {}
    for _ in range(25):
        rewards, (ends, time_outs) = draws.random((4, envs)), draws.random((2, 4, envs)) < 0.12
        rows, finals = [list(latest)], np.zeros((4, envs))
        for step in range(4):
            for env in range(envs):
                finals[step, env] = final = next(names)
                followed[latest[env]] = rewards[step, env], None if ends[step, env] else final
                latest[env] = next(names) if ends[step, env] or time_outs[step, env] else final
            rows.append(list(latest))
        tables = torch.tensor(rows)[..., None], torch.tensor(finals)[..., None], torch.tensor(rewards)
        replay.add(*(each.float() for each in tables), torch.tensor(ends), torch.tensor(time_outs))
        drawn = replay.sample(200, steps, gamma, torch.Generator().manual_seed(0))
        drawn = drawn._replace(first=replay.rows[drawn.first], last=replay.rows[drawn.last])
        for first, last, total, discount in zip(*(each.flatten().tolist() for each in drawn), strict=True):
            assert first in followed
            place, expected, weight = first, 0.0, 1.0
            for _ in range(steps):
                if place in followed:
                    reward, place = followed[place]
                    expected, weight = expected + weight * reward, weight * gamma
            assert (total, discount) == pytest.approx((expected, weight if place else 0), rel=1e-5)
            assert place in (None, last)
        if draws.random() < 0.3:  # a reset from outside
            replay.cut(torch.tensor([True, False, False]))
            latest[0] = next(names)
    assert len(set(drawn.first.flatten().tolist())) > 2 * capacity


def test_the_range_of_values_holds_a_long_gain_and_a_last_penalty():
    values, rewards = ValueRange(1, 0.9, CPU), torch.tensor([2.0] * 99 + [-50.0])[:, None]
    values.add(rewards, rewards < 0, ALONE)
    lowest = (values.lowest() * values.width()).item()
    assert (lowest, lowest + values.width().item()) == pytest.approx((-57, 27), abs=0.01)


def test_the_range_gives_way_to_the_critics_only_as_far_as_rewards_can_add_up():
    values = ValueRange(1, 0.9, CPU)
    values.add(torch.tensor([[2.0], [-50.0]]), torch.tensor([[False], [True]]), ALONE)
    for _ in range(100):
        values.follow(torch.tensor([0.0, 1.0]), ALONE)
    assert values.seen.tolist() == pytest.approx([20, 50], abs=0.01)


class Dial:
    """Each step pays `scale` for an action of half its observation, and less for any other."""

    def __init__(self, scale, terminates):
        self.draws, self.scale, self.ends = torch.Generator().manual_seed(0), scale, torch.ones(32, dtype=torch.bool)
        self.terminates = terminates

    def observe(self):
        self.seen = 2 * torch.rand(32, 1, generator=self.draws) - 1
        return {"actor": self.seen, "critic": self.seen}

    def step(self, actions):
        reward = self.scale * (1 - (actions - self.seen / 2).square().sum(1))
        info = {"final_observations": self.observe()}
        return self.observe(), reward, self.ends & self.terminates, self.ends & (not self.terminates), info


def trained(env, iterations=120, mirrors=None, **own):
    sizes = {
        "actor_layers": (16,),
        "critic_layers": (32, 32),
        "rollout_steps": 2,
        "epochs": 4,
        "optimizer": "muon",
        "minibatches": 1,
    }
    settings = settings_of({"target_rate": 0.2, **own}, gamma=0.5, learning_rate=1.5e-3, initial_noise=0.5, **sizes)
    learner = SAC(env.observe(), 1, settings, 0, clip_actions=1.0)
    with torch.no_grad():
        learner.tie(mirrors)
    for iteration in range(iterations):
        learner.begin(iteration)
        learner.collect(env)
        log = learner.update()
    return learner, log


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "terminates", "value"), [(1, True, 1), (1, False, 2), (1e4, False, 2e4)])
def test_it_finds_the_best_action_and_its_value_which_goes_on_past_a_time_out(scale, terminates, value):
    learner, log = trained(Dial(scale, terminates), 250)
    seen = torch.linspace(-0.9, 0.9, 7)[:, None]
    torch.testing.assert_close(learner.policy(1.0)(seen), seen / 2, atol=0.08, rtol=0)
    assert log["mean_value"].item() == pytest.approx(value, rel=0.06)
    assert log["action_noise"].item() == pytest.approx(0.3 * 0.5, rel=0.25)


@pytest.mark.parametrize("interval", [1, 3])
def test_the_cpus_kernels_see_each_change_of_the_weights(monkeypatch, interval):
    own = {"actor_interval": interval, "warmup_steps": 1, "pessimism": 0.0}
    ours = trained(Dial(1, False), 4, **own)[0].state_dict()
    monkeypatch.setattr("vecrl.learn.sac.learner.CpuSoftLosses", SoftLosses)
    torch.testing.assert_close(ours, trained(Dial(1, False), 4, **own)[0].state_dict(), rtol=1e-3, atol=2e-5)


def test_the_policy_averages_the_actors_of_the_iterations():
    runs = [trained(Dial(1, True), count, warmup_steps=4, averaged_iterations=4)[0] for count in (1, 2, 3)]
    first, second, third = (each.networks.actor[0].weight for each in runs)
    assert not torch.equal(second, third)
    torch.testing.assert_close(runs[2].policy(1.0).actor[0][0].weight, (9 * first + 3 * second + 4 * third) / 16)


def test_nothing_is_learned_during_the_warm_up():
    first, early, later = (trained(Dial(1, True), count, warmup_steps=8)[0] for count in (1, 3, 4))
    weights = [each.networks.actor[0].weight for each in (first, early, later)]
    assert (torch.equal(weights[0], weights[1]), torch.equal(weights[0], weights[2])) == (True, False)


def test_trained_networks_wait_for_a_lost_buffer_to_refill():
    env, own = Dial(1, True), {"buffer_steps": 80, "warmup_steps": 2}
    learner = trained(env, 1, **own)[0]
    learner.load_state_dict(trained(env, 30, **own)[0].state_dict())
    rates = []
    for _ in range(10):
        learner.collect(env)
        rates.append(learner.update()["learning_rate"].item())
    assert [rate > 0 for rate in rates] == [False] * 8 + [True] * 2


def test_tied_networks_stay_symmetric():
    flip = Mirror(torch.zeros(1, dtype=torch.int64), -torch.ones(1))
    learner = trained(Dial(1, True), 20, Mirrors(flip, flip, flip))[0]
    seen, policy = torch.tensor([[0.3], [0.8]]), learner.policy(1.0)
    assert policy(seen).abs().min() > 0.01
    torch.testing.assert_close(policy(-seen), -policy(seen))
    assert not learner.breaks_ties()


def test_one_wild_reward_does_not_stretch_the_range_of_values():
    env = Dial(1, True)
    learner, step = trained(env, 10)[0], env.step

    def spiked(actions):
        observations, reward, *rest = step(actions)
        return observations, reward.index_fill(0, torch.tensor([3]), 1e9), *rest

    env.step = spiked
    learner.collect(env)
    learner.update()
    assert learner.state_dict()["value_range"].max() < 100
    assert learner.outliers[-1] == 1e9


def test_its_policy_stays_within_the_range_of_actions():
    settings = replace(settings_of({"action_range": 0.25}), initial_noise=0.1)
    learner = SAC(Dial(1, True).observe(), 1, settings, 0, clip_actions=1.0)
    learner.networks.averaged_actor[-1].bias.data.fill_(100)
    assert learner.policy(1.0)(torch.zeros(1, 1)).item() == pytest.approx(0.25)


@pytest.mark.parametrize("persistence", [0.0, 0.65])
def test_noise_lasts_from_step_to_step_and_keeps_its_size(persistence):
    env, taken = Dial(1, False), []
    step = env.step
    env.step = lambda actions: taken.append(actions[:, 0]) or step(actions)
    trained(env, 40, noise_persistence=persistence, warmup_steps=1000)
    noise = torch.stack(taken)[10:].atanh()
    assert noise.std().item() == pytest.approx(0.5, rel=0.08)
    assert torch.corrcoef(torch.stack([noise[1:].flatten(), noise[:-1].flatten()]))[0, 1].item() == pytest.approx(
        persistence, abs=0.06
    )
