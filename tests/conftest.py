import json
from types import SimpleNamespace

import pytest
import torch

from vecrl.api import final_evaluation
from vecrl.cli import main
from vecrl.sim.devices import default_device

torch.set_num_threads(1)  # the tensors here are small, and idle threads would spin on the physics' cores
final_evaluation.MOST_STEPS = 2  # every training ends with an evaluation, and few tests are about it


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and default_device()[0].type != "cuda":
        pytest.skip("there is no GPU")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        actual = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert actual == status, err
        return SimpleNamespace(out=out, err=err, json=lambda: json.loads(out))

    return run
