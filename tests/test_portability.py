"""Takes away from a real process what Windows or macOS would not give it."""

import subprocess
import sys

import pytest

from tests.helpers import QUADRUPED
from vecrl.bench.commands import environment

FOREIGN = """
import os, signal, sys, threading, warnings
import torch, warp, vecrl.cli

warnings.filterwarnings("error", category=EncodingWarning, module="vecrl")
for module, names in ((os, "sched_getaffinity sched_setaffinity register_at_fork fork getuid"), (signal, "SIGHUP")):
    for name in names.split():
        vars(module).pop(name, None)
import vecrl.compute.pool
vecrl.compute.pool._current_core = lambda: -1
os.cpu_count = lambda: 2

statuses = []
def commands():
    train = ["train", "--task", "Quadruped", "--robot", sys.argv[1], "--logdir", "r\\u00fcns \\u8d70", "num_envs=70"]
    play = ["play", "r\\u00fcns \\u8d70", "--num_envs", "2", "play.episode_length=4"]
    for words in (
        [*train, "--max_iterations", "1"],
        [*train, "--max_iterations", "2", "--resume"],
        [*play, "--export", "\\u8d70 out", "--video", "\\u8d70 it.mp4", "--video_size", "32x18", "--report", "\\u8d70"],
        ["compare", "r\\u00fcns \\u8d70"],
        ["inspect", sys.argv[1]],
        ["new", "mine"],
    ):
        statuses.append(vecrl.cli.main(words))
threading.stack_size(2**20)  # of a Windows process's first thread
thread = threading.Thread(target=commands)
thread.start()
thread.join()
sys.exit(statuses != [0] * 6)
"""


@pytest.mark.slow
def test_the_commands_need_no_linux_calls_no_utf8_console_and_no_large_stack(tmp_path):
    robot = tmp_path / "\u8d70 bot.urdf"
    robot.write_text(
        QUADRUPED.read_text().replace("FL_", "\u5de6_").replace("\n", "\r\n"), encoding="utf-8", newline=""
    )
    command = [sys.executable, "-X", "warn_default_encoding", "-c", FOREIGN, robot]
    result = subprocess.run(
        command, cwd=tmp_path, env=environment() | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode("cp1252")
    assert b"r\xfcns \\u8d70" in result.stdout
