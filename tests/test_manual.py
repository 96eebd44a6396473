import re

import pytest
import torch

import vecrl
from tests.helpers import ROOT


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_simulator_page_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec("\n".join(samples("simulator.md", "python")), names)
    assert names["feet"][:, :, 2].sum(1).tolist() == pytest.approx([15.18 * 9.81] * 64, rel=0.05)


def test_the_grounds_page_runs():
    names = {}
    exec("\n".join(samples("grounds.md", "python")), names)
    assert names["scan"][0].tolist() == pytest.approx([0.25, 0.1, -0.05], abs=1e-3)


def test_the_task_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (task, child, usage), settings = samples("tasks.md", "python"), samples("tasks.md", "yaml")
    for stem, source, text in zip(("hover", "calm_cartpole"), (task, child), settings, strict=True):
        (tmp_path / f"{stem}.py").write_text(source)
        (tmp_path / f"{stem}.yaml").write_text(text)
    names = {}
    exec(usage, names)
    assert names["observations"]["actor"].shape == (64, 7)
    assert "effort" in vecrl.make("calm_cartpole.py", 2, "cpu").step(torch.ones(2, 1))[4]["rewards"]
