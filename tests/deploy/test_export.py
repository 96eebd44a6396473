import functools
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from tests.helpers import ROOT, needs_gpu, write_task
from vecrl.config.settings import TrainSettings
from vecrl.deploy import export
from vecrl.deploy.network import to_onnx
from vecrl.learn.networks import ActorCritic
from vecrl.learn.policy import Policy

TINY = ("--num_envs", 8, "--max_iterations", 2)


def exported(cli, task, *settings):
    cli("train", "--task", task, *TINY, *settings)
    result = cli("play", "--task", task, "--export", "out", "--num_envs", 2, "play.episode_length=2")
    return json.loads(Path("out/manifest.json").read_text()), result.out


@pytest.mark.parametrize("activation", ["elu", "relu", "silu", "tanh"])
@pytest.mark.parametrize("normalize", [True, False])
def test_onnxruntime_alone_gives_the_trainers_actions(activation, normalize):
    networks = ActorCritic(6, 6, 3, TrainSettings(activation=activation, normalize_observations=normalize), seed=0)
    networks.actor_normalizer.mean.fill_(5)
    networks.actor_normalizer.variance.fill_(4)
    networks.actor[-1].weight.data *= 30
    observations = 5 + 2 * torch.randn(100, 6, generator=torch.Generator().manual_seed(0))
    observations[0] = 50  # beyond the normaliser's clip
    for clip in (None, 0.1):
        (actions,) = onnxruntime.InferenceSession(to_onnx(Policy(networks, clip))).run(
            None, {"obs": observations.numpy()}
        )
        expected = networks.actor(networks.actor_normalizer(observations))
        np.testing.assert_allclose(actions, expected.clamp(-clip, clip) if clip else expected, atol=1e-5)


@pytest.mark.slow
def test_the_manifest_says_what_the_settings_say(cli):
    settings = ("task.stiffness=30", "task.action_scale=0.3", "task.delay=0.035", "observations.dof_vel.scale=0.05")
    manifest, _ = exported(cli, "Quadruped", *settings, "task.default_pose={.*thigh.*: 0.8, .*calf.*: -1.5}")
    assert (manifest["format_version"], manifest["memory_size"]) == (5, 0)
    joints, terms = manifest["joints"], {term["name"]: term for term in manifest["observations"]}
    assert joints["names"][:2] == ["FL_hip_joint", "FL_thigh_joint"]
    assert joints["default_pose"] == terms["dof_pos"]["offset"] == [0, 0.8, -1.5] * 4
    assert (joints["stiffness"], joints["strength"], joints["corner_speed"][:3]) == ([30] * 12, [1] * 12, [15, 15, 8])
    expected = {
        "size": 12,
        "clip": 6,
        "kind": "targets",
        "joints": joints["names"],
        "scale": [0.3] * 12,
        "delay": 0.035,
    }
    assert manifest["actions"] == expected
    assert all(term["source"] == name for name, term in terms.items())
    assert (terms["dof_vel"]["scale"], terms["dof_pos"]["history"], manifest["period"]) == (0.05, 2, 0.02)
    assert manifest["user_defined"] == []


@pytest.mark.slow
def test_the_runner_needs_no_vecrl_and_notices_a_changed_manifest(cli):
    manifest, _ = exported(cli, "Quadruped")
    alone = "import runpy, sys; sys.modules.update(vecrl=None, torch=None)\n"
    alone += "runpy.run_path('out/runner.py', None, '__main__')"
    assert subprocess.run([sys.executable, "-c", alone], check=False).returncode == 0
    manifest["joints"]["default_pose"][3] += 0.01
    Path("out/manifest.json").write_text(json.dumps(manifest))
    assert subprocess.run([sys.executable, "-c", alone], check=False).returncode == 1


def test_joints_are_matched_by_name_and_wrong_inputs_are_refused(cli):
    names = exported(cli, "Quadruped")[0]["joints"]["names"]
    controller_class = runpy.run_path("out/runner.py")["Controller"]
    random = np.random.default_rng(0)
    order, (pos, vel) = random.permutation(12), random.normal(size=(2, 12))
    root = {"quat": [0, 0, 0, 1], "ang_vel": [0, 0, 0], "command": [1, 0, 0]}
    own, other = (controller_class("out", each, ramp=False) for each in (None, [names[index] for index in order]))
    for _ in range(3):
        targets = own.step(dof_pos=pos, dof_vel=vel, **root)
        assert other.step(dof_pos=pos[order], dof_vel=vel[order], **root).tolist() == targets[order].tolist()
    with pytest.raises(ValueError, match=r"Unknown: \['knee'\]. Missing: \['FL_hip_joint'\]"):
        controller_class("out", ["knee", *names[1:]])
    with pytest.raises(ValueError, match="step needs dof_vel"):
        own.step(dof_pos=pos, **root)
    with pytest.raises(ValueError, match="finite"):
        own.step(dof_pos=pos * np.nan, dof_vel=vel, **root)


def test_a_term_is_judged_by_what_it_is_and_not_by_its_name(cli):
    Path("odd.py").write_text(
        "import vecrl\n"
        "class Odd(vecrl.load_task('Quadruped')):\n"
        "    def compute_observations(self):\n"
        "        robot = self.robot\n"
        "        return super().compute_observations() | {'ang_vel': robot.root_ang_vel, 'q': robot.dof_pos}\n"
        "    def pre_physics_step(self, actions):\n"
        "        super().pre_physics_step(actions.tanh())\n"
    )
    manifest, printed = exported(cli, "odd.py")
    sources = {term["name"]: term["source"] for term in manifest["observations"]}
    assert (sources["ang_vel"], sources["q"], manifest["actions"]["kind"]) == (
        "user_defined",
        "dof_pos",
        "user_defined",
    )
    assert "cannot compute the observation 'ang_vel'" in printed
    assert "pre_physics_step" in printed


@pytest.mark.parametrize(
    ("task", "joints", "scale"), [("Cartpole", ["slider"], 400), ("Ant", ["hip_4", "ankle_4"], 150)]
)
def test_actions_that_are_forces_name_their_joints(cli, task, joints, scale):
    actions = exported(cli, task)[0]["actions"]
    assert (actions["kind"], actions["joints"][:2], actions["scale"][0]) == ("forces", joints, scale)


@pytest.mark.slow
def test_a_failed_check_or_a_folder_of_other_files_loses_nothing(cli, monkeypatch):
    play = ("play", ROOT / "tests/data/cartpole_format_1.safetensors", "--num_envs", 2, "--export")
    Path("mine").mkdir()
    Path("mine/runner.py").write_text("my own")
    assert "no export wrote" in cli(*play, "mine", status=2).err
    assert "is a file" in cli(*play, "mine/runner.py", status=2).err
    assert Path("mine/runner.py").read_text() == "my own"
    cli(*play, "out")
    cli(*play, "out")
    before = Path("out/policy.onnx").read_bytes()
    monkeypatch.setattr(export, "to_onnx", lambda policy: setattr(policy, "clip_actions", 1e-3) or to_onnx(policy))
    assert "nothing was written" in cli(*play, "out", status=1).err
    assert Path("out/policy.onnx").read_bytes() == before


@pytest.mark.parametrize("version", [1, 2])
def test_an_export_of_each_format_still_runs(version):
    assert export.runner.check(ROOT / f"tests/data/export_format_{version}") < 1e-4


@pytest.mark.slow
def test_what_only_a_large_action_or_a_zero_command_shows_is_found(cli):
    task = write_task(
        "def compute_observations(self):\n"
        "    return super().compute_observations() | {'clock': self.gait.clock() * self.command.value.any(1, True)}\n"
        "def pre_physics_step(self, actions): super().pre_physics_step(actions * (actions < 4))",
        base="Quadruped",
    )
    assert exported(cli, task)[0]["user_defined"] == ["the observation 'clock'", "what actions do (pre_physics_step)"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=needs_gpu, id="cuda")])
def test_a_convolution_and_an_lstm_export_whatever_the_precision_of_the_device(cli, request, device):
    task = write_task(
        "def create_learner_network(self, role, inputs, outputs, columns):\n"
        "    nn = torch.nn\n"
        "    class Lstm(nn.LSTM):\n"
        "        def forward(self, x):\n"
        "            return 50 * super().forward(x)[0][:, -1]\n"
        "    wide = nn.Linear(inputs, 256), nn.Unflatten(1, (32, 8)), nn.Conv1d(32, 4, 1)\n"
        "    return nn.Sequential(*wide, Lstm(8, 32, batch_first=True), nn.Linear(32, outputs))",
        base="Cartpole",
    )
    cli("train", "--task", task, *TINY, "--sim_device", device)
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(functools.partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    play = ("play", "--task", task, "--num_envs", 2, "play.episode_length=2", "--sim_device", device)
    assert "reproduces the policy" in cli(*play, "--export", "out").out
    precisions = matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    assert [each.fp32_precision for each in precisions] == ["tf32"] * 3


def test_a_large_scale_does_not_fail_the_check_by_rounding_but_a_wrong_one_does(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/export_format_2", tmp_path / "export")
    manifest, reference = json.loads((folder / "manifest.json").read_text()), dict(np.load(folder / "reference.npz"))
    manifest["actions"]["scale"] = [1e4] * manifest["actions"]["size"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    reference["actions"] += np.float32(8e-5)  # within the tolerance, and a larger share of an action below 1
    reference["outputs"] = export.runner.unlimited_outputs(manifest, reference["actions"].astype(float))
    np.savez(folder / "reference.npz", **reference)
    assert export.runner.check(folder) < 1e-4
    np.savez(folder / "reference.npz", **reference | {"outputs": 1.001 * reference["outputs"]})
    assert export.runner.check(folder) > 1e-4
