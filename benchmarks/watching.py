"""How fast a video is made, whether its memory grows, and what the viewer costs a training."""

import argparse
import contextlib
import queue
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import psutil
import torch
import viser
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.typing import Subprotocol

import vecrl
from vecrl.bench.commands import VECRL, environment
from vecrl.bench.figures import Figure
from vecrl.errors import quiet
from vecrl.view import video

PLACE = {"wxyz": (1, 0, 0, 0), "position": (2, 0, 1), "look_at": (0, 0, 0), "up_direction": (0, 0, 1)}
LENS = {"fov": 0.6, "near": 0.01, "far": 100, "image_height": 720, "image_width": 1280}
CAMERA = {"type": "ViewerCameraMessage", **PLACE, **LENS}
TURN = 10  # iterations


def film(task_name: str, robot: Path | None, seconds: float, repeats: int) -> Iterator[Figure]:
    """With the physics of the filmed environment, and ffmpeg, on the same cores."""
    with quiet():
        task = vecrl.make(task_name, 1, "cpu", overrides={"task.robot": robot and str(robot)})
    speeds, resident = [], []
    for length in [seconds] * (repeats + 1) + [4 * seconds]:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            with video.filming(task, 0, Path(folder, "clip.mp4"), video.DEFAULT_SIZE):
                for _ in range(round(length / task.dt)):
                    task.step(0.3 * torch.randn(1, task.num_actions))
                resident.append(psutil.Process().memory_info().rss / 2**20)
            speeds.append(length / (time.perf_counter() - start))
    yield Figure(f"{task_name}, video", "times real time", speeds[1:])
    yield Figure(f"{task_name}, memory that a film 4 times as long adds", "MiB", [resident[-1] - resident[-2]])


class Trainer:
    """A real `vecrl train`, which runs only during its turns."""

    def __init__(self, stack: contextlib.ExitStack, *flags: str) -> None:
        logdir = stack.enter_context(tempfile.TemporaryDirectory())
        command = [*VECRL, "train", "--logdir", logdir, "--max_iterations", "1000000", *flags]
        process = psutil.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", env=environment()
        )
        self._process = stack.enter_context(process)
        stack.callback(self._process.kill)
        self.messages: queue.SimpleQueue[int] = queue.SimpleQueue()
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
        raise SystemExit(f"The training ended: {line}")

    def _receive(self, address: str) -> None:
        """Takes all that a browser would, and draws nothing."""
        protocol = [Subprotocol(f"viser-v{viser.__version__}")]
        with (
            contextlib.suppress(ConnectionClosed),
            connect(address, subprotocols=protocol, max_size=None, proxy=None) as socket,
        ):
            socket.send(msgspec.msgpack.encode(CAMERA))
            for message in socket:
                self.messages.put(len(message))


def viewer_cost(flags: list[str], repeats: int) -> Iterator[Figure]:
    """Both have the same seed, so each pair of turns does the same work."""
    with contextlib.ExitStack() as stack:
        plain, viewed = Trainer(stack, *flags), Trainer(stack, *flags, "--view", "--view_port", "0")
        pairs = [(plain.turn(), viewed.turn()) for _ in range(repeats + 2)][2:]
    if viewed.messages.qsize() < repeats:
        raise SystemExit("The viewer sent nothing.")
    yield Figure("The viewer adds", "% to a training's time", [100 * (b / a - 1) for a, b in pairs])
    yield Figure("In all", "%", [100 * (sum(b for _, b in pairs) / sum(a for a, _ in pairs) - 1)])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="Quadruped", help="a built-in task that takes a robot")
    parser.add_argument("--robot", type=Path)
    parser.add_argument("--seconds", type=float, default=4.0, help="of each film; 0 for none")
    parser.add_argument("--pairs", type=int, default=50, help="of turns of training; 0 for none")
    arguments = parser.parse_args(argv)
    for figure in film(arguments.task, arguments.robot, arguments.seconds, 3) if arguments.seconds else ():
        print(figure, flush=True)
    flags = ["--task", arguments.task, *(["--robot", str(arguments.robot)] if arguments.robot else [])]
    for figure in viewer_cost(flags, arguments.pairs) if arguments.pairs else ():
        print(figure, flush=True)


if __name__ == "__main__":
    main()
