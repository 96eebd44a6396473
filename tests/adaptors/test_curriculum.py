"""A task's curriculum runs under other libraries as it does in vecrl's own training."""

import gymnasium
import numpy as np
import pytest
import torch

import vecrl
import vecrl.adaptors
from tests.helpers import DRIFTER

ENVS, SETTINGS = 3, {"train.rollout_steps": 4, "env.episode_length": 5, "rewards": {"height": 2, "effort": 0}}


class Ramp(vecrl.load_task(DRIFTER)):
    def setup(self):
        super().setup()
        self.calls = []

    def compute_rewards(self):
        return super().compute_rewards() | {"height": torch.ones(self.num_envs)}

    def update_curriculum(self, iteration, metrics):
        self.calls.append((iteration, dict(metrics)))
        self.cfg.force = 1.0 + iteration


class Restarts(Ramp):
    def update_curriculum(self, iteration, metrics):
        self.reset()


def stepping(library, task=Ramp, **options):
    """Returns the task, and a function that takes a step and returns whether environment 0 was truncated."""
    still = np.zeros((ENVS, 3), np.float32)
    if library in ("rsl_rl", "sb3"):
        made = vecrl.make(task, ENVS, "cpu", overrides=SETTINGS) if isinstance(task, type) else task
        if library == "sb3":
            env = vecrl.adaptors.Sb3Env(made, **options)
            return made, lambda: env.step(still)[3][0].get("TimeLimit.truncated", False)
        env = vecrl.adaptors.RslRlEnv(made, **options)
        return made, torch.inference_mode()(lambda: env.step(torch.tensor(still))[3]["time_outs"][0].item())
    name = vecrl.adaptors.register(task)
    if library == "single":
        env = gymnasium.make(name, overrides=SETTINGS, **options)
        env.reset(seed=0)
        return env.unwrapped.task, lambda: env.step(still[0])[3] and bool(env.reset())
    env = gymnasium.make_vec(name, ENVS, overrides=SETTINGS, device="cpu", autoreset_mode=library, **options)
    env.reset(seed=0)
    return env.task, lambda: env.step(still)[3][0].item()


LIBRARIES = ["single", "next_step", "same_step", "rsl_rl", "sb3"]


@pytest.mark.parametrize("library", LIBRARIES)
def test_it_runs_after_each_rollout_with_the_metrics_of_training(library):
    task, step = stepping(library)
    for _ in range(13):
        step()
    assert [iteration for iteration, _ in task.calls] == [1, 2, 3]
    metrics = task.calls[-1][1]
    assert metrics.keys() == {"mean_return", "mean_length", "x", "final_x"}
    assert (metrics["mean_return"], metrics["mean_length"], task.cfg.force) == pytest.approx((10, 5, 4))


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_episode_that_it_resets_is_truncated(library):
    _, step = stepping(library, Restarts)
    assert [step() for _ in range(5)] == [False, False, False, True, False]


@pytest.mark.parametrize(("curriculum", "iterations"), [(False, []), (0, [1]), (7, [8])])
def test_it_can_be_turned_off_or_resumed(curriculum, iterations):
    task, step = stepping("same_step", curriculum=curriculum)
    for _ in range(4):
        step()
    assert [iteration for iteration, _ in task.calls] == iterations
    with pytest.raises(vecrl.VecrlError, match="curriculum must be"):
        stepping("sb3", curriculum="yes")


@pytest.mark.parametrize(("options", "force"), [({}, 3), ({"curriculum": 10}, 12)])
def test_a_runs_task_keeps_its_trained_values_unless_asked(tmp_path, options, force):
    run = vecrl.train(Ramp, logdir=tmp_path, num_envs=ENVS, max_iterations=3, device="cpu", overrides=SETTINGS)
    task, step = stepping("rsl_rl", run.make_task(ENVS, "cpu"), **options)
    for _ in range(4):
        step()
    assert task.cfg.force == force
