"""Shares a machine among several trainings, each in a process of its own."""

import argparse
import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from vecrl.cli import guarded, set_up_process, train
from vecrl.compute.pool import usable_cores
from vecrl.sim import machine
from vecrl.sim.devices import resolve_device
from vecrl.sim.diagnosis import diagnose

BYTES_EACH = 2**30  # of the host's memory, for a built-in task
# A fork of a server that has imported these starts in no time. It must not have touched a GPU or started a thread.
PRELOADED = ["torch", "warp", "scipy.special", "scipy.spatial", "trimesh", "gymnasium", "rich.live"]


class Slot(NamedTuple):
    """Where one training at a time runs."""

    sim_device: str
    num_threads: int


def slots_for(runs: int, sim_device: str | None, num_threads: int | None, jobs: int | None) -> list[Slot]:
    """One for each usable card, or else for each core. All are alike, so that --max_seconds is fair."""
    devices, cores = [str(resolve_device(sim_device))] if sim_device else [], usable_cores()
    if (sim_device or "cuda").lower() == "cuda":
        facts = machine.find_facts()
        devices = [f"cuda:{index}" for index in range(len(facts.cards)) if not diagnose(facts, index)] or ["cpu"]
    fitting = cores // (num_threads or 1) if devices == ["cpu"] else len(devices)
    count = min(runs, jobs or max(min(fitting, psutil.virtual_memory().available // BYTES_EACH), 1))
    return [Slot(devices[index % len(devices)], num_threads or max(cores // count, 1)) for index in range(count)]


class Worker:
    """A fresh process, since a curriculum may change its task's class or module. It stops if this one dies."""

    def __init__(self, arguments: argparse.Namespace, output: Path) -> None:
        context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        if sys.platform == "linux":
            context.set_forkserver_preload(PRELOADED)
        descriptor, self._errors = tempfile.mkstemp(prefix="vecrl_errors_")
        self._reader = os.fdopen(descriptor, encoding="utf-8", errors="replace")
        theirs, self._lifeline = context.Pipe(duplex=False)
        self.process = context.Process(target=_train, args=(arguments, output, Path(self._errors), theirs))
        self.process.start()
        theirs.close()

    def complaints(self) -> str:
        """What it has written to standard error since the last call."""
        return self._reader.read()

    def stop(self) -> None:
        """It saves at the end of its iteration."""
        self._lifeline.close()

    def close(self) -> None:
        self.stop()
        self.process.join()
        self._reader.close()
        Path(self._errors).unlink(missing_ok=True)


def _train(arguments: argparse.Namespace, output: Path, errors: Path, lifeline: Any) -> None:
    for stream, path in ((sys.stdout, output), (sys.stderr, errors)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream.fileno())
        stream.reconfigure(encoding="utf-8", line_buffering=True)  # type: ignore[union-attr]

    def stop_when_cut() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=stop_when_cut, daemon=True).start()
    set_up_process()
    sys.exit(guarded(lambda: train.run(arguments), arguments.command_line))
