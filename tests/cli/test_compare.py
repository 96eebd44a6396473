import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import DRIFTER
from vecrl.evaluation.comparison import grouped, read_runs, spread
from vecrl.view.comparison import comparison_figure


def write_run(name, config, returns):
    (folder := Path("runs/Task", name)).mkdir(parents=True)
    (folder / "config.yaml").write_text(config)
    lines = [
        {"iteration": n, "env_steps": 10 * n, "seconds": n, "mean_return": value, "metrics": {"slip": 0.5}}
        for n, value in enumerate(returns, start=1)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines) + '{"cut off')


def test_seeds_are_grouped_with_their_mean_and_spread(cli):
    for seed, last in enumerate((10, 20, 60)):
        write_run(f"a{seed}", f"seed: {seed}", [None, 1, last])
    write_run("b", "train: {gamma: 0.5}", [1, 2])
    rows = [re.split(r"\s{2,}", line.strip()) for line in cli("compare", "runs", "--metric", "slip").out.splitlines()]
    assert ["Task gamma=0.99", "30", "3", "30 +- 26", "0.5"] in rows
    assert ["Task gamma=0.5", "20", "2", "2", "0.5"] in rows
    assert Path("compare.png").read_bytes().startswith(b"\x89PNG")
    axes = comparison_figure(grouped(read_runs([Path("runs")])), ["train/mean_return"]).axes[0]
    assert axes.lines[0].get_xydata().tolist() == [[20, 1], [30, 30]]
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {1, 10, 60}


def test_an_old_figure_is_neither_the_final_one_nor_joined_to_a_later_one(cli):
    write_run("a", "seed: 0", [1, None, 5, None])
    Path("runs/Task/a/evaluation.json").write_text('{"iteration": 4, "mean_return": 99}')
    (group,) = cli("compare", "runs", "--json").json()
    assert (group["mean_return"], group["training"]["mean_return"]["mean"]) == (99, None)
    np.testing.assert_equal(
        spread(read_runs([Path("runs")]), "train/mean_return", "train/seconds")[1], [[1, np.nan, 5]]
    )


def test_runs_that_are_not_seeds_of_one_another_stand_apart(cli):
    for name, length in {"whole": 10, "nearly": 9, "killed": 2, "warm": 10}.items():
        write_run(name, "seed: 0", [1] * length)
    Path("runs/Task/warm/origin.yaml").write_text("init_from: /old/donor/checkpoints/iteration_1.safetensors")
    assert {label: len(runs) for label, runs in grouped(read_runs([Path("runs")])).items()} == {
        "Task init_from=null to step 100": 2,
        "Task init_from=null to step 20": 1,
        "Task init_from=donor": 1,
    }
    assert "step 100 share a seed" in cli("compare", "runs").out


def test_a_label_has_the_robot_and_what_does_not_follow_from_it(cli):
    write_run("a", "{task: {robot: a.urdf, default_pose: {knee: 1}}, train: {gamma: 0.5}}", [1])
    write_run("b", "{task: {robot: b.urdf, default_pose: {shin: 2}}, train: {gamma: 0.6}}", [1])
    assert next(iter(grouped(read_runs([Path("runs")])))) == "Task gamma=0.5, task.robot=a.urdf"


def test_real_runs_compare(cli):
    for seed in range(2):
        cli("train", "--task", DRIFTER, "--max_iterations", 4, "--seed", seed)
    assert re.search(r"Drifter +64 .* \+- ", cli("compare", *Path("runs/Drifter").iterdir(), "--output", "a/b.svg").out)
    assert Path("a/b.svg").exists()
    cli("train", "--task", DRIFTER, "--max_iterations", 4, "--init_from", "runs")
    assert sorted(map(len, grouped(read_runs([Path("runs")])).values())) == [1, 2]


@pytest.mark.parametrize(
    ("words", "config", "message"),
    [
        ("nowhere", "seed: 0", "no run in nowhere"),
        ("runs --metric slipp", "seed: 0", "Did you mean 'slip'"),
        ("runs --output plot.txt", "seed: 0", ".png"),
        ("runs", "{", "is damaged"),
    ],
)
def test_mistakes_are_refused(cli, words, config, message):
    write_run("a", config, [1])
    assert message in cli("compare", *words.split(), status=2).err
