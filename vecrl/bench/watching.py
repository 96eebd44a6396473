"""How fast a video is made, whether its memory grows, and what the viewer costs a training."""

import contextlib
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import psutil
import torch
import viser
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.typing import Subprotocol

import vecrl
from vecrl.bench.commands import scratch_run, start, task_flags
from vecrl.bench.figures import Figure, Request, in_turn, optional
from vecrl.errors import RunError, quiet
from vecrl.view import video

PLACE = {"wxyz": (1, 0, 0, 0), "position": (2, 0, 1), "look_at": (0, 0, 0), "up_direction": (0, 0, 1)}
LENS = {"fov": 0.6, "near": 0.01, "far": 100, "image_height": 720, "image_width": 1280}
CAMERA = {"type": "ViewerCameraMessage", **PLACE, **LENS}
FILM_SECONDS, FILMS = 4.0, 3
STAIRS_LEVEL = 6  # of 15 cm steps, with other stairs all around
TURN, PAIRS_PER_REPEAT = 10, 10  # iterations, and pairs of turns


def measure(request: Request) -> Iterator[Figure]:
    for _ in optional("imageio_ffmpeg", "imageio-ffmpeg is not installed, so no video is timed", "imageio-ffmpeg"):
        yield from film(request)
    yield from viewer_cost(request, "Quadruped", PAIRS_PER_REPEAT * request.repeats)


def film(request: Request) -> Iterator[Figure]:
    """With the physics of the filmed environment, and ffmpeg, on the same cores."""

    def make(name: str, **settings: Any) -> Any:
        overrides = {f"task.{key}": value for key, value in settings.items()} | {"task.robot": request.robot}
        overrides["env.compile"] = True  # as in `vecrl play`
        with quiet():
            return vecrl.make(name, 1, request.device, overrides=overrides, num_threads=request.threads)

    tasks = {"a plane": make("Quadruped"), "stairs": make("QuadrupedRough", curriculum=False)}
    tasks["stairs"].terrain.level.fill_(STAIRS_LEVEL)
    tasks["stairs"].reset()
    for ground, task in tasks.items():
        films = [_film(task, FILM_SECONDS) for _ in range(FILMS + 1)]
        yield Figure(f"Video on {ground}", "times real time", [speed for speed, _ in films[1:]])
    shorter, longer = (_film(tasks["a plane"], length)[1] for length in (FILM_SECONDS, 4 * FILM_SECONDS))
    yield Figure("Memory that a film 4 times as long adds", "MiB", [longer - shorter])


def _film(task: Any, seconds: float) -> tuple[float, float]:
    """Returns its speed, as a multiple of real time, and the MiB that were resident at its end."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with video.filming(task, 0, Path(folder, "clip.mp4"), video.DEFAULT_SIZE):
            for _ in range(round(seconds / task.dt)):
                task.step(0.3 * torch.randn(1, task.num_actions, device=task.device))
            resident = psutil.Process().memory_info().rss / 2**20
        return seconds / (time.perf_counter() - began), resident


class Trainer:
    """A real `vecrl train`, which runs only during its turns."""

    def __init__(self, stack: contextlib.ExitStack, request: Request, task: str, *flags: str) -> None:
        run = stack.enter_context(scratch_run(request))
        command = run.train_command(task, "--max_iterations", "1000000", *task_flags(request, task), *flags)
        self._process, self.messages = stack.enter_context(start(*command)), 0
        stack.callback(self._process.kill)
        self._process.suspend()

    def turn(self) -> float:
        """The seconds of `TURN` iterations, after one that the pause has cut in two."""
        self._process.resume()
        ends = []
        for line in self._process.stdout:
            if address := re.match(r"Viewer: http(\S+)", line):
                threading.Thread(target=self._receive, args=(f"ws{address[1]}",), daemon=True).start()
            ends += [time.perf_counter()] * line.startswith("iteration")
            if len(ends) > TURN:
                self._process.suspend()
                return ends[-1] - ends[0]
        raise RunError(f"The training ended: {line}")

    def _receive(self, address: str) -> None:
        """Takes all that a browser would, and draws nothing."""
        protocol = [Subprotocol(f"viser-v{viser.__version__}")]
        with (
            contextlib.suppress(ConnectionClosed),
            connect(address, subprotocols=protocol, max_size=None, proxy=None) as socket,
        ):
            socket.send(msgspec.msgpack.encode(CAMERA))
            for _ in socket:
                self.messages += 1


def viewer_cost(request: Request, task: str, pairs: int) -> Iterator[Figure]:
    """Both have the same seed, so each pair of turns does the same work."""
    with contextlib.ExitStack() as stack:
        plain, viewed = Trainer(stack, request, task), Trainer(stack, request, task, "--view", "--view_port", "0")
        turns = in_turn({"plain": plain.turn, "viewed": viewed.turn}, pairs + 1)
    if viewed.messages < pairs:
        raise RunError("The viewer sent nothing.")
    alone, watched = (seconds[1:] for seconds in turns.values())  # a second round of warming up
    added = [100 * (b / a - 1) for a, b in zip(alone, watched, strict=True)]
    yield Figure("The viewer adds", "% to a training's time", added)
    yield Figure("In all", "%", [100 * (sum(watched) / sum(alone) - 1)])
