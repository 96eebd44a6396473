import csv
import json
from pathlib import Path

import pytest
import scipy.stats

import vecrl
from tests.helpers import DRIFTER, differing, last_tensors, log_of, write_task

TINY = ("--max_iterations", 2, "train.evaluation_envs=null")


def train_each(cli, *settings, task=DRIFTER):
    for setting in settings:
        for seed in range(2):
            cli("train", "--task", task, *TINY, "--seed", seed, setting)


@pytest.mark.slow
def test_two_commands_give_a_table_whose_figures_are_those_of_play(cli):
    train = ("train", "--task", "Cartpole", "--num_envs", 32, "env.compile=false", "play.num_envs=8", *TINY[2:])
    grid = ("--seeds", 0, 1, 2, "--vary", "train.learning_rate=1e-5,1e-2")
    cli(*train, *grid, "--max_iterations", 2)
    assert "of which 6 are finished" in cli(*train, *grid, "--max_iterations", 2, "--resume").out
    assert "would change train.gamma" in cli(*train, *grid, "train.gamma=0.5", "--resume", status=2).err
    groups = cli("compare", "runs", "--json", "--output", "plot.png", "--output", "table.md").json()
    assert [(group["rank"], group["seeds"]) for group in groups] == [(1, [0, 1, 2]), (2, [0, 1, 2])]
    assert groups[0]["mean_return"] > groups[1]["mean_return"]
    for group in groups:
        returns = [cli("play", run["path"], "--json").json()["mean_return"] for run in group["runs"]]
        assert [run["evaluation"]["mean_return"] for run in group["runs"]] == returns
        interval = scipy.stats.ttest_1samp(returns, 0).confidence_interval()
        assert group["spread"]["mean_return"]["interval"] == pytest.approx(interval)
        assert group["label"] in Path("table.md").read_text()
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_resumed_experiments_run_is_the_run_that_one_command_would_train(cli):
    train = ("train", "--task", DRIFTER, "--num_threads", 1, *TINY[2:])
    experiment = (*train, "--seeds", 3, "--variant", "=calm", "task.force=0.5")
    cli(*experiment, "--max_iterations", 2)
    cli(*experiment, "--max_iterations", 4, "--resume")
    cli(*train, "--seed", 3, "task.force=0.5", "--max_iterations", 4, "--logdir", "alone")
    assert differing(last_tensors("alone"), last_tensors()) == []
    (run,) = Path("runs/Drifter").iterdir()
    assert [line["iteration"] for line in log_of(run)] == [1, 2, 3, 4]
    assert cli("compare", "runs", "--task", DRIFTER, "--json").json()[0]["label"] == "=calm"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--seeds 0 0", "twice"),
        ("--seeds a", "whole numbers"),
        ("--seeds 0 1 --seed 2", "same thing"),
        ("--vary train.gamma=0.9", "two or more"),
        ("--vary train.gamma=0.9,7", "at most 1"),
        ("--vary train.gama=0.9,0.8", "gamma"),
        ("--variant task.force=2", "needs a name"),
        ("--jobs 2", "--seeds"),
    ],
)
def test_a_slip_is_refused_before_anything_trains(cli, words, message):
    assert message in cli("train", "--task", DRIFTER, *words.split(), status=2).err
    assert not Path("runs").exists()


@pytest.mark.slow
def test_returns_with_other_weights_are_scored_again_before_they_are_ranked(cli):
    train_each(cli, "rewards.height=2", "rewards.height=1000")
    for group in cli("compare", "runs", "--task", DRIFTER, "--json", "--output", "a.json").json():
        runs = [vecrl.Run(run["path"], DRIFTER) for run in group["runs"]]
        common = [run.evaluate(overrides={"rewards.height": 2})["mean_return"] for run in runs]
        assert (group["ranked_by"], group["common_return"]) == ("common_return", pytest.approx(sum(common) / 2))


@pytest.mark.slow
def test_an_easier_test_wins_no_rank(cli):
    train_each(cli, "task.edge=0.1", "task.edge=50")
    compare = ("compare", "runs", "--task", DRIFTER, "--json", "--output", "a.json")
    apart = cli(*compare)
    assert [group["rank"] for group in apart.json()] == [None, None]
    assert "differ in task.edge" in apart.err
    assert [group["rank"] for group in cli(*compare, "task.edge=1").json()] in ([1, 2], [1, 1])
    assert json.loads(Path("a.json").read_text())[0]["runs"][0]["evaluation"]["episodes"] == 6


@pytest.mark.slow
def test_runs_of_other_code_stand_apart(cli):
    for factor in (1, 20):
        train_each(
            cli, "task.force=1", task=write_task(f"def total_reward(self, terms): return {factor} * terms['height']")
        )
    groups = cli("compare", "runs", "--task", "mine.py", "--json", "--output", "a.json").json()
    assert [(len(group["runs"]), group["rank"]) for group in groups] == [(2, None), (2, None)]


@pytest.mark.slow
@pytest.mark.parametrize("label", ["=1+1", "@SUM(A1)", " +2|<b>"])
def test_a_label_or_a_path_stays_text(cli, label):
    cli("train", "--task", DRIFTER, *TINY, "--logdir", "=runs")
    cli("compare", "=runs", "--task", DRIFTER, "--label", "=runs", label, "--output", "a.csv", "--output", "a.md")
    (row,) = csv.DictReader(Path("a.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (row["label"][0], row["label"][1:].strip(), row["paths"][:6]) == ("'", label.strip(), "'=runs")
    assert float(row["mean_return"]) == vecrl.Run("=runs", DRIFTER).evaluate()["mean_return"]
    assert "|<b>" not in Path("a.md").read_text()
