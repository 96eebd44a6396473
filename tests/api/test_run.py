from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import vecrl
from tests.helpers import TRAINED_CARTPOLE, log_of, same_bits, write_task

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder
BRIEF = {"play.episode_length": 40}


@pytest.fixture(scope="module", params=[None, 6], ids=["mlp", "gru"])
def run(request, tmp_path_factory):
    options = {"logdir": tmp_path_factory.mktemp("runs"), "overrides": {"train.gru_size": request.param}}
    return vecrl.train("Cartpole", num_envs=32, device="cpu", max_iterations=4, **options)


def test_it_opens_from_a_checkpoint_or_any_folder_above_it(run):
    for place in (run.checkpoint, str(run.path), run.path.parents[1]):
        opened = vecrl.Run(place)
        assert (opened.path, opened.iteration, opened.history) == (run.path, 4, log_of(run.path))
    alone = vecrl.Run(TRAINED_CARTPOLE)
    assert (alone.path, alone.history) == (TRAINED_CARTPOLE.parent, [])


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["vecrl", "mujoco"])
def test_evaluate_returns_what_play_prints(run, cli, engine):
    printed = cli("play", run.path, "--json", "--num_envs", 5, "play.episode_length=40", "--engine", engine).json()
    assert run.evaluate(5, BRIEF, engine) == printed


def test_a_loop_by_hand_gives_the_evaluations_return(run):
    task, policy = run.make_task(5, "cpu", BRIEF), run.policy("cpu")
    observations, returns, running = task.reset(), torch.zeros(5), torch.ones(5, dtype=torch.bool)
    while running.any():
        observations, reward, terminated, truncated, _ = task.step(policy(observations))
        policy.reset(terminated | truncated)
        returns += reward * running
        running &= ~(terminated | truncated)
    assert returns.mean().item() == pytest.approx(run.evaluate(5, BRIEF)["mean_return"], rel=1e-6)


def test_the_policy_is_a_module_that_acts_as_the_export_does(run):
    manifest, policy = run.export("out"), run.policy("cpu")
    assert isinstance(policy, torch.nn.Module)
    observations = 3 * torch.randn(7, 4, generator=torch.Generator().manual_seed(0))
    memory = {"memory": np.zeros((7, 6), np.float32)} if manifest["memory_size"] else {}
    exported = onnxruntime.InferenceSession("out/policy.onnx").run(["actions"], {"obs": observations.numpy()} | memory)
    with torch.inference_mode():
        first = policy(observations)
    np.testing.assert_allclose(first.numpy(), exported[0], atol=1e-5)

    mask = torch.arange(7) < 3
    policy.reset(mask)
    assert (policy({"actor": observations}) == first)[:, 0].tolist() == (mask | (not memory)).tolist()
    policy.reset()
    assert same_bits(policy(observations), first)
    policy(observations.requires_grad_()).sum().backward()
    assert observations.grad.any()


def test_a_curriculums_last_value_is_played_exported_and_taught_unless_it_is_overridden():
    ramp = "def update_curriculum(self, iteration, metrics): self.cfg.max_force *= 0.5"
    run = vecrl.train(write_task(ramp, "Cartpole"), num_envs=8, max_iterations=2, overrides={"task.max_force": 40})
    assert run.make_task(1).cfg.max_force == 20  # the call after the last iteration trained nothing
    assert run.export("out")["actions"]["scale"] == [20]
    assert run.make_task(1, overrides={"task": {"max_force": 3}}).cfg.max_force == 3
    assert vecrl.train(teacher=run, max_iterations=2).make_task(1).cfg.max_force == 20


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda _: vecrl.Run("nowhere"), "no checkpoint in nowhere"),
        (lambda _: vecrl.Run(None), "must be a path"),
        (lambda run: vecrl.Run(run.path, task="Ant").policy(), "trained on Cartpole"),
        (lambda run: run.evaluate(2, engine="mujoko"), "Did you mean 'mujoco'"),
        (lambda run: run.evaluate(overrides={"train": {"gamma": 1}}), "no effect on evaluation"),
        (lambda run: run.make_task(0), "num_envs"),
        (lambda run: run.evaluate(4, {"env.num_envs": 2}), "set the same thing"),
        (lambda run: run.make_task(4, seed=1, overrides={"seed": 2}), "set the same thing"),
        (lambda run: run.evaluate(4, {"env": {"episode_length": 2}, "play.episode_length": 3}), "set the same thing"),
        (lambda run: run.policy("tpu"), "not a device"),
        (lambda run: run.policy()(torch.zeros(2, 5)), r"shape \(envs, 4\)"),
        (lambda run: run.policy()({"critic": torch.zeros(2, 4)}), "under 'actor'"),
        (lambda run: Path("file").touch() or run.export("file"), "is a file"),
    ],
)
def test_a_mistake_raises(run, use, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        use(run)


def test_a_path_that_the_system_refuses_raises_our_error():
    with pytest.raises(vecrl.VecrlError):
        vecrl.Run("x" * 5000)
