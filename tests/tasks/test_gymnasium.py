import numpy as np
import pytest
import torch

import vecrl
from benchmarks.gymnasium_score import make
from vecrl.mujoco_bridge.state import set_state


@pytest.mark.parametrize("name", ["Ant", "Humanoid"])
def test_observations_rewards_and_ends_are_those_of_v5(name):
    env, rows = make(name), []
    env.unwrapped.model.opt.integrator, env.unwrapped.model.opt.solver = 0, 2  # Euler and Newton, as here
    env.action_space.seed(0)
    observation, data = env.reset(seed=0)[0], env.unwrapped.data
    for _ in range(200):
        state, action = (data.qpos.copy(), data.qvel.copy(), observation), env.action_space.sample()
        observation, reward, ended, _, info = env.step(action)
        rows.append((*state, action, observation, reward - info["reward_contact"], ended))
        observation = env.reset()[0] if ended else observation
    qpos, qvel, before, actions, after, rewards, ends = map(np.array, zip(*rows, strict=True))

    task = vecrl.make(name, 200, "cpu")
    qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
    before[:, 1:5] = qpos[:, 3:7]  # v5 starts with a quaternion that is not of unit length
    set_state(task.sim, env.unwrapped.model, qpos, qvel)
    seen = torch.cat([term.reshape(200, -1) for term in task.compute_observations().values()], dim=1)
    np.testing.assert_allclose(seen, before, atol=1e-4)
    _, reward, terminated, _, info = task.step(torch.tensor(actions))
    assert np.quantile(np.abs(info["final_observations"]["actor"].numpy() - after).max(1), 0.9) < 0.01
    # v5 measures the distance one physics step before the end, so its speed lags by that much.
    assert np.abs(reward.numpy() - rewards).mean() < 0.1 * np.abs(rewards).mean()
    assert terminated.tolist() == ends.tolist()
    assert ends.any()


@pytest.mark.parametrize("name", ["Ant", "Humanoid"])
def test_episodes_start_as_those_of_v5(name):
    env = make(name)
    theirs, ours = np.array([env.reset(seed=seed)[0] for seed in range(1000)]), vecrl.make(name, 1000, "cpu").obs_buf
    not_w = np.arange(theirs.shape[1]) != 1
    np.testing.assert_allclose(ours.std(0)[not_w], theirs.std(0)[not_w], rtol=0.15)
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), atol=0.02)
