import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors
import torch
from safetensors.torch import load_file, save_file

from benchmarks import endurance
from tests.helpers import DRIFTER, ROOT, log_of, only_run, write_task
from vecrl.learn.ppo import PPO

CARTPOLE = ROOT / "tests/data/cartpole_format_1.safetensors"


def saved_iterations():
    return sorted(int(path.stem.split("_")[1]) for path in only_run().glob("checkpoints/iteration_*"))


def test_pruning_keeps_the_best_and_the_latest_across_a_resume(cli):
    task = write_task(
        "def update_curriculum(self, iteration, metrics):\n"
        "    self.reward_weights['height'] = 100 if iteration == 2 else -iteration"
    )
    train = ("train", "--task", task, "train.save_interval=1")
    cli(*train, "--max_iterations", 5, "env.episode_length=2", "--num_envs", 64)
    assert saved_iterations() == [3, 4, 5]
    (only_run() / "checkpoints/iteration_000001.partial").touch()
    (only_run() / "checkpoints/mine.safetensors").touch()
    cli(*train, "--resume", "--max_iterations", 9, "train.keep_checkpoints=2")
    assert saved_iterations() == [3, 8, 9]
    assert max(log_of(only_run()), key=lambda line: line["mean_return"])["iteration"] == 3
    assert (only_run() / "checkpoints/mine.safetensors").exists()


def test_a_run_from_before_pruning_keeps_every_checkpoint(cli):
    cli("train", "--checkpoint", CARTPOLE, "--max_iterations", 1000, "--max_seconds", 1e-6)
    first = saved_iterations()[0]
    cli("train", "--task", "Cartpole", "--resume", "--max_iterations", first + 5, "train.save_interval=1")
    assert len(saved_iterations()) == 6


@pytest.mark.slow
def test_killed_runs_resume_exactly():
    assert endurance.kills(2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size to stand in for a full disk")
@pytest.mark.parametrize("room", [10, 5000])
def test_a_full_disk_leaves_the_last_checkpoint_whole(cli, room):
    cli("train", "--task", DRIFTER, "--max_iterations", 1)
    full = f"import resource, sys, vecrl.cli; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))\n"
    resume = ["train", "--task", str(DRIFTER), "--resume", "--max_iterations", "2"]
    command = [
        sys.executable,
        "-B",
        "-c",
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); {full}sys.exit(vecrl.cli.main({resume}))",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert f"Cannot write to {only_run()}" in result.stderr
    assert "iteration 2/2" not in result.stdout
    assert [path.name for path in only_run().glob("checkpoints/*")] == ["iteration_000001.safetensors"]
    cli(*resume)
    assert [line["iteration"] for line in log_of(only_run())] == [1, 2]


def edited(change):
    with safetensors.safe_open(CARTPOLE, "pt") as file:
        metadata = file.metadata()
    header, tensors = json.loads(metadata["vecrl"]), load_file(CARTPOLE)
    change(next(iter(header["assets"].values())), tensors)
    save_file(tensors, "edited.safetensors", metadata | {"vecrl": json.dumps(header)})
    return "edited.safetensors"


@pytest.mark.parametrize(
    "change",
    [
        lambda model, _: model["bodies"][2].update(parent=70),
        lambda model, _: model["links"][1].update(body=-5),
        lambda _, tensors: tensors.update({"learner/networks/log_std": torch.tensor([torch.nan])}),
        lambda _, tensors: tensors.update({"learner/adam/actor.0.weight/exp_avg": torch.zeros(1)}),
        lambda _, tensors: tensors.pop("statistics/lengths"),
    ],
)
def test_a_damaged_checkpoint_reaches_no_kernel(cli, change):
    assert (
        "edited.safetensors is damaged"
        in cli("train", "--checkpoint", edited(change), "--max_iterations", 1000, "--max_seconds", 1e-6, status=2).err
    )
    assert not Path("runs").exists()


def test_a_diverged_update_is_not_saved_and_the_one_before_it_is(cli, monkeypatch):
    cli("train", "--task", DRIFTER, "--max_iterations", 2, "--logdir", "sound")
    update, calls = PPO.update, itertools.count(1)

    def diverge(self):
        losses = update(self)
        if next(calls) == 3:
            self.networks.actor_normalizer.variance.fill_(torch.inf)
        return losses

    monkeypatch.setattr(PPO, "update", diverge)
    assert "update 3 are not finite" in cli("train", "--task", DRIFTER, status=1).err
    rescued, sound = (load_file(*only_run(logdir).glob("checkpoints/*")) for logdir in ("runs", "sound"))
    assert rescued.keys() == {name for name in sound if name.startswith("learner/")}
    assert all(torch.equal(tensor, sound[name]) for name, tensor in rescued.items())
