"""The scripts run and check what they claim to. No time is judged here."""

import json
import subprocess
import sys
import time

import pytest

from benchmarks import cuda_compile, gpu_check, reference, results
from tests.helpers import ROOT


@pytest.mark.parametrize(("mean_return", "status"), [(495.0, 0), (480.0, 1)])
def test_a_result_that_misses_its_mark_fails_the_gpu_checks_step(tmp_path, capsys, monkeypatch, mean_return, status):
    monkeypatch.setattr(results.Run, "train", lambda *_: {"env_steps": 2e5, "seconds": 1.0})
    monkeypatch.setattr(results.Run, "play", lambda _: {"mean_return": mean_return})
    words = gpu_check.timings("cpu", [16], ["Cartpole"], tmp_path, None)[0].command
    assert results.main(words[words.index("benchmarks.results") + 1 :]) == status
    assert ("MISSED" in capsys.readouterr().out) == bool(status)


def test_the_comparison_fails_when_the_device_differs_from_the_record(capsys, monkeypatch):
    inputs, results = reference.load()
    monkeypatch.setattr(reference, "load", lambda: (inputs | {"spin": inputs["spin"] * 1.01}, results))
    assert reference.main(["--compare", "cpu"]) == 1
    assert "speeds differ by" in capsys.readouterr().out


@pytest.mark.slow
def test_the_gpu_check_reports_every_step(tmp_path):
    assert gpu_check.main(["--sim_device", "cpu", "--num_envs", "16", "--tasks", "--output", str(tmp_path)]) == 0
    report = (tmp_path / "report.md").read_text()
    assert all(text in report for text in ("the same bits", "| compute-sanitizer | left out", "Training, 16 env"))


@pytest.mark.slow
def test_the_gpu_check_fails_for_a_step_that_fails_or_overruns_and_goes_on(tmp_path, monkeypatch):
    codes = {"wrong": "raise SystemExit('no')", "slow": "import time; time.sleep(600)"}
    steps = [gpu_check.Step(name, [sys.executable, "-c", code]) for name, code in codes.items()]
    monkeypatch.setattr(gpu_check, "CHECKS_END", 0.005)
    monkeypatch.setattr(gpu_check, "checks", lambda *_: steps)
    monkeypatch.setattr(gpu_check, "timings", lambda *_: [gpu_check.Step("fine", [sys.executable, "-c", ""])])
    assert gpu_check.main(["--sim_device", "cpu", "--minutes", "10", "--output", str(tmp_path)]) == 1
    verdicts = [step["verdict"] for step in json.loads((tmp_path / "report.json").read_text())["steps"]]
    assert verdicts == ["FAILED", "FAILED", "passed"]


@pytest.mark.slow
def test_the_gpu_check_names_tests_that_exist_and_misses_no_file(tmp_path):
    collected = subprocess.check_output([*gpu_check.PYTEST, "--collect-only"], cwd=ROOT, text=True).splitlines()
    tests = {line for line in collected if "::" in line}
    named = {word for step in gpu_check.checks("cuda:0", tmp_path) for word in step.command if word[:6] == "tests/"}
    assert {name for name in named if "::" in name} < tests
    assert {name for name in named if "::" not in name} == {test.partition("::")[0] for test in tests}
    assert gpu_check.TEST_NAMES.keys() <= named


def test_the_gpu_check_runs_only_the_steps_that_are_asked_for(tmp_path, capsys):
    flags = ["--sim_device", "cpu", "--output", str(tmp_path), "--only", "VIEWER"]
    assert gpu_check.main([*flags, "sanitizer"]) == 0
    names = [step["step"] for step in json.loads((tmp_path / "report.json").read_text())["steps"]]
    assert names == ["The viewer", "compute-sanitizer"]
    for wrong, message in ((["vewer"], "No step is named 'vewer'"), (["--minutes", "nan"], "above 0")):
        with pytest.raises(SystemExit):
            gpu_check.main([*flags, *wrong])
        assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("def test(): pass", "passed"),
        ("import pytest\ndef test(): pytest.skip()", "left out"),
        ("raise ModuleNotFoundError(\"No module named 'viser'\")", "left out"),
        ("import vecrl_has_no_such_module", "FAILED"),
    ],
)
def test_tests_that_could_not_run_have_not_passed(tmp_path, text, verdict):
    (file := tmp_path / "test_it.py").write_text(text)
    step = gpu_check.Step("it", [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(file)])
    assert gpu_check.run(step, time.monotonic() + 200).verdict == verdict


@pytest.mark.parametrize("instruction", ["fma.rz.f32", "div.approx.f32", "add.f32", "sqrt.rn.ftz.f32"])
def test_cuda_code_that_could_round_differently_is_refused(instruction):
    cuda_compile.check_rounding("mul.rn.f32 %f1, %f2, %f3;")
    with pytest.raises(SystemExit, match=instruction):
        cuda_compile.check_rounding(f"mul.rn.f32 %f1, %f2, %f3; {instruction} %f1, %f2, %f3;")
