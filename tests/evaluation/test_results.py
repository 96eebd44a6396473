import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import vecrl
from tests.env.test_statistics import Conveyor
from tests.helpers import DRIFTER, write_task
from vecrl.evaluation.episodes import evaluate
from vecrl.evaluation.results import as_result, each_episode


def test_every_episode_has_its_own_figures_and_its_cause():
    task = vecrl.make(Conveyor, device="cpu", overrides={"task.edge": 2.9})
    evaluation = evaluate(task, lambda observations: torch.zeros(4, 3))
    episodes, result = each_episode(evaluation), as_result(evaluation)
    assert (episodes["length"], episodes["return"]) == ([10, 6, 3, 2], [20, 12, 6, 4])
    assert episodes["ended_by"] == ["time_out", "escaped", "escaped", "escaped"]
    assert episodes["metrics/x"] == pytest.approx([0, 1.75, 2, 2.25])
    assert episodes["metrics/final_x"] == pytest.approx([0, 3, 3, 3])
    assert result["terminations"] == {"escaped": 0.75, "time_out": 0.25}
    deviation, half = np.std([20, 12, 6, 4], ddof=1), 3.1824 / 2  # Student's, for three degrees of freedom
    assert result["spread"]["mean_return"] == {
        "interval": pytest.approx([10.5 - half * deviation, 10.5 + half * deviation], abs=1e-3),
        "std": pytest.approx(deviation),
        "min": 4,
        "max": 20,
        "count": 4,
    }


def test_a_fault_is_a_cause_and_a_tasks_own_time_out_counts():
    class Timed(vecrl.load_task(DRIFTER)):
        def compute_terminations(self):
            return {"time_out": self.progress_buf == 3}

    actions = torch.zeros(200, 3)
    actions[7] = torch.nan
    evaluation = evaluate(vecrl.make(Timed, 200, "cpu"), lambda observations: actions)
    assert evaluation.terminations == {"time_out": 0.995, "fault": 0.005}
    assert each_episode(evaluation)["ended_by"][6:8] == ["time_out", "fault"]


def test_play_writes_the_episodes_behind_its_means(cli):
    task = write_task("def compute_terminations(self): return {'=1+1': self.ball.root_pos[:, 0] > 0.05}")
    run = vecrl.train(task, max_iterations=1)
    play = ("play", "runs", "--task", task, "--json", "--episodes")
    result = cli(*play, "out/each.csv").json()
    rows = list(csv.DictReader(Path("out/each.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert np.mean([float(row["return"]) for row in rows]) == pytest.approx(result["mean_return"])
    assert {row["ended_by"] for row in rows} == {"'=1+1", "time_out"}
    assert float(rows[0]["rewards/effort"]) < 0
    cli(*play, "each.json")
    assert run.evaluate(per_episode=True) == result | {"per_episode": json.loads(Path("each.json").read_text())}
    assert "ends in .csv or .json" in cli(*play, "each.xlsx", status=2).err
    assert "not a folder" in cli(*play, "each.json/each.csv", status=2).err
