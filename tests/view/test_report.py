import re
from pathlib import Path

import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import TRAINED_CARTPOLE, log_of, only_run, write_task
from vecrl.view.report import Report

SHORT = ("--num_envs", 2, "play.episode_length=20")


def test_the_page_holds_its_picture_and_replaces_only_an_earlier_report(cli):
    for _ in range(2):
        assert "no learning curves" in cli("play", TRAINED_CARTPOLE, *SHORT, "--report", "out").out
    assert Path("out/report.png").read_bytes().startswith(b"\x89PNG")
    assert all(text in Path("out/report.html").read_text(encoding="utf-8") for text in ("image/png", "mean_return"))
    assert re.search(r"mean_length<[^>]*>20<td>control steps", Path("out/report.html").read_text(encoding="utf-8"))
    Path("out/report.html").write_text("mine")
    assert "did not write" in cli("play", TRAINED_CARTPOLE, *SHORT, "--report", "out", status=2).err
    assert Path("out/report.html").read_text() == "mine"


@pytest.mark.slow
def test_the_plots_show_what_the_robot_did(cli):
    cli("train", "--task", "Quadruped", "--num_envs", 8, "--max_iterations", 3, "env.episode_length=3")
    assert "no learning curves" not in cli("play", "runs", *SHORT, "--report", "out", "--no_sweep").out
    settings = {"task.command_forward": [0.7, 0.7], "task.command_standing": 0, "task.command_spinning": 0}
    task = vecrl.make("Quadruped", 2, "cpu", overrides=settings | {"task.effort_limit": 20, "task.push_speed": 0})
    report, speeds, log = Report(task, 1), [], log_of(only_run())
    for _ in range(60):
        task.step(torch.zeros(2, 12))
        speeds.append(task.robot.root_lin_vel_local[1, 0].item())
    figure = report.figure("", log, {"reward_shares": {"gain": 0.75, "$loss": -0.25}})
    axes = {each.get_label(): each for each in figure.axes}
    achieved, commanded = (line.get_ydata() for line in axes["0"].lines)
    assert (achieved.tolist(), commanded.tolist()) == (speeds, pytest.approx([0.7] * 60))
    np.testing.assert_equal(axes["return"].lines[0].get_ydata(), np.array([line["mean_return"] for line in log], float))
    assert all(each.get_xlabel() and each.get_ylabel() for each in figure.axes)
    assert (axes["length"].get_ylabel(), axes["torque"].get_ylabel()) == ("control steps", "torque (N m)")
    assert [label.get_text()[:8] for label in axes["footfall"].get_yticklabels()] == [
        "FL_foot,",
        "FR_foot,",
        "RL_foot,",
        "RR_foot,",
    ]
    assert max(np.max(line.get_ydata(), initial=0) for line in axes["torque"].lines) == 20
    assert [bar.get_width() for bar in axes["shares"].patches] == [-25, 75]


@pytest.mark.parametrize(
    ("returns", "more"), [([5, None, None, 9, None], {"mean_reward": 1.0}), ([5, 5, 5, 9, 9], {})], ids=["new", "old"]
)
def test_falls_and_the_evaluation_are_marked_and_no_stale_return_is_drawn(returns, more):
    task = vecrl.make("Cartpole", 1, "cpu")
    report = Report(task, 0)
    falls = [step * task.dt for step in range(1, 60) if task.step(torch.ones(1, 1))[2]]
    log = [{"env_steps": 10 * n, "mean_return": value, "rewards": {}, **more} for n, value in enumerate(returns)]
    figure = report.figure("", log, {"mean_return": 499.5, "mean_length": 500, "reward_shares": {"upright": 1}})
    axes = {each.get_label(): each for each in figure.axes}
    training, evaluation = axes["return"].lines
    np.testing.assert_equal(training.get_ydata(), [5, np.nan, np.nan, 9, np.nan])
    assert evaluation.get_xydata().tolist() == [[40, 499.5]]
    (marks,) = axes["joints"].collections
    assert falls
    assert ([line[0, 0] for line in marks.get_segments()], marks.get_label()) == (falls, "termination (fell)")


@pytest.mark.slow
def test_the_report_has_the_tasks_metrics_its_curriculum_its_path_and_a_robustness_sheet(cli, monkeypatch):
    figures, draw = [], Report.figure
    monkeypatch.setattr(Report, "figure", lambda *arguments: figures.append(draw(*arguments)) or figures[-1])
    task = ("--task", write_task("def update_curriculum(self, iteration, metrics): self.cfg.force = 2.0 * iteration"))
    cli("train", *task, "--max_iterations", 4, "randomize.mass={add: [0, 0.3]}")
    result = cli("play", *task, "--report", "out", "--json", "--record", "steps.npz").json()
    titled = {each.get_title("left") or each.get_title(): each for each in figures[0].axes}
    labelled = {each.get_label(): each for each in figures[0].axes}
    assert titled["task.force"].lines[0].get_ydata()[1:].tolist() == [2, 4, 6]
    trained = [line["metrics"]["x"] for line in log_of(only_run())]
    assert titled[f"x: {result['metrics']['x']:.3g}"].lines[0].get_ydata().tolist() == pytest.approx(trained)
    drawn = np.concatenate([line.get_xydata() for line in labelled["path"].lines])
    assert np.abs(drawn - np.load("steps.npz")["ball/root_pos"][4, 0, :2]).sum(1)[np.isfinite(drawn[:, 0])].min() < 1e-6
    assert result["sweep_ranges"]["payload"]["trained"] == [0, 0.3]
    sheet = labelled["mean_return against payload"].lines[0].get_xydata().tolist()
    assert sheet[1:] == [[run["value"], run["mean_return"]] for run in result["sweep"]]
    assert sheet[-1][0] > 0.3
