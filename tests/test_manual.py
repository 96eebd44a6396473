import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from docs import make_reference
from tests.helpers import CARTPOLE, ROOT, samples

TINY = ("--num_envs", 8, "--max_iterations", 2)


def test_the_simulator_page_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec("\n".join(samples("simulator.md", "python")), names)
    assert names["feet"][:, :, 2].sum(1).tolist() == pytest.approx([15.18 * 9.81] * 64, rel=0.05)


def test_the_grounds_page_runs():
    names = {}
    exec("\n".join(samples("grounds.md", "python")), names)
    assert names["scan"][0].tolist() == pytest.approx([0.25, 0.1, -0.05], abs=1e-3)


def test_the_task_page_runs(cli):
    cli("new", "drone")
    names = {}
    exec(*samples("tasks.md", "python"), names)
    assert names["observations"]["actor"].shape == (64, 6)


def write_tutorial():
    sources, settings = samples("tutorial.md", "python"), samples("tutorial.md", "yaml")
    names = ("courier.py", "smooth.py", "learned_motors.py", "courier.yaml", "learned_motors.yaml")
    for name, text in zip(names, sources + settings, strict=True):
        Path(name).write_text(text)


def test_the_tutorial_adds_a_second_actor(cli):
    write_tutorial()
    cli("new", "drone")
    cli("train", "--task", "drone.py", *TINY)
    assert (
        "added to_crate 3, crate_vel 3" in cli("train", "--task", "courier.py", "--init_from", "runs/Drone", *TINY).out
    )
    assert cli("play", "--task", "courier.py", "--json", "--num_envs", 4).json()["episodes"] == 4


def test_fifteen_lines_add_a_reward_an_observation_and_a_curriculum(cli):
    write_tutorial()
    assert len(list(filter(None, Path("smooth.py").read_text().splitlines()))) <= 15
    assert "torque 12" in cli("train", "--task", "smooth.py", *TINY).out
    cli("train", "--task", "smooth.py", "--resume", "--max_iterations", 4)
    log = [json.loads(line) for line in next(Path("runs").rglob("metrics.jsonl")).read_text().splitlines()]
    assert [line["reward_weights"]["speed"] for line in log] == pytest.approx([0, -5e-6, -1e-5, -1.5e-5])
    assert log[-1]["rewards"]["speed"] < 0
    assert "speed" in cli("play", "--task", "smooth.py", "--json", "--num_envs", 2).json()["reward_shares"]


def test_a_network_takes_the_actuators_place(cli):
    write_tutorial()
    first, second = torch.zeros(16, 2), torch.zeros(1, 16)  # a PD law, as the difference of two ReLUs
    first[:2], second[0, :2] = torch.tensor([[40, -0.5], [-40, 0.5]]), torch.tensor([1, -1])
    weights = {"0.weight": first, "0.bias": torch.zeros(16), "2.weight": second, "2.bias": torch.zeros(1)}
    save_file(weights, "motor.safetensors")
    cli("train", "--task", "learned_motors.py", *TINY)
    result = cli(
        "play", "--task", "learned_motors.py", "--json", "--num_envs", 2, "play.episode_length=99", "--export", "out"
    )
    assert result.json()["metrics"]["fall_rate"] == 0
    assert "cannot compute the actuator model" in result.err


def test_the_deployment_page_runs(cli, monkeypatch):
    cli("train", "--task", "Quadruped", *TINY)
    cli("play", "runs", "--export", "controller", "--num_envs", 1, "play.episode_length=1")
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = {}
    exec(*samples("deployment.md", "python"), names)
    assert names["targets"].tolist() == pytest.approx(names["joints"]["default_pose"], abs=0.3)


def test_the_ported_task_learns(cli):
    Path("ported.py").write_text(*samples("from-isaac-gym.md", "python"))
    Path("ported.yaml").write_text(*samples("from-isaac-gym.md", "yaml"))
    shutil.copy(CARTPOLE, ".")
    cli("train", "--task", "ported.py")
    assert cli("play", "--task", "ported.py", "--json", "--num_envs", 64).json()["mean_return"] > 480


def test_the_settings_page_applies(cli):
    Path("more.yaml").write_text("".join(samples("settings.md", "yaml")))
    cli("train", "--task", "Quadruped", "--cfg_env", "more.yaml", *TINY)
    assert "backpack" in next(Path("runs").rglob("config.yaml")).read_text()


def test_the_config_reference_is_up_to_date_and_explains_every_setting():
    page = make_reference.page()
    assert make_reference.PAGE.read_text(encoding="utf-8") == page, "Run: python -m docs.make_reference"
    explained = set(re.findall(r"^\| `(\w+)` .*\S \|$", page.replace("|  |\n", "\n"), re.MULTILINE))
    assert set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE)) == explained


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_each_message_on_the_troubleshooting_page_is_in_the_source():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("vecrl/**/*.py"))
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8"), re.MULTILINE)
    messages = {message for row in rows for message in re.findall("`(.*?)`", row)}
    assert len(messages) > 30
    assert {message for message in messages if message not in source} == {"Assertion failed"}


def test_the_troubleshooting_page_replays_a_fault(cli):
    cli("train", "--task", "Quadruped", *TINY, "env.max_speed=0.1", status=1)
    next(Path("runs").rglob("first_fault.safetensors")).rename("first_fault.safetensors")
    names = {}
    exec(*samples("troubleshooting.md", "python"), names)
    assert names["task"].robot.dof_vel.abs().max() > 0.1
