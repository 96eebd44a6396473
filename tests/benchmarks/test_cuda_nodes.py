import json
import warnings

import pytest
import torch

import vecrl
from benchmarks import cuda_nodes
from tests.env.drifter import Drifter
from tests.helpers import ROOT, needs_gpu
from vecrl.learn.cuda import CudaOptimizer

RECORD = "tests/data/cuda_nodes.json"
TO_RECORD = f"python -m benchmarks.cuda_nodes --json > {RECORD}"


def by_task_and_part(text):
    return {f"{task}, {part}": count for task, parts in json.loads(text).items() for part, count in parts.items()}


@pytest.mark.slow
def test_no_task_launches_more_than_is_recorded(capsys):
    cuda_nodes.main(["--json"])
    counted, recorded = by_task_and_part(capsys.readouterr().out), by_task_and_part((ROOT / RECORD).read_text())
    assert counted.keys() == recorded.keys(), f"The tasks have changed. Record them with: {TO_RECORD}"
    assert all(counted.values())
    grown = [f"{name}: {recorded[name]} to {count}" for name, count in counted.items() if count > recorded[name]]
    assert not grown, f"`python -m benchmarks.cuda_nodes` shows where. If it must be so, run: {TO_RECORD}"
    if counted != recorded:
        warnings.warn(f"A card now launches less than is recorded. Keep the gain with: {TO_RECORD}", stacklevel=1)


def test_one_more_kernel_shows_in_its_own_part_and_under_its_own_name(monkeypatch):
    class Busier(Drifter):
        def post_physics_step(self):
            super().post_physics_step()
            self.actions.T[0].atan()
            self.sim.core.table.launch()
            torch.ones(3).atan()  # the host's own work

    def step(optimizer, *arguments, step=CudaOptimizer.step):
        step(optimizer, *arguments)
        optimizer.gradient.erf_()

    with cuda_nodes.pretend_count(by_name=True) as count:
        before = cuda_nodes.measure(Drifter, torch.device("cuda:0"), count)
        monkeypatch.setattr(CudaOptimizer, "step", step)
        after = cuda_nodes.measure(Busier, torch.device("cuda:0"), count)
    train = vecrl.make(Drifter, 1, "cpu").settings.train
    in_a_step, in_a_minibatch = [("torch", "atan"), ("Warp", "Engine.launch")], [("torch", "erf_")]
    assert {part: after[part] - before[part] for part in after} == {
        "step": dict.fromkeys(in_a_step, 1),
        "minibatch": dict.fromkeys(in_a_minibatch, 1),
        "iteration": dict.fromkeys(in_a_step, train.rollout_steps)
        | dict.fromkeys(in_a_minibatch, train.epochs * train.minibatches),
    }


@pytest.mark.parametrize(
    ("work", "kinds"),
    [
        (lambda x: torch.empty_like(x).T[:0].exp(), {}),
        (lambda x: x.clone(), {"copy": 1}),
        (lambda x: x.T.contiguous(), {"torch": 1}),
        (lambda x: x.double(), {"torch": 1}),
        (lambda x: x.cpu(), {"copy": 1}),
        (lambda x: x[:, 0].cpu(), {"torch": 1, "copy": 1}),
        (lambda x: (x > 0).sum().item(), {"torch": 3, "copy": 1}),
        (lambda x: torch.addmm(x[0], x, x), {"torch": 1}),
        (lambda x: torch.addmm(x, x, x), {"torch": 1, "copy": 1}),
        (lambda x: torch._foreach_copy_([x[0], x[1]], [x[2], x[2]]), {"torch": 1}),
        (lambda x: torch._foreach_copy_([x[0], x[:2, 1]], [x[2], x[2, :2]]), {"torch": 1, "copy": 1}),
    ],
)
def test_an_operation_counts_as_what_it_launches(work, kinds):
    with cuda_nodes.pretend_count() as count:
        x = torch.ones(3, 3, device="cuda")
        assert {kind: number for (kind, _), number in count(lambda: work(x)).items()} == kinds


def test_the_table_splits_each_total_by_kind_and_by_origin(capsys):
    cuda_nodes.main(["--tasks", "Cartpole"])
    rows = {line.split()[0]: int(line.split()[-1]) for line in capsys.readouterr().out.strip().splitlines()[1:]}
    origins = {name: count for name, count in rows.items() if name.endswith(".py")}
    assert rows["all"] == rows["torch"] + rows["copy"] + rows["Warp"] == sum(origins.values())
    assert {"compiled/program.py", "learn/cuda/optimizer.py"} < origins.keys()


@needs_gpu
def test_a_real_card_launches_about_what_is_counted(capsys):
    cuda_nodes.main(["--json", "--tasks", "Quadruped"])
    counted = by_task_and_part(capsys.readouterr().out)
    cuda_nodes.main(["--json", "--tasks", "Quadruped", "--sim_device", "cuda:0"])
    assert by_task_and_part(capsys.readouterr().out) == pytest.approx(counted, rel=0.2)
