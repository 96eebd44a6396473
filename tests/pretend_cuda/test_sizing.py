"""How many environments a card is given, and what is said when they do not fit."""

import re
from pathlib import Path

import pytest
import yaml

from benchmarks.pretend_cuda import torch_cuda
from tests.helpers import last_tensors, only_run
from vecrl.sim import capacity

pytestmark = pytest.mark.pretend_cuda

BRIEF = ("--max_iterations", 1, "train.rollout_steps=1", "train.epochs=1")
QUADRUPED = ("train", "--task", "Quadruped", *BRIEF)
CARD = ("--sim_device", "cuda:0")


@pytest.fixture
def card_with(cards, monkeypatch):
    monkeypatch.setattr(capacity, "_local_memory", {})
    return lambda **properties: monkeypatch.setattr(torch_cuda, "CARD", torch_cuda.Properties(**properties))


def trained_with(logdir="runs"):
    stored = yaml.safe_load((only_run(logdir) / "config.yaml").read_text())["env"]
    assert (stored["num_envs"], stored["max_gpu_envs"]) == (len(last_tensors(logdir)["task/state/actions"]), None)
    return stored["num_envs"]


def test_a_card_is_filled_and_the_run_means_the_same_on_a_cpu(cards, cli, caplog):
    shown = cli(*QUADRUPED, *CARD).out
    assert "Environments: 4,096, to fill the GPU" in shown
    assert "Batch: 4,096 samples, in 2 minibatches" in shown
    assert trained_with() == 4096
    with cards.unchecked():
        cli(
            "train",
            "--task",
            "Quadruped",
            "--cfg_env",
            only_run() / "config.yaml",
            "--sim_device",
            "cpu",
            "--logdir",
            "again",
        )
        assert trained_with("again") == 4096
        cli("train", "--task", "Quadruped", "--resume", "--max_iterations", 2, "--sim_device", "cpu")
    assert trained_with() == 4096
    assert "afresh" not in caplog.text


def test_a_cpus_run_keeps_its_size_on_a_card(cards, cli):
    cli(*QUADRUPED, "--sim_device", "cpu")
    cli(*QUADRUPED, *CARD, "--cfg_env", only_run() / "config.yaml", "--logdir", "again")
    cli("train", "--task", "Quadruped", *CARD, "--resume", "--max_iterations", 2, "env.max_gpu_envs=4096")
    assert trained_with() == trained_with("again") == 1024


@pytest.mark.slow
@pytest.mark.parametrize(
    ("multiprocessors", "flags", "expected"),
    [
        (20, (), 2048),
        (4, (), 1024),
        (132, ("--num_envs", 48), 48),
        (132, ("env.max_gpu_envs=null",), 1024),
        (132, ("env.max_gpu_envs=200", "env.num_envs=48"), 192),
        (132, ("--rl_device", "cpu"), 1024),
    ],
)
def test_the_number_follows_the_card_and_the_settings(card_with, cli, multiprocessors, flags, expected):
    card_with(multi_processor_count=multiprocessors)
    assert ("to fill the GPU" in cli(*QUADRUPED, *CARD, *flags).out) == (expected in (192, 2048))
    assert trained_with() == expected


def test_a_number_in_a_tasks_own_yaml_holds_on_a_card(cards, cli):
    Path("mine.py").write_text("import vecrl\nclass Mine(vecrl.load_task('Quadruped')): pass\n")
    Path("mine.yaml").write_text("env: {num_envs: 24}")
    cli("train", "--task", "mine.py", *BRIEF, *CARD)
    assert trained_with() == 24


def test_the_flag_wins_over_a_files_wish_to_fill_the_card(cards, cli):
    Path("more.yaml").write_text("env: {max_gpu_envs: 8192}")
    cli(*QUADRUPED, *CARD, "--cfg_env", "more.yaml", "--num_envs", 24)
    assert trained_with() == 24


@pytest.mark.slow
def test_a_card_that_is_short_of_memory_gets_fewer_or_is_told_how_many_fit(card_with, cli):
    card_with(total_memory=80 * 2**20, max_threads_per_multi_processor=8)
    cli(*QUADRUPED, *CARD)
    assert trained_with() == 2048
    message = cli(*QUADRUPED, *CARD, "--num_envs", 4096, status=2).err
    assert "that the driver reserves as local memory" in message
    cli(*QUADRUPED, *CARD, "--num_envs", re.search(r"--num_envs (\d+)", message)[1])


def test_a_card_too_small_for_the_kernels_local_memory_is_told_so(card_with, cli):
    card_with(total_memory=2**30)
    message = cli(*QUADRUPED, *CARD, "--num_envs", 1, status=2).err
    assert re.search(r"the driver reserves about [\d.]+ GiB on cuda:0 as local memory", message)
    assert not list(Path().iterdir())
