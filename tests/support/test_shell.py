import subprocess
import sys

import pytest

from tests.helpers import DRIFTER, only_run
from vecrl.support.shell import as_command

AWKWARD = "it's a $(touch ran) `touch ran`; folder"


def as_the_shell_reads(command):
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True, check=True)
    return words.stdout.splitlines()


@pytest.mark.skipif(sys.platform == "win32", reason="it needs sh")
def test_offered_commands_keep_an_awkward_path_as_one_word(cli):
    offered = cli("new", f"{AWKWARD}/hover").out.partition("Train it with: ")[2]
    assert as_the_shell_reads(offered) == ["vecrl", "train", "--task", f"{AWKWARD}/hover.py"]
    offered = cli("train", "--task", DRIFTER, "--max_iterations", 1, "--logdir", AWKWARD).out.partition(" it with: ")[2]
    assert as_the_shell_reads(offered) == ["vecrl", "play", str(only_run(AWKWARD)), "--task", str(DRIFTER)]


def test_on_windows_no_word_is_split_or_run(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert as_command("play", r"C:\runs\a", "a b", "a&b", "it's $(x)") == r"""play C:\runs\a "a b" "a&b" 'it''s $(x)'"""
