import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import gpu_check
from tests.helpers import ROOT

NOTEBOOK = json.loads((ROOT / "benchmarks/gpu_check.ipynb").read_text(encoding="utf-8"))
CODE = {cell["id"]: "".join(cell["source"]) for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"}


def test_it_is_a_notebook_with_no_outputs():
    assert (NOTEBOOK["nbformat"], NOTEBOOK["nbformat_minor"]) == (4, 5)
    assert len({cell["id"] for cell in NOTEBOOK["cells"]}) == len(NOTEBOOK["cells"])
    for cell in NOTEBOOK["cells"]:
        rest = {key: cell[key] for key in cell.keys() - {"id", "source", "metadata"}}
        assert rest in ({"cell_type": "markdown"}, {"cell_type": "code", "execution_count": None, "outputs": []})
    for name, code in CODE.items():
        compile(re.sub(r"(?m)^!.*", "", code), name, "exec")


def test_its_commands_have_flags_extras_and_builds_that_exist():
    exec(CODE["settings"], settings := {})
    words = shlex.split(CODE["check"].format(**settings))
    assert words[:3] == ["!python", "-m", gpu_check.__name__]
    arguments = gpu_check.make_parser().parse_args(words[3:])
    assert arguments.minutes > gpu_check.MINUTES
    assert f'"{arguments.output}/report.md"' in CODE["report"]

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert set(re.search(r"\.\[(.*)\]", CODE["install"])[1].split(",")) <= project["optional-dependencies"].keys()
    assert re.search('"(torch.*?)"', CODE["install"])[1] in project["dependencies"]
    build, warp = re.search(r"build=(cu12\d) warp=(\S+)", (ROOT / "docker/install.sh").read_text()).groups()
    assert {f"https://download.pytorch.org/whl/{build}", warp} <= set(CODE["install"].split())


@pytest.mark.parametrize("source", ["git", "zip", "gztar"])
def test_it_finds_the_checkout_in_a_clone_or_an_upload(tmp_path, monkeypatch, source):
    (file := tmp_path / "mine/benchmarks/gpu_check.py").parent.mkdir(parents=True)
    file.write_text("the check")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    upload = lambda: {shutil.make_archive("upload", source, *(["mine"] if source == "zip" else [".", "mine"])): b""}
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(files=SimpleNamespace(upload=upload)))
    for command in ("init", "add .", "-c user.name=a -c user.email=a@b.c commit -m a") if source == "git" else ():
        subprocess.run(["git", *command.split()], cwd="mine", check=True, capture_output=True)
    exec(CODE["source"], {"GIT_URL": (tmp_path / "mine").as_uri() * (source == "git")})
    assert Path("benchmarks/gpu_check.py").read_text() == "the check"
    assert Path.cwd() != file.parents[1]
