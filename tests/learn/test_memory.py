"""A policy with a GRU, through the real commands."""

import json
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import vecrl
from tests.helpers import DRIFTER, differing, last_tensors, samples
from vecrl.learn.ppo import section
from vecrl.training.training import Training

GRU = ("train", "--task", DRIFTER, "train.gru_size=6")


@pytest.mark.slow
def test_with_hidden_velocities_only_a_gru_balances_and_its_export_agrees_for_a_whole_episode(cli):
    command = samples("training.md", "sh", "A recurrent policy")[0].replace("'", "").split()[2:]
    cli("train", *(word for word in command if "gru_size" not in word), "--logdir", "plain")
    assert cli("play", "plain", "--json", "--num_envs", 64).json()["mean_return"] < 400
    cli("train", *command)
    assert cli("play", "runs", "--json", "--num_envs", 256, "--export", "out").json()["mean_return"] >= 480

    run, session = vecrl.Run("runs"), onnxruntime.InferenceSession("out/policy.onnx")
    task, policy = run.make_task(512, "cpu"), run.policy("cpu")
    memory = np.zeros((task.num_envs, task.settings.train.gru_size), np.float32)
    for _ in range(600):
        exported, memory = session.run(["actions", "next_memory"], {"obs": task.obs_buf.numpy(), "memory": memory})
        actions = policy(task.obs_buf)
        assert np.abs(exported - actions.numpy()).max() < 1e-4
        task.step(actions)
        memory[task.progress_buf == 0] = 0
        policy.reset(task.progress_buf == 0)
    assert json.loads(Path("out/manifest.json").read_text())["format_version"] == 2
    assert cli("play", "runs", "--json", "--num_envs", 4, "--engine", "mujoco").json()["mean_return"] >= 480


def test_the_update_unrolls_to_the_means_that_acted_and_forgets_at_each_reset():
    task = vecrl.make(DRIFTER, 5, "cpu", overrides={"train.gru_size": 6, "env.episode_length": 3})
    training = Training(task, task.device)
    learner = training.learner
    training.run_iteration()
    learner.collect(training.env)
    batch, ended = learner.prepare_batch(), learner.rollout.truncated
    (chosen,) = learner.memory.minibatches(1, learner.shuffling)
    means = learner.objective._actor.forward(batch.actor_observations[chosen])
    torch.testing.assert_close(means, batch.means[chosen])
    assert 0 < ended.sum() < ended.numel()
    assert ((learner.memory.before[1:] == 0).all(2) == ended).all()


def test_gradients_flow_back_through_time_as_in_torchs_own_gru():
    task = vecrl.make(DRIFTER, 5, "cpu", overrides={"train.gru_size": 6, "train.stagger_episodes": False})
    training = Training(task, task.device)
    learner, networks, reference = training.learner, training.learner.networks, torch.nn.GRU(6, 6)
    learner.collect(training.env)
    inputs = learner.prepare_batch().actor_observations
    reference.load_state_dict({f"{name}_l0": tensor for name, tensor in networks.gru.state_dict().items()})
    states = reference(inputs[:, :6].view(4, 5, 6))[0].flatten(0, 1)
    (expected,) = torch.autograd.grad(
        networks.actor(torch.cat([inputs[:, :6], states], 1)).sum(), reference.weight_hh_l0
    )
    learner.objective._actor.backward(torch.ones_like(learner.objective._actor.forward(inputs)))
    assert expected.abs().max() > 1e-3
    torch.testing.assert_close(networks.gru.weight_hh.grad, expected)


def test_it_resumes_exactly_and_starts_another_run(cli):
    cli(*GRU, "--max_iterations", 4, "--logdir", "whole")
    cli(*GRU, "--max_iterations", 2)
    cli(*GRU, "--resume", "--max_iterations", 4)
    assert differing(last_tensors("whole"), last_tensors()) == []
    assert last_tensors()["statistics/memory"].any()
    assert "train.gru_size" in cli(*GRU[:3], "--resume", "--max_iterations", 5, "train.gru_size=7", status=2).err
    longer = ("observations.actions.history=2", "train.learning_rate=1e-12", "train.target_kl=null")
    cli(*GRU[:3], "--init_from", "whole", "--max_iterations", 1, "--logdir", "next", *longer)
    before, after = (section(last_tensors(logdir), "learner/networks")["gru.weight_ih"] for logdir in ("whole", "next"))
    torch.testing.assert_close(after, torch.nn.functional.pad(before, (0, 3)))


def test_the_runner_keeps_and_clears_the_memory(cli):
    cli("train", "--task", "Cartpole", "train.gru_size=4", "--num_envs", 8, "--max_iterations", 2)
    cli("play", "runs", "--export", "out", "--num_envs", 1, "play.episode_length=1")
    controller = runpy.run_path("out/runner.py")["Controller"]("out")
    step = lambda: controller.step(dof_pos=[0.1, 0.1], dof_vel=[0, 0])[0]
    first, second = step(), step()
    controller.reset()
    assert step() == first != pytest.approx(second, abs=1e-6)


def test_more_minibatches_than_environments_are_refused(cli):
    assert "whole environments" in cli(*GRU, "train.minibatches=5", status=2).err
