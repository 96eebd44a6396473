"""Chooses devices and threads for a piece of work, and leaves the caller's process as it was."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch

from vecrl.compute import openmp
from vecrl.compute.pool import usable_cores
from vecrl.sim.devices import default_device, resolve_device
from vecrl.sim.sim import check_threads
from vecrl.support.failures import failure_of_the_machine
from vecrl.training.torchrun import Place, own_card

Device = str | torch.device | None
Say = Callable[[str], object]  # takes a line for the user


def say_nothing(_: str) -> None:
    pass


class Hardware(NamedTuple):
    sim_device: torch.device
    rl_device: torch.device
    num_threads: int | None


@dataclass(frozen=True)
class Wishes:
    """None leaves the choice to vecrl."""

    sim_device: Device = None
    rl_device: Device = None
    num_threads: int | None = None


@contextlib.contextmanager
def hosted(wishes: Wishes, say: Say = say_nothing, place: Place = Place()) -> Iterator[Hardware]:  # noqa: B008 (it is frozen)
    hardware, usual_threads = _choose(wishes, say, place), torch.get_num_threads()
    torch.set_num_threads(hardware.num_threads or min(usual_threads, usable_cores()))
    # Remarks on a robot's file are the same at every call, so they go only to a caller who has set up logging.
    readers, unprinted = logging.getLogger("vecrl.assets"), logging.NullHandler()
    readers.addHandler(unprinted)
    try:
        with warnings.catch_warnings(), torch.inference_mode(False), as_guest(), openmp.borrowed():
            yield hardware
    finally:
        readers.removeHandler(unprinted)
        torch.set_num_threads(usual_threads)


@contextlib.contextmanager
def as_guest() -> Iterator[None]:
    """Raises the machine's failures as ours, and takes a user's task's folder off the import path again."""
    usual = sys.path[:]
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if explained := failure_of_the_machine(error):
            raise explained from error
        raise
    finally:
        sys.path[:] = usual


def _choose(wishes: Wishes, say: Say, place: Place) -> Hardware:
    if wishes.sim_device is not None:
        sim_device, reason = resolve_device(own_card(str(wishes.sim_device), place)), "as --sim_device asks"
    else:
        sim_device, reason = default_device()
        if sim_device.type == "cuda" and place.count > 1:
            sim_device = resolve_device(own_card("cuda", place))
    rl_device, threads = sim_device, wishes.num_threads
    if wishes.rl_device is not None:
        rl_device = resolve_device(own_card(str(wishes.rl_device), place), for_physics=False)
    if threads is not None:
        threads = check_threads(threads)
    elif place.count > 1:  # torchrun would leave torch one thread
        threads = max(usable_cores() // place.local_count, 1)
    learner = "" if rl_device == sim_device else f"; networks on {rl_device} (as --rl_device asks)"
    say(f"Device: {sim_device} ({reason}){learner}")
    return Hardware(sim_device, rl_device, threads)
