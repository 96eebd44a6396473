import sys

import numpy as np
import pytest
import torch

import vecrl
import vecrl.adaptors
from tests.helpers import samples
from vecrl.evaluation.episodes import evaluate


def run_sample(containing):
    names = {}
    (sample,) = (text for text in samples("python.md", "python") if containing in text)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        exec(sample, names)
    return names


def test_the_manuals_gymnasium_sample_runs():
    names = run_sample("make_vec")
    assert names["observations"].shape == (256, 4)
    assert names["picture"].shape == (270, 480, 3)


@pytest.mark.slow
def test_rsl_rl_learns_cartpole():
    policy = run_sample("OnPolicyRunner")["runner"].get_inference_policy()
    env = vecrl.adaptors.RslRlEnv(vecrl.make("Cartpole", 64, "cpu", seed=1))
    assert evaluate(env.task, lambda _: policy(env.get_observations())).mean_return > 480


@pytest.mark.slow
def test_stable_baselines3_learns_cartpole():
    from stable_baselines3.common.evaluation import evaluate_policy

    model = run_sample("stable_baselines3")["model"]
    env = vecrl.adaptors.Sb3Env(vecrl.make("Cartpole", 32, "cpu", seed=1))
    assert evaluate_policy(model, env, n_eval_episodes=32)[0] > 450
    assert len(model.ep_info_buffer) == 100


@pytest.mark.slow
def test_rsl_rl_gets_every_group_and_its_episode_lengths_act():
    groups = {"observations.dof_vel.groups": ["critic", "speeds"], "env.episode_length": 10}
    env = vecrl.adaptors.RslRlEnv(vecrl.make("Cartpole", 3, "cpu", overrides=groups))
    assert {name: tensor.shape[1] for name, tensor in env.get_observations().items()} == {
        "actor": 2,
        "critic": 4,
        "speeds": 2,
    }
    assert env.unwrapped.step_dt == pytest.approx(1 / 60)
    env.episode_length_buf = torch.tensor([9, 0, 9])
    env.task.cartpole.set_dof_state(pos=(0, 2), envs=[2])
    with torch.inference_mode():
        observations, _, dones, extras = env.step(torch.zeros(3, 1))
    assert dones.tolist() == [True, False, True]
    assert extras["time_outs"].tolist() == [True, False, False]
    assert env.episode_length_buf.tolist() == [0, 1, 0]
    assert (extras["final_obs"]["speeds"] == observations["speeds"]).all(1).tolist() == [False, True, False]
    assert extras["log"]["Rewards/failure"] == pytest.approx(-2 / 3)


def test_rsl_rl_logs_a_masked_metric_without_its_uncounted_values():
    env = vecrl.adaptors.RslRlEnv(vecrl.make("Quadruped", 4, "cpu"))
    env.episode_length_buf = torch.tensor([999, 0, 0, 0])
    env.task.robot.set_root_state(quat=(1, 0, 0, 0), envs=[1])
    rates = [float(env.step(torch.zeros(4, 12))[3]["log"]["Metrics/fall_rate"]) for _ in range(2)]
    assert rates == [0.5, 0.5]


def test_stable_baselines3_is_told_how_each_episode_ended():
    env = vecrl.adaptors.Sb3Env(vecrl.make("Cartpole", 2, "cpu", overrides={"env.episode_length": 1}))
    env.seed(4)
    first = env.reset()
    env.task.cartpole.set_dof_state(pos=(0, 2), envs=[1])
    _, reward, dones, infos = env.step(np.zeros((2, 1), np.float32))
    assert dones.all()
    assert [info["TimeLimit.truncated"] for info in infos] == [True, False]
    assert infos[1]["terminal_observation"][1] > 1.9
    assert [info["episode"]["r"] for info in infos] == reward.tolist()
    env.seed(4)
    assert (env.reset() == first).all()
    assert env.get_attr("dt", 1) == [env.task.dt]
    with pytest.raises(vecrl.VecrlError, match="only some"):
        env.env_method("reset", indices=[0])


def test_a_missing_library_or_a_name_in_place_of_a_task_is_explained(monkeypatch):
    with pytest.raises(vecrl.VecrlError, match=r"vecrl\.make"):
        vecrl.adaptors.RslRlEnv("Cartpole")
    monkeypatch.delitem(sys.modules, "vecrl.adaptors.rsl_rl")
    monkeypatch.setitem(sys.modules, "rsl_rl.env", None)
    with pytest.raises(vecrl.VecrlError, match='pip install "rsl-rl-lib'):
        _ = vecrl.adaptors.RslRlEnv
