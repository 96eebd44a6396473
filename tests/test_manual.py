import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from docs import make_reference
from tests.helpers import CARTPOLE, ROOT, log_of, samples
from vecrl.runs.checkpoint import read_checkpoint

TINY = ("--num_envs", 8, "--max_iterations", 2)
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_simulator_page_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(samples("simulator.md", "python")[0], names)
    assert names["feet"][:, :, 2].sum(1).tolist() == pytest.approx([15.18 * 9.81] * 64, rel=0.05)


def test_the_operational_space_controller_reaches_its_goal(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(*samples("simulator.md", "python", "Model-based control"), names)
    assert (names["robot"].body_pos[:, names["foot"]] - names["goal"]).abs().max() < 1e-3


def test_the_sample_of_grounds_runs():
    names = {}
    exec(*samples("simulator.md", "python", "Grounds"), names)
    assert names["scan"][0].tolist() == pytest.approx([0.25, 0.1, -0.05], abs=1e-3)


def test_the_sample_of_stepping_a_task_runs():
    names = {}
    exec(*samples("python.md", "python", "Stepping a task"), names)
    assert names["observations"]["actor"].shape == (64, 4)


@pytest.mark.slow
def test_the_python_page_trains_and_its_own_loop_agrees_with_evaluate(cli, capsys):
    exec(samples("python.md", "python")[0], {})
    evaluated = float(capsys.readouterr().out)
    assert Path("controller/policy.onnx").exists()
    names = {}
    exec(*samples("python.md", "python", "Your own evaluation loop"), names)
    assert names["returns"].mean().item() == pytest.approx(evaluated, rel=1e-4)
    assert evaluated > 450
    assert names["worst_angle"].min() > 0


@pytest.mark.slow
def test_the_optuna_sweep_stops_the_trials_that_it_prunes(cli):
    names = {}
    exec(*samples("python.md", "python", "A sweep with Optuna"), names)
    trials = names["study"].trials
    assert {trial.state.name for trial in trials} == {"COMPLETE", "PRUNED"}
    iterations = sorted(len(log_of(run)) for run in Path("sweep").glob("*/*"))
    assert iterations == sorted(trial.last_step for trial in trials)
    assert iterations[0] < iterations[-1] == 20
    cli("compare", "sweep")


def write_tutorial():
    headings = {"courier": "Adding a second actor", "smooth": "A curriculum", "learned_motors": "An actuator network"}
    for name, heading in headings.items():
        Path(f"{name}.py").write_text(*samples("tasks.md", "python", heading))
        for settings in samples("tasks.md", "yaml", heading):
            Path(f"{name}.yaml").write_text(settings)


def test_the_tutorial_adds_a_second_actor(cli):
    write_tutorial()
    cli("new", "drone")
    cli("train", "--task", "drone.py", *TINY)
    assert (
        "added to_crate 3, crate_vel 3" in cli("train", "--task", "courier.py", "--init_from", "runs/Drone", *TINY).out
    )
    assert cli("play", "--task", "courier.py", "--json", "--num_envs", 4).json()["episodes"] == 4


@pytest.mark.slow
def test_fifteen_lines_add_a_reward_an_observation_and_a_curriculum(cli):
    write_tutorial()
    assert len(list(filter(None, Path("smooth.py").read_text().splitlines()))) <= 15
    assert "torque 12" in cli("train", "--task", "smooth.py", *TINY).out
    cli("train", "--task", "smooth.py", "--resume", "--max_iterations", 4)
    log = [json.loads(line) for line in next(Path("runs").rglob("metrics.jsonl")).read_text().splitlines()]
    assert [line["reward_weights"]["speed"] for line in log] == pytest.approx([0, -5e-6, -1e-5, -1.5e-5])
    assert log[-1]["rewards"]["speed"] < 0
    assert "speed" in cli("play", "--task", "smooth.py", "--json", "--num_envs", 2).json()["reward_shares"]


@pytest.mark.slow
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


def test_the_sample_of_an_export_runs(cli, monkeypatch):
    cli("train", "--task", "Quadruped", *TINY)
    cli("play", "runs", "--export", "controller", "--num_envs", 1, "play.episode_length=1")
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = {}
    exec(*samples("exporting.md", "python"), names)
    assert names["targets"].tolist() == pytest.approx(names["joints"]["default_pose"], abs=0.3)


@pytest.mark.slow
def test_the_ported_task_learns(cli):
    Path("ported.py").write_text(*samples("from-isaac-gym.md", "python"))
    Path("ported.yaml").write_text(*samples("from-isaac-gym.md", "yaml"))
    shutil.copy(CARTPOLE, ".")
    cli("train", "--task", "ported.py")
    assert cli("play", "--task", "ported.py", "--json", "--num_envs", 64).json()["mean_return"] > 480


@pytest.mark.slow
def test_an_arm_in_a_task_of_ones_own_compiles(cli, caplog):
    Path("press.py").write_text(*samples("arms.md", "python"))
    shutil.copy(ROOT / "tasks/assets/arm.urdf", ".")
    cli("train", "--task", "press.py", *TINY)
    assert read_checkpoint(max(Path("runs").rglob("*.safetensors"))).header.stepping.mode == "compiled"


def test_the_samples_of_settings_apply(cli):
    Path("more.yaml").write_text("".join(samples("training.md", "yaml")))
    cli("train", "--task", "Quadruped", "--cfg_env", "more.yaml", *TINY)
    assert "backpack" in next(Path("runs").rglob("config.yaml")).read_text()


def test_the_config_reference_is_up_to_date_and_explains_every_setting():
    page = make_reference.page()
    assert make_reference.PAGE.read_text(encoding="utf-8") == page, "Run: python -m docs.make_reference"
    explained = set(re.findall(r"^\| `(\w+)` .*\S \|$", page.replace("|  |\n", "\n"), re.MULTILINE))
    assert set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE)) == explained


def prose_of(page):
    return re.sub("```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links_of(page):
    """Each relative link's file and anchor."""
    links = (link.partition("#") for link in re.findall(r"\]\((.*?)\)", prose_of(page)) if "://" not in link)
    return [((page.parent / target).resolve() if target else page, anchor) for target, _, anchor in links]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in links_of(page):
        assert path.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", prose_of(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links_of(ROOT / "README.md")}
    assert [page.name for page in PAGES if page.resolve() not in linked] == ["README.md"]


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
