import pytest
import torch

from vecrl.compute import reads
from vecrl.config.settings import TrainSettings
from vecrl.learn.normalizer import Normalizer
from vecrl.learn.ppo import PPO
from vecrl.learn.rollout import estimate_advantages


class Guessing:
    """Rewards an action near the observation. It writes its observations in place."""

    def __init__(self, num_envs=64):
        self.generator = torch.Generator().manual_seed(0)
        self.state = torch.randn(num_envs, 2, generator=self.generator)
        self.observations = {"actor": self.state, "critic": self.state}
        self.seen = []

    def step(self, actions):
        self.seen.append((self.state.clone(), actions.clone()))
        reward = -(actions - self.state).square().sum(1)
        self.state.normal_(generator=self.generator)
        never = torch.zeros(len(reward), dtype=torch.bool)
        return self.observations, reward, never, never, {"final_observations": self.observations}


def learner(env, **settings):
    small = {"rollout_steps": 8, "actor_layers": (16,), "critic_layers": (16,)}
    return PPO(env.observations, 2, TrainSettings(**small | settings), seed=0)


@pytest.mark.parametrize("free_devices", [{"cpu"}, set()], ids=["as on a CPU", "as on a GPU"])
def test_a_time_out_bootstraps_from_the_final_observation_and_a_fall_does_not(free_devices, monkeypatch):
    monkeypatch.setattr(reads, "FREE_DEVICES", free_devices)

    class Ending:
        observations = dict.fromkeys(("actor", "critic"), torch.full((3, 1), 5.0))

        def step(self, actions):
            after, final = ({"actor": torch.full((3, 1), v), "critic": torch.full((3, 1), v)} for v in (0.0, 10.0))
            fell, timed_out = torch.tensor([False, True, True]), torch.tensor([True, False, True])
            return after, torch.ones(3), fell, timed_out, {"final_observations": final}

    raw = {"normalize_observations": False, "normalize_values": False}
    ppo = learner(Ending(), rollout_steps=1, minibatches=1, gamma=0.99, critic_layers=(), **raw)
    ppo.networks.critic[0].weight.detach().fill_(1)  # the value is the observation
    ppo.collect(Ending())
    assert ppo.prepare_batch().returns.flatten().tolist() == pytest.approx([10.9, 1, 1])


def test_advantages_equal_the_sum_that_defines_them():
    generator = torch.Generator().manual_seed(0)
    rewards, values, next_values = torch.randn(3, 12, 5, generator=generator)
    terminated, truncated = torch.rand(2, 12, 5, generator=generator) < 0.15
    result = estimate_advantages(rewards, values, next_values, terminated, truncated, 0.9, 0.8)
    for env in range(5):
        for start in range(12):
            expected = 0
            for step in range(start, 12):
                future = 0 if terminated[step, env] else next_values[step, env]
                expected += 0.72 ** (step - start) * (rewards[step, env] + 0.9 * future - values[step, env])
                if terminated[step, env] or truncated[step, env]:
                    break
            assert result[start, env].item() == pytest.approx(expected.item(), abs=1e-5)


def test_each_action_is_paired_with_its_observation_and_the_first_ratio_is_one():
    env = Guessing()
    ppo = learner(env, minibatches=1)
    for iteration in range(3):
        ppo.begin(iteration)
        ppo.collect(env)
        for step, (observation, action) in enumerate(env.seen[-8:]):
            assert torch.equal(ppo.rollout.actor_observations[step], observation)
            assert torch.equal(ppo.rollout.actions[step], action)
        batch = ppo.prepare_batch()
        surrogate, _, kl = ppo.objective.add_gradients(
            batch._replace(advantages=torch.ones(512)), torch.arange(512), ppo.networks.log_std.detach()
        )
        assert [surrogate.item(), kl.item()] == pytest.approx([-1, 0], abs=1e-6)
        ppo.update()


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"optimizer": "muon"}, {"precision": "bfloat16"}], ids=str)
def test_it_learns_to_guess(settings):
    env = Guessing()
    ppo = learner(env, gamma=0.0, **settings)
    for iteration in range(60):
        ppo.begin(iteration)
        ppo.collect(env)
        ppo.update()
    assert (ppo.policy(None)(env.state) - env.state).abs().mean() < 0.1


@pytest.mark.parametrize(("target_kl", "expected"), [(1e-12, 1e-3 / 1.5), (1e3, 1.5e-3), (None, 1e-3)])
def test_the_learning_rate_follows_the_kl(target_kl, expected):
    env = Guessing()
    ppo = learner(env, target_kl=target_kl)
    ppo.collect(env)
    assert ppo.update()["learning_rate"].item() == pytest.approx(expected)
    assert ppo.optimizer.learning_rate.item() == pytest.approx(expected)


def test_a_normalizer_holds_the_moments_of_all_that_it_has_seen():
    normalizer = Normalizer(1)
    normalizer.update(torch.zeros(100, 1))
    normalizer.update(torch.full((300, 1), 4.0))
    assert [normalizer.count, normalizer.mean, normalizer.variance] == [400, 3, 3]
    assert normalizer.restore(normalizer(torch.tensor([5.0]))) == pytest.approx(5)
