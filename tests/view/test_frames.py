"""What a browser would be sent, read over the loopback address."""

import re
import time

import msgspec
import pytest
import viser
import zstandard
from websockets.sync.client import connect

from tests.helpers import TRAINED_CARTPOLE, needs_gpu
from tests.view.browser import PATIENCE, serving, until
from vecrl.bench.watching import CAMERA

TRAIN = ("train", "--task", "Cartpole", "--num_envs", 16)


def assert_robots_move(address):
    """The poses must differ in more ways than one rollout has steps, as they would not if a graph left them out."""
    poses, steps, deadline = set(), set(), time.monotonic() + PATIENCE
    protocol = [f"viser-v{viser.__version__}"]
    with connect(address.replace("http", "ws"), subprotocols=protocol, max_size=None, proxy=None) as socket:
        socket.send(msgspec.msgpack.encode(CAMERA))
        while len(poses) < 40 or len(steps) < 3:
            packet = socket.recv(timeout=max(deadline - time.monotonic(), 0))
            end = 16 + int.from_bytes(packet[8:16], "little")  # two sizes, the messages, and then their arrays
            messages = zstandard.decompress(packet[16:end])
            steps.update(re.findall(rb'id="step">(\d+)', messages))
            if b"batched_positions" in messages:
                poses.add(packet[end:].strip(b"\0"))
            assert time.monotonic() < deadline, f"only {len(poses)} poses and {len(steps)} steps were sent"


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=needs_gpu, id="cuda")])
def test_a_training_and_a_policy_are_shown_in_motion(cli, tmp_path, device):
    cli(*TRAIN, "--sim_device", device, "--max_iterations", 1, "--logdir", "first")  # compiles, with no time limit
    with serving(tmp_path, *TRAIN, "--max_iterations", 10**6, "train.rollout_steps=8", device=device) as (_, address):
        until(lambda: device == "cpu" or "The rollout " in (tmp_path / "output.txt").read_text())
        assert device == "cpu" or "The rollout is replayed" in (tmp_path / "output.txt").read_text()
        assert_robots_move(address)
    with serving(tmp_path, "play", TRAINED_CARTPOLE, device=device) as (_, address):
        assert_robots_move(address)
