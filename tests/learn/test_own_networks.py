from pathlib import Path

import pytest
import torch

from tests.helpers import differing, last_tensors, samples, write_task

HOOK = "def create_learner_network(self, role, inputs, outputs, columns):\n    nn = torch.nn\n    return "
NORMED = "nn.Sequential(nn.Linear(inputs, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, outputs))"


@pytest.mark.slow
def test_a_tasks_own_networks_learn_cartpole_and_export(cli):
    task = write_task(f"{HOOK}(net := {NORMED}, *map(nn.init.zeros_, net[-1].parameters()))[0]", base="Cartpole")
    # Once the pole stands, the reward is flat, and the gains creep up until control at 60 Hz is unstable. Noise that
    # is kept up makes such gains cost something.
    cli("train", "--task", task, "--max_iterations", 100, "train.entropy_weight=0.1")
    assert cli("play", "--task", task, "--json", "--num_envs", 64, "--export", "out").json()["mean_return"] > 450
    assert last_tensors()["learner/networks/actor.1.weight"].std() > 0


@pytest.mark.parametrize("role", ["actor", "critic"])
def test_they_resume_exactly_beside_the_usual_one_and_are_refused_once_changed(cli, role):
    train = ("train", "--task", write_task(f"{HOOK}{NORMED} if role == {role!r} else None"), "train.optimizer=muon")
    cli(*train, "--max_iterations", 3, "--logdir", "whole")
    torch.rand(1)
    cli(*train, "--max_iterations", 2)
    cli(*train, "--resume", "--max_iterations", 3)
    assert differing(last_tensors("whole"), last_tensors()) == []
    assert [name for name in last_tensors() if name.endswith(".1.bias")] == [f"learner/networks/{role}.1.bias"]
    cli(*train, "--init_from", "whole", "--max_iterations", 1, "--logdir", "next")
    assert (
        "create_learner_network" in cli("play", "--task", write_task(HOOK + "nn.Linear(inputs, outputs)"), status=2).err
    )


@pytest.mark.slow
def test_the_manuals_depth_camera_trains_through_its_own_encoder_and_exports(cli):
    Path("seeing.py").write_text(*samples("tasks.md", "python", "Range sensors"))
    Path("encoded.py").write_text(*samples("tasks.md", "python", "Your own network"))
    out = cli("train", "--task", "encoded.py", "--num_envs", 8, "--max_iterations", 2, "task.terrain={boxes: 1}").out
    assert "depth 192, ranges 32" in out
    out = cli("play", "--task", "encoded.py", "--num_envs", 2, "play.episode_length=2", "--export", "out").out
    assert "cannot compute the observation 'depth'" in out


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("torch.tanh", "Return a torch.nn.Module"),
        ("nn.Linear(inputs, 9)", "(samples, 3)"),
        ("nn.Linear(inputs, outputs).requires_grad_(False)", "parameters that can learn"),
        ("nn.Linear(inputs, outputs).double()", "float32"),
    ],
)
def test_a_module_that_cannot_serve_is_refused(cli, module, message):
    assert message in cli("train", "--task", write_task(HOOK + module), status=2).err
    assert not Path("runs").exists()
