import json
import subprocess
import sys

import pytest

from tests.helpers import DRIFTER, log_of, only_run
from vecrl.bench.commands import VECRL, environment


def records_of(file):
    """W&B's log is blocks of 32 kB, which hold pieces of protobuf records behind headers of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, place, whole = file.read_bytes(), 7, b""
    while place < len(data):
        if (room := -place % 32768) and room < 7:
            place += room
        length, kind = int.from_bytes(data[place + 4 : place + 6], "little"), data[place + 6]
        whole, place = whole + data[place + 7 : place + 7 + length], place + 7 + length
        if kind in (1, 4):  # the only piece, or the last
            yield Record.FromString(whole)
            whole = b""


@pytest.mark.slow
def test_offline_it_gets_the_settings_and_every_iteration_under_one_id(tmp_path):
    pytest.importorskip("wandb")
    folders = {f"WANDB_{name}_DIR": str(tmp_path / "wandb") for name in ("CONFIG", "CACHE", "DATA")}
    offline = environment() | folders | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    for flags in (["--max_iterations", "3", "train.gamma=0.5"], ["--max_iterations", "4", "--resume"]):
        subprocess.run(
            [*VECRL, "train", "--task", DRIFTER, "--wandb", "legs", *flags], cwd=tmp_path, env=offline, check=True
        )
    run = only_run(tmp_path / "runs")
    records = [record for file in sorted(run.glob("wandb/offline-run-*/*.wandb")) for record in records_of(file)]
    starts = [record.run for record in records if record.HasField("run")]
    assert {(start.project, start.run_id) for start in starts} == {("legs", (run / "wandb_id.txt").read_text())}
    assert json.loads(next(item.value_json for item in starts[0].config.update if item.key == "train"))["gamma"] == 0.5
    items = [item for record in records for item in record.history.item]
    losses = [json.loads(item.value_json) for item in items if "train/value_loss" in (item.key, *item.nested_key)]
    assert losses == [line["value_loss"] for line in log_of(run)]
    assert list(run.glob("events.out.*"))


def test_without_the_package_nothing_starts(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "pip install wandb" in cli("train", "--task", DRIFTER, "--wandb", status=2).err
    assert not list(tmp_path.iterdir())


def test_a_refused_start_leaves_no_run(cli, monkeypatch, tmp_path):
    wandb = pytest.importorskip("wandb")

    def refuse(**_):
        raise wandb.Error("No key.")

    monkeypatch.setattr(wandb, "init", refuse)
    assert "wandb login" in cli("train", "--task", DRIFTER, "--wandb", status=2).err
    assert not list(tmp_path.glob("runs/*/*"))
