"""An export over an earlier one."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import vecrl
from tests.helpers import ROOT, TRAINED_CARTPOLE
from vecrl.deploy import runner
from vecrl.deploy.export import FILES, check_destination
from vecrl.support.replacing import replacing


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def disk_full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.slow
def test_an_edited_export_is_kept_whole_and_a_full_disk_changes_nothing(tmp_path, monkeypatch, caplog):
    run, folder = vecrl.Run(TRAINED_CARTPOLE), tmp_path / "out"
    shutil.copytree(ROOT / "tests/data/export_format_2", folder)  # it cannot show that it is unedited
    (folder / "notes.txt").write_text("mine")
    run.export(folder)
    assert contents(folder / "replaced-1") == contents(ROOT / "tests/data/export_format_2")
    run.export(folder)
    assert not (folder / "replaced-2").exists()
    edits = {"runner.py": lambda text: text + "# mine\n", "manifest.json": lambda text: text.replace("400.0", "40.0")}
    for number, (name, edit) in enumerate(edits.items(), start=2):
        (folder / name).write_text(edited := edit((folder / name).read_text()))
        run.export(folder)
        assert (folder / f"replaced-{number}" / name).read_text() == edited != (folder / name).read_text()
        assert f"replaced-{number}" in caplog.text
    assert runner.check(folder / "replaced-2") < 1e-4

    before = contents(folder)
    monkeypatch.setattr(shutil, "copyfile", disk_full)
    for destination in (folder, tmp_path / "new"):
        with pytest.raises(vecrl.VecrlError, match="No space left"):
            run.export(destination, {"task.max_force": 100})
    assert contents(folder) == before
    assert json.loads(before["manifest.json"])["actions"]["scale"] == [400]
    assert (before["notes.txt"], list(tmp_path.iterdir())) == (b"mine", [folder])


@pytest.mark.parametrize("failing", range(5))
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_whichever_move_fails_the_old_files_are_back(tmp_path, monkeypatch, failing, error):
    for name in "ab":
        (tmp_path / name).write_text("old")
    rename, calls = Path.rename, iter(range(99))

    def flaky(source, destination):
        if (tmp_path / "b").exists():
            assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
        if next(calls) == failing:
            raise error
        return rename(source, destination)

    def write_new():
        with replacing(tmp_path, "ab", tmp_path / "kept") as draft:
            for name in "ab":
                (draft / name).write_text("new")

    monkeypatch.setattr(Path, "rename", flaky)
    with pytest.raises(error):
        write_new()
    assert contents(tmp_path) == {"a": b"old", "b": b"old"}


@pytest.mark.parametrize("moves", range(1, 2 * len(FILES)))
def test_the_next_export_undoes_one_that_was_killed_between_its_moves(tmp_path, monkeypatch, moves):
    folder, killed, rename, calls = tmp_path / "out", tmp_path / "killed", Path.rename, iter(range(99))
    shutil.copytree(ROOT / "tests/data/export_format_2", folder)
    (folder / "runner.py").write_text("# mine")
    before = contents(folder)

    def copy_what_a_kill_would_leave(source, destination):
        if next(calls) == moves:
            shutil.copytree(folder, killed)
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", copy_what_a_kill_would_leave)
    with replacing(folder, FILES) as draft:
        for name in FILES:
            (draft / name).write_text("new")
    assert not (killed / "manifest.json").exists()
    check_destination(killed)
    assert contents(killed) == before
