"""A run's folder is full, moved, removed, damaged, held or in use."""

import errno
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from safetensors.torch import load_file

import vecrl
from tests.helpers import DRIFTER, differing, log_of, only_run
from vecrl.runs import claim
from vecrl.support import files

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder
on_unix = pytest.mark.skipif(sys.platform == "win32", reason="it has no flock, and moves no folder that is in use")
OFTEN = {"train.save_interval": 1}
RESUME = ("train", "--task", DRIFTER, "--resume", "--max_iterations", 4)


def train(iterations=4, at_second=lambda: None, **options):
    def callback(record):
        if record["iteration"] == 2:
            at_second()

    return vecrl.train(DRIFTER, max_iterations=iterations, callback=callback, **options)


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("kept_bytes", [0, 2000, -1])
def test_a_run_resumes_and_plays_from_its_newest_whole_checkpoint(cli, caplog, kept_bytes):
    whole, run = train(logdir="whole"), train(3, overrides=OFTEN)
    for path in sorted(run.checkpoint.parent.iterdir())[1:]:
        path.write_bytes(path.read_bytes()[:kept_bytes])
    assert vecrl.Run("runs").iteration == 1
    assert "iteration_000003.safetensors is cut off or damaged" in caplog.text
    assert re.search("Resuming from .*iteration_000001", cli(*RESUME).out)
    assert [line["iteration"] for line in log_of(only_run())] == [1, 2, 3, 4]
    assert differing(load_file(vecrl.Run("runs").checkpoint), load_file(whole.checkpoint)) == []
    assert len(list(only_run().glob("checkpoints/*.damaged"))) == 2


def test_a_disk_that_is_full_from_the_start_is_found_before_training(monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.raises(vecrl.VecrlError, match=r"Cannot write to .*No space") as raised:
        vecrl.train(DRIFTER, callback=pytest.fail)
    assert "checkpoint" not in str(raised.value)
    assert not list(Path("runs").glob("*/*"))


@pytest.mark.parametrize(
    ("interval", "advice"), [(100, "Nothing could be saved"), (1, "The latest checkpoint is .*iteration_000001")]
)
def test_the_advice_is_true_when_the_disk_fills_later(monkeypatch, tmp_path, interval, advice):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(vecrl.VecrlError, match=f"No space.* {advice}"):
        train(
            4,
            lambda: monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC)),
            overrides={"train.save_interval": interval},
        )


def test_what_its_folder_cannot_take_is_saved_elsewhere(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(vecrl.VecrlError, match="Cannot write to") as raised:
        train(4, lambda: (only_run() / "checkpoints").touch())
    assert vecrl.Run(str(raised.value).partition("failure: ")[2]).iteration == 4


@on_unix
@pytest.mark.parametrize("depth", [0, 2])
def test_a_run_that_is_moved_goes_on_in_its_new_place(capsys, depth):
    run = train(4, lambda: [only_run(), *only_run().parents][depth].rename("moved"), verbose=True)
    assert run.path.is_relative_to(Path("moved").resolve())
    assert (run.iteration, len(run.history), list(Path("runs").glob("*/*"))) == (4, 4, [])
    assert f"goes on in {run.path}" in capsys.readouterr().out


@on_unix
def test_a_run_that_is_removed_saves_its_last_state_and_says_where():
    with pytest.raises(vecrl.VecrlError, match="was removed while it trained") as raised:
        train(9, lambda: shutil.rmtree("runs"))
    resumed = vecrl.train(DRIFTER, resume=str(raised.value).partition("checkpoint is ")[2], max_iterations=4)
    assert differing(load_file(resumed.checkpoint), load_file(train(logdir="whole").checkpoint)) == []


def test_a_file_that_another_process_holds_for_a_moment_is_waited_for(monkeypatch):
    replace, refused = Path.replace, []

    def held_at_first(source, target):
        if refused.count(target) < 2:
            refused.append(target)
            failing(errno.EACCES)()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held_at_first)
    monkeypatch.setattr(files, "PAUSES", (0, 0))
    assert train(2, overrides=OFTEN).checkpoint in refused


@pytest.fixture(params=[None, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
def any_locks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(claim.fcntl, "flock", failing(request.param))


@on_unix
@pytest.mark.usefixtures("any_locks")
@pytest.mark.parametrize("interval", [1, 100])
def test_a_run_that_still_trains_is_not_resumed_whether_or_not_it_has_saved(cli, monkeypatch, interval):
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.01)
    monkeypatch.setattr(claim, "MISSED_BEATS", 6000)

    def resume():
        assert "still training" in cli(*RESUME, status=2).err
        with pytest.raises(vecrl.VecrlError, match="still training"):
            vecrl.train(DRIFTER, resume=True)

    train(3, resume, overrides={"train.save_interval": interval})
    cli(*RESUME)
    assert len(log_of(only_run())) == 4


@on_unix
def test_a_run_that_has_saved_again_since_its_checkpoint_was_chosen_is_not_resumed():
    def resume(record):
        if record["iteration"] == 3:
            with pytest.raises(vecrl.VecrlError, match="still training"):
                vecrl.train(DRIFTER, resume=only_run() / "checkpoints/iteration_000001.safetensors")

    assert vecrl.train(DRIFTER, max_iterations=3, overrides=OFTEN, callback=resume).path.samefile(only_run())


@on_unix
@pytest.mark.usefixtures("any_locks")
def test_a_dead_jobs_lock_does_not_block_a_resume(cli, monkeypatch):
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.01)
    (train(1).path / claim.LOCK_FILE).write_text("another_node cannot lock: 17")
    cli(*RESUME)
    assert len(log_of(only_run())) == 4
