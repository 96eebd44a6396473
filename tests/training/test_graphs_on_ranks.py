"""Two real ranks: over gloo with a tape for a graph, and over NCCL on one card."""

import functools
import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import vecrl
from tests.helpers import DRIFTER, ROOT, needs_gpu, write_task
from tests.training.test_ranks import run_ranks
from vecrl.errors import RunError
from vecrl.learn import collectives as peers_module
from vecrl.learn.collectives import Peers
from vecrl.training import torchrun as ranks
from vecrl.training.training import Training

TROUBLES = {
    "off": "graphs are off",
    "waits": f"{ROOT / 'tests/training/graphed_rank.py'}, line",
    "differs": "a replay gave another result",
    "fails": "the capture failed (not while capturing)",
}


def own_machine(rank):
    """NCCL refuses two ranks on one card, unless it takes them for two machines."""
    alone = {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1", "NCCL_HOSTID": f"machine-{rank}"}
    return alone | {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


@pytest.fixture
def run_on_one_card():
    if not dist.is_nccl_available():
        pytest.skip("this torch has no NCCL")
    # Compiles the kernels, so that the ranks' time is not spent on that.
    Training(vecrl.make(DRIFTER, 9, "cuda:0"), torch.device("cuda:0")).run_iteration()
    return functools.partial(run_ranks, timeout=90, own=own_machine)


def assert_ranks_agree(run, device, cases):
    """Each rank checks that it has learned what it learns with no graphs."""
    results = run("-m", "tests.training.graphed_rank", device, *cases)
    assert [status for _, _, status in results] == [0, 0], "\n".join(out + err for out, err, _ in results)
    for case in cases:
        assert all(f"{case}: replayed {case == 'sound'}" in out for out, _, _ in results), results
        assert case == "sound" or f"more slowly: on rank 1, {TROUBLES[case]}" in results[0][0]


@pytest.mark.slow
def test_all_ranks_replay_the_update_or_none_does():
    assert_ranks_agree(run_ranks, "cpu", ["sound", *TROUBLES, "sound"])


@needs_gpu
def test_over_nccl_the_update_is_replayed_with_the_same_bits(run_on_one_card):
    assert_ranks_agree(run_on_one_card, "cuda:0", ["sound"])


@needs_gpu
def test_over_nccl_one_ranks_trouble_takes_the_graph_from_all(run_on_one_card):
    assert_ranks_agree(run_on_one_card, "cuda:0", list(TROUBLES))


@pytest.mark.slow
def test_a_rank_that_cannot_start_its_replay_ends_and_so_frees_the_other():
    (_, _, status), (_, err, other_status) = run_ranks("-m", "tests.training.graphed_rank", "cpu", "stalls")
    assert (status, other_status) == (1, 1)
    assert "RuntimeError: no launch" in err


@needs_gpu
def test_over_nccl_a_rank_that_dies_gets_the_other_out_of_its_graph(cli, run_on_one_card):
    task = write_task(
        "def update_curriculum(self, iteration, metrics):\n"
        "    import os\n"
        "    from vecrl.learn.collectives import Peers\n"
        "    if iteration == 6 and os.environ['RANK'] == '1':\n"
        "        ask = Peers.any\n"
        "        Peers.any = lambda *arguments: ask(*arguments) or os._exit(9)  # once both have said that they go on"
    )
    train = [ROOT / "train.py", "--task", task, "--sim_device", "cuda:0", "--num_envs", 9, "--max_iterations", 9]
    (out, err, status), (_, _, other_status) = run_on_one_card(*train, "train.rollout_steps=3", "train.epochs=1")
    assert (status, other_status) == (1, 9), err
    assert "The update is replayed" in out + err
    assert "Rank 0 lost contact with another rank" in err
    assert "iteration_000006" in out


def test_a_gpu_that_never_finishes_is_given_up(monkeypatch):
    monkeypatch.setattr(dist, "all_reduce", lambda tensor: None)
    answers = iter([False, False, True])
    Peers(0, 2).wait_until(lambda: next(answers))
    assert list(answers) == []
    monkeypatch.setattr(peers_module, "PATIENCE", timedelta(seconds=0.01))
    with pytest.raises(RunError, match="does not finish"):
        Peers(0, 2).wait_until(lambda: False)


@pytest.mark.parametrize("abort_hangs", [False, True])
def test_after_a_failure_graphs_are_freed_and_nccl_is_aborted_or_the_process_ends(monkeypatch, capsys, abort_hangs):
    events, released = [], threading.Event()
    monkeypatch.setattr(ranks.os, "environ", {})
    monkeypatch.setattr(ranks.os, "_exit", events.append)
    monkeypatch.setattr(ranks, "ABORT_SECONDS", 1 if abort_hangs else 100)
    monkeypatch.setattr(torch.cuda, "set_device", id)
    monkeypatch.setattr(dist, "is_nccl_available", lambda: True)
    monkeypatch.setattr(dist, "init_process_group", lambda *_, **__: None)
    abort = released.wait if abort_hangs else lambda: events.append("aborted")
    monkeypatch.setattr(dist.distributed_c10d, "_abort_process_group", abort)

    def fail():
        with ranks.joined(ranks.Place(0, 2), (torch.device("cuda:0"),)) as peers:
            peers.graphs.append(lambda: events.append("freed"))
            raise RunError("lost contact")

    with pytest.raises(RunError):
        fail()
    released.set()
    assert events == ["freed", 1 if abort_hangs else "aborted"]
    assert ("RunError: lost contact" in capsys.readouterr().err) == abort_hangs


@pytest.mark.parametrize(("has_nccl", "blocking", "can"), [(True, "0", True), (True, "1", False), (False, "0", False)])
def test_only_an_nccl_that_does_not_block_is_captured(monkeypatch, has_nccl, blocking, can):
    monkeypatch.setattr(dist, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setenv("TORCH_NCCL_BLOCKING_WAIT", blocking)
    assert ranks.can_be_captured(Peers(0, 2), torch.device("cuda:0")) == can
    assert ranks.can_be_captured(Peers(), torch.device("cuda:0"))
