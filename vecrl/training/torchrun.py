"""Joins the other processes that `torchrun` has started, if it has."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
import torch.distributed as dist

from vecrl.config.settings import Settings
from vecrl.errors import RunError, VecrlError
from vecrl.learn.collectives import ALONE, PATIENCE, Peers

ABORT_SECONDS = 20
SEED_STRIDE = 0x9E3779B97F4A7C15  # odd and large, so that no rank has the seed of a neighbouring run


@dataclass(frozen=True)
class Place:
    """Of this process, among all and among those on its machine."""

    rank: int = 0
    count: int = 1
    local_rank: int = 0
    local_count: int = 1

    @classmethod
    def from_environment(cls) -> "Place":
        defaults = {"RANK": 0, "WORLD_SIZE": 1, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
        if "RANK" not in os.environ:  # clusters set WORLD_SIZE for jobs of any kind
            return cls()
        given = {name: os.environ.get(name, str(default)) for name, default in defaults.items()}
        if all(text.isdecimal() for text in given.values()):
            place = cls(*map(int, given.values()))
            if place.rank < place.count and place.local_count > 0:
                return place if place.count > 1 else cls()
        found = ", ".join(f"{name}={text}" for name, text in given.items())
        raise VecrlError(
            f"The environment has {found}, which torchrun would not set. Start with torchrun, or unset RANK."
        )


@contextlib.contextmanager
def joined(place: Place, devices: tuple[torch.device, ...]) -> Iterator[Peers]:
    if place.count == 1:
        yield ALONE
        return
    if not dist.is_available():
        raise VecrlError("This build of torch has no torch.distributed. Train with one process.")
    cards = [device for device in devices if device.type == "cuda"]
    if cards:
        torch.cuda.set_device(cards[0])
        # With it, ranks talk to each other during a capture, so one whose capture fails would leave the rest waiting.
        os.environ.setdefault("NCCL_GRAPH_REGISTER", "0")
    backend = "cpu:gloo,cuda:nccl" if cards and dist.is_nccl_available() else "gloo"
    try:
        dist.init_process_group(backend, rank=place.rank, world_size=place.count, timeout=PATIENCE)
    except (RuntimeError, ValueError) as error:
        detail = str(error).partition("\n")[0][:200]
        raise RunError(f"Rank {place.rank} cannot reach the others ({detail}). Start them all with torchrun.") from None
    peers = Peers(place.rank, place.count)
    try:
        yield peers
    except BaseException as error:
        if peers.graphs and "nccl" in backend:
            _abandon(peers, error)
        raise
    _free_graphs(peers)
    dist.destroy_process_group()  # not after a failure, when it could wait for a rank that is gone


def can_be_captured(peers: Peers, device: torch.device) -> bool:
    """Whether a graph can hold the calls that add up tensors on `device`. gloo and a blocking NCCL use the host."""
    if peers.count == 1 or device.type != "cuda":
        return True
    blocks = any(os.environ.get(f"{prefix}NCCL_BLOCKING_WAIT", "0") != "0" for prefix in ("", "TORCH_"))
    return dist.is_nccl_available() and not blocks


def _free_graphs(peers: Peers) -> None:
    while peers.graphs:
        peers.graphs.pop()()


def _abandon(peers: Peers, error: BaseException) -> None:
    """A graph that waits for a dead rank holds the GPU until NCCL is aborted, and no watchdog sees into a graph."""

    def abort() -> None:
        with contextlib.suppress(Exception):  # the failure that led here is the one to report
            _free_graphs(peers)
            dist.distributed_c10d._abort_process_group()

    aborting = threading.Thread(target=abort, daemon=True)
    aborting.start()
    aborting.join(ABORT_SECONDS)
    if aborting.is_alive():  # an orderly exit would wait for it too
        sys.stdout.flush()
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def own_card(requested: str, place: Place) -> str:
    if requested.lower().startswith("cuda:") and place.local_count > 1:
        raise VecrlError(
            f"{place.local_count} ranks on this machine cannot share {requested}. Pass cuda, which gives each rank "
            "its own card, and choose the cards with CUDA_VISIBLE_DEVICES."
        )
    return f"cuda:{place.local_rank}" if requested.lower() == "cuda" else requested


def for_rank(settings: Settings, rank: int) -> Settings:
    """Rank 0 keeps the run's seed."""
    return replace(settings, seed=(settings.seed + rank * SEED_STRIDE) % 2**63)
