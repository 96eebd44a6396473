import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import vecrl
import vecrl.adaptors
from tests.helpers import DRIFTER, ROOT
from vecrl.config.built_in import built_in_tasks

SMALL = {"QuadrupedRough": {"task.terrain": {"stairs_up": 1}}}


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_tasks())
def test_every_task_passes_the_checker_without_a_warning_and_renders(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gymnasium.make(f"vecrl/{name}-v0", render_mode="rgb_array", overrides=SMALL.get(name))
        check_env(env.unwrapped)
        env.reset(seed=1)
        first = env.render()
        for _ in range(8):
            env.step(env.action_space.sample())
    assert first.shape == (270, 480, 3)
    assert (first != env.render()).any(2).mean() > 0.002


def test_importing_vecrl_registers_the_ids():
    code = "import gymnasium, vecrl; print(gymnasium.spec('vecrl/Cartpole-v0').id)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b"vecrl/Cartpole-v0"


def episodes(env, count):
    """Each environment's first few, as rows of observation and reward, under a policy that the observation decides."""
    defers = env.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
    observations, _ = env.reset(seed=3)
    found, waiting = [[[list(row)]] for row in observations], np.zeros(env.num_envs, bool)
    while min(map(len, found)) <= count:
        actions = np.sin(9 * observations[:, : env.single_action_space.shape[0]])
        observations, reward, terminated, truncated, info = env.step(np.where(waiting[:, None], np.nan, actions))
        ended = terminated | truncated
        assert not ended[waiting].any()
        assert not reward[waiting].any()
        for index, own in enumerate(found):
            if waiting[index]:
                own.append([list(observations[index])])
                continue
            last = info["final_obs"][index] if ended[index] and not defers else observations[index]
            own[-1].append([*last, reward[index], terminated[index], truncated[index]])
            own += [[list(observations[index])]] * bool(ended[index] and not defers)
        waiting = ended & defers
    return [own[:count] for own in found]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "length"), [("Cartpole", 40), ("QuadrupedRough", 25)])
def test_both_kinds_of_reset_give_the_very_same_episodes(name, length):
    overrides = {"env.episode_length": length, **SMALL.get(name, {})}
    next_step, same_step = (
        episodes(gymnasium.make_vec(f"vecrl/{name}-v0", 6, overrides=overrides, device="cpu", **mode), 3)
        for mode in ({}, {"autoreset_mode": AutoresetMode.SAME_STEP})
    )
    assert next_step == same_step
    assert len({len(episode) for own in next_step for episode in own}) > 1


@pytest.mark.parametrize("mode", ["next_step", "SameStep"])
def test_gymnasiums_own_wrapper_counts_the_episodes_rightly(mode):
    env = gymnasium.make_vec("vecrl/Cartpole-v0", 4, overrides={"env.episode_length": 5}, autoreset_mode=mode)
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(env)
    assert env.reset(seed=0)[0] in env.observation_space
    for _ in range(17):
        info = env.step(np.zeros((4, 1)))[4]
    assert list(env.length_queue) == [5] * 12
    assert list(env.return_queue) == pytest.approx([5] * 12, abs=0.1)
    assert info["rewards"]["_upright"].all()


def test_torch_arrays_and_another_group_give_what_the_task_does():
    env = gymnasium.make_vec("vecrl/Quadruped-v0", 3, arrays="torch", group="critic", device="cpu")
    task = vecrl.make("Quadruped", 3, "cpu", seed=7, overrides={"env.compile": True})
    assert torch.equal(env.reset(seed=7)[0], task.reset()["critic"])
    actions = torch.rand(3, 12) - 0.5
    (ours, reward, terminated, _, info), theirs = env.step(actions), task.step(6 * actions)
    assert torch.equal(ours, theirs[0]["critic"])
    assert torch.equal(reward, theirs[1])
    assert terminated.dtype == torch.bool
    assert not info["metrics"]["_lin_vel_error"].any()


def test_a_mask_resets_only_some_and_unseeded_environments_differ():
    env, other = (gymnasium.make_vec("vecrl/Cartpole-v0", 3) for _ in range(2))
    assert (env.reset()[0] != other.reset()[0]).all()
    before = env.step(np.ones((3, 1)))[0]
    after, _ = env.reset(options={"reset_mask": np.array([False, True, False])})
    assert (after == before).all(1).tolist() == [True, False, True]


def test_the_last_picture_of_an_episode_is_not_of_the_next():
    env = gymnasium.make("vecrl/Cartpole-v0", render_mode="rgb_array")
    env.reset(seed=0)
    while not env.step(np.ones(1, np.float32))[2]:
        pass
    assert env.unwrapped._camera._pos[3].abs() > 0.3
    many = gymnasium.make_vec("vecrl/Cartpole-v0", 2, render_mode="rgb_array").render()
    assert len(many) == 2
    assert (many[0] != many[1]).any()


def test_a_task_of_ones_own_is_registered():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert vecrl.adaptors.register(DRIFTER) == vecrl.adaptors.register(str(DRIFTER)) == "vecrl/Drifter-v0"
        assert vecrl.adaptors.register("cartpole") == "vecrl/Cartpole-v0"
    assert len(gymnasium.make_vec("vecrl/Drifter-v0", 5).reset()[0]) == 5
    assert len(gymnasium.make_vec("vecrl/Drifter-v0", 2, vectorization_mode="sync").reset()[0]) == 2


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda make: make(arrays="jax"), "Valid names: numpy, torch"),
        (lambda make: make(autoreset_mode=AutoresetMode.DISABLED), "Valid names: next_step, same_step"),
        (lambda make: make(group="policy"), "Valid names: actor, critic"),
        (lambda make: make(max_episode_steps=0), "max_episode_steps must be"),
        (lambda make: make(overides={}), "Did you mean .overrides."),
        (lambda make: make(render_mode="human"), "play.py --view"),
        (lambda make: make().reset(seed=[1, 2]), "one whole number"),
        (lambda make: make().reset(options={"low": 0}), "no option 'low'"),
        (lambda make: make().step(np.zeros(2)), r"must be \(2, 1\)"),
    ],
)
def test_bad_arguments_are_refused(use, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        use(lambda **options: gymnasium.make_vec("vecrl/Cartpole-v0", 2, **options))


def test_a_seeded_reset_keeps_the_parameters_that_were_set():
    env = gymnasium.make("vecrl/Cartpole-v0")
    cartpole = env.unwrapped.task.cartpole
    cartpole.set_parameters(armature=0.5)
    env.reset(seed=1)
    assert cartpole.armature.tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(("steps", "own", "length"), [(5, None, 5), (30, None, 30), (5, 3, 3), (-1, 4, 4)])
def test_max_episode_steps_sets_the_time_out(steps, own, length):
    name, overrides = vecrl.adaptors.register(DRIFTER), {"env": {"episode_length": own}} if own else None
    assert vecrl.make(DRIFTER, 1, "cpu").settings.env.episode_length < 30
    for make, shape in ((gymnasium.make, 3), (gymnasium.make_vec, (1, 3))):
        env = make(name, max_episode_steps=steps, overrides=overrides)
        env.reset(seed=0)
        ends = [bool(env.step(np.zeros(shape, np.float32))[3]) for _ in range(length)]
        assert ends == [False] * (length - 1) + [True]
