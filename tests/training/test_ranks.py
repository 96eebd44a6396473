"""Real processes, which talk through gloo on the loopback address."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.helpers import DRIFTER, ROOT, log_of, only_run, write_task
from vecrl.training.torchrun import Place

TRAIN = [str(ROOT / "train.py"), "--sim_device", "cpu", "--num_envs", "16"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def run_ranks(*arguments, count=2, timeout=200, own=lambda rank: {}):
    """As two machines would: nobody ends the others when one dies."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": str(count), "PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, *map(str, arguments)]
    ranks = [
        subprocess.Popen(command, env=os.environ | shared | own(r) | {"RANK": str(r)}, **pipes) for r in range(count)
    ]
    try:
        return [(*rank.communicate(timeout=timeout), rank.returncode) for rank in ranks]
    except subprocess.TimeoutExpired:
        for rank in ranks:
            rank.kill()
        pytest.fail("\n".join(["A rank hangs.", *(text for rank in ranks for text in rank.communicate())]))
    finally:
        for rank in ranks:
            rank.kill()


def last_checkpoint(logdir="runs"):
    return load_file(max(only_run(logdir).glob("checkpoints/*")))


@pytest.mark.slow
def test_torchrun_trains_one_run_that_resumes_exactly_and_with_another_number_of_ranks(cli):
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    train = [*TRAIN, "--task", str(DRIFTER), "train.save_interval=2", "train.rollout_steps=4"]
    command = [sys.executable, *launcher, f"--master_port={free_port()}", *train, "--max_iterations", "4"]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert out.count("iteration 1/4") == out.count("Ranks: 2, with 32 environments") == 1
    assert [line["env_steps"] for line in log_of(only_run())] == [128, 256, 384, 512]
    whole = last_checkpoint()
    assert whole["learner/networks/actor_normalizer.count"] == 512
    assert not torch.equal(whole["task/sim/root_pos"], whole["rank_1/task/sim/root_pos"])

    half = only_run() / "checkpoints/iteration_000002.safetensors"
    results = run_ranks(*train, "--checkpoint", half, "--max_iterations", 4, "--logdir", "again")
    assert [status for _, _, status in results] == [0, 0], results
    torch.testing.assert_close(last_checkpoint("again"), whole, rtol=0, atol=0)

    cli("train", "--task", DRIFTER, "--resume", "--max_iterations", 5)
    results = run_ranks(*train, "--resume", "--max_iterations", 6)
    assert [status for _, _, status in results] == [0, 0], results
    assert [line["env_steps"] for line in log_of(only_run())][3:] == [512, 576, 704]


@pytest.mark.slow
def test_two_ranks_learn_what_one_learns_from_all_their_samples(tmp_path):
    script = tmp_path / "halves.py"
    script.write_text("""
import torch
from vecrl.config.settings import TrainSettings
from vecrl.learn.ppo import PPO
from vecrl.training.torchrun import Place, joined

def learned(envs, *peers):
    settings = TrainSettings(rollout_steps=5, minibatches=1, actor_layers=(8,), critic_layers=(8,))
    ppo = PPO(dict.fromkeys(("actor", "critic"), torch.zeros(len(range(12)[envs]), 3)), 2, settings, 0, *peers)
    generator = torch.Generator().manual_seed(0)
    for _ in range(2):
        for tensor in vars(ppo.rollout).values():
            whole = torch.randn(len(tensor), 12, *tensor.shape[2:], generator=generator)
            whole[:, :6] += 1  # so that neither half has the moments of all
            tensor.copy_(whole[:, envs] > 1.5 if tensor.dtype == torch.bool else whole[:, envs])
        losses = ppo.update()
    # Each rank finds the extremes of its own samples.
    return losses, {name: tensor for name, tensor in ppo.state_dict().items() if name != "usual_ranges"}

with joined(Place.from_environment(), ()) as peers:
    half = slice(6 * peers.rank, 6 * peers.rank + 6)
    torch.testing.assert_close(learned(half, peers), learned(slice(None)), rtol=1e-3, atol=1e-5)
""")
    results = run_ranks(script)
    assert [status for _, _, status in results] == [0, 0], results


@pytest.mark.slow
def test_a_rank_that_dies_stops_the_other_which_saves_what_was_learned(cli):
    task = write_task(
        "def update_curriculum(self, iteration, metrics):\n"
        "    import os\n"
        "    if iteration == 2 and os.environ['RANK'] == '1':\n"
        "        os._exit(9)"
    )
    (out, err, status), (_, _, other_status) = run_ranks(*TRAIN, "--task", task)
    assert (status, other_status, "Traceback" in err) == (1, 9, False)
    assert "Rank 0 lost contact with another rank" in err
    assert "iteration_000002" in out


def test_a_wrong_environment_or_a_shared_card_is_refused(cli, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert Place.from_environment() == Place()
    monkeypatch.setenv("RANK", "2")
    assert "RANK=2, WORLD_SIZE=2" in cli("train", "--task", DRIFTER, status=2).err
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert "cannot share cuda:0" in cli("train", "--task", DRIFTER, "--sim_device", "cuda:0", status=2).err
    assert not Path("runs").exists()
