"""Files as people save them, and the limits on them, through the command line."""

import os
import re
from pathlib import Path

import pytest

import vecrl
from tests.helpers import CARTPOLE, DRIFTER, collision, inertial, joint, link, log_of, only_run, write_urdf
from vecrl.cli import _PlainText
from vecrl.sim import capacity

SETTINGS = "# für José\ntrain:\n  learning_rate: 0.0003 # slow\n  max_iterations: 1\nrewards: {height: 2.5}\n"
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "exponent": lambda text: text.replace("0.0003", "3e-4").replace('"1000"', '"1E+3"').encode(),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
}


def train_with(content, status, cli):
    folder = Path("mes tâches")
    folder.mkdir(exist_ok=True)
    (folder / "é 1.py").write_text(
        f"import vecrl\nclass Mine(vecrl.load_task({str(DRIFTER)!r})): pass", encoding="utf-8"
    )
    (folder / "é 1.yaml").write_bytes(content)
    return cli("train", "--task", folder / "é 1.py", "train.target_kl=null", status=status)


@pytest.mark.parametrize("form", SAVED)
def test_yaml_and_urdf_mean_the_same_however_they_are_saved(cli, form):
    train_with(SAVED[form](SETTINGS), 0, cli)
    (line,) = log_of(only_run())
    assert (line["learning_rate"], line["reward_weights"]["height"]) == (pytest.approx(3e-4), 2.5)
    Path("mon robot é.urdf").write_bytes(
        SAVED[form](CARTPOLE.read_text().replace("  ", "\t").replace("</robot>", "<!-- é --></robot>"))
    )
    assert vecrl.load_asset("mon robot é.urdf") == vecrl.load_asset(CARTPOLE)


LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SETTINGS.replace("  max", "\tmax").encode(), "line 4: .*Use spaces, not tabs"),
        (SETTINGS.encode("latin-1"), "line 1 is not UTF-8"),
        (SETTINGS.replace("0.0003", "0,0003").encode(), "line 3: train.learning_rate must be a number"),
        (LAUGHS.encode(), "over 100,000 values"),
        (b"a: &a [*a]", "an alias holds itself"),
        (b"a: " + b"[" * 60 + b"]" * 60, "nests too deeply"),
        (b"#" * 2**21, "the limit for such a file is 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_yaml_that_cannot_be_read_is_refused_with_its_cause(cli, content, message):
    assert re.search(f"é 1.yaml.*{message}", train_with(content, 2, cli).err)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<robot>" + "<a>" * 200, "100 levels of nesting"),
        ("<robot>" + "<a/>" * 300_000, "200,000 elements"),
        ("<robot>" + "".join(link(f"l{n}") for n in range(1001)) + "</robot>", "the limit is 1,000"),
        ('<!DOCTYPE r [<!ENTITY a "aaaa">]><robot/>', "entity 'a'"),
        ("<robot>" + " " * 2**24, "the limit for such a file is 16 MiB"),
        (f"<robot>{link('a', inertial(1e300))}</robot>", "SI units"),
    ],
    ids=lambda value: value[:20],
)
def test_a_urdf_beyond_a_limit_is_refused(cli, text, message):
    Path("bot.urdf").write_text(text)
    assert message in cli("inspect", "bot.urdf", status=2).err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_is_refused_and_not_waited_for(cli):
    os.mkfifo("pipe.urdf")
    assert "not a plain file" in cli("inspect", "pipe.urdf", status=2).err


def test_names_from_a_file_stay_plain_text(cli, caplog):
    name = "[bold]p\u009b2Jé\u202e"
    urdf = write_urdf(
        Path(), link("a", inertial(), collision()), link(name, inertial(), collision()), joint("a", name, "revolute")
    )
    caplog.handler.setFormatter(_PlainText())
    shown = cli("inspect", urdf).out + cli("train", "--task", "Quadruped", "--robot", urdf, "task.feet=x", status=2).err
    assert shown.count("[bold]p\\x9b2Jé\\u202e") >= 3
    assert not {"\u009b", "\u202e"} & set(shown + caplog.text)


@pytest.mark.parametrize("num_envs", [20_000, 10**9])
def test_too_many_environments_are_refused_with_a_number_that_fits(cli, monkeypatch, num_envs):
    monkeypatch.setattr(capacity, "free_bytes", lambda _: 2**25)
    train = ("train", "--task", "Cartpole", "--max_iterations", 1, "--num_envs")
    message = cli(*train, num_envs, status=2).err
    assert re.search(rf"{num_envs:,} environments need about [\d,.]+ GiB", message)
    assert not list(Path().iterdir())
    cli(*train, re.search(r"--num_envs (\d+)", message)[1])


def test_a_simulator_that_this_machine_cannot_hold_is_refused_at_once():
    with pytest.raises(vecrl.VecrlError, match="would fit"):
        vecrl.make("Cartpole", 10**12, "cpu")


def test_a_run_goes_on_while_another_process_holds_its_checkpoint(cli, monkeypatch):
    replace, refused = Path.replace, []

    def as_on_windows(path, target):
        if str(target).endswith(".safetensors") and refused.count(target) < 2:
            refused.append(target)
            raise PermissionError(13, "The file is being used by another process")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    cli("train", "--task", DRIFTER, "--max_iterations", 2, "train.save_interval=1")
    assert len(refused) >= 4
    assert vecrl.Run("runs", task=DRIFTER).iteration == 2
