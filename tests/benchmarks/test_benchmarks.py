"""The scripts run and check what they claim to. No time is judged here."""

import pytest

from benchmarks import contact_costs, cuda_compile, gpu_check, physics_speed, reference


def test_the_speed_benchmark_simulates_the_same_thing_in_both_engines(capsys):
    physics_speed.main(["--num_envs", "16", "--repeats", "1"])
    assert "ratio" in capsys.readouterr().out


def test_the_cost_benchmark_keeps_its_robots_standing_on_every_ground(capsys):
    contact_costs.main(["--num_envs", "64", "--repeats", "1"])
    assert capsys.readouterr().out.count("times the plane's cost") == len(contact_costs.SURROUNDINGS)


def test_the_gpu_check_fails_when_the_device_differs_from_the_record(capsys, monkeypatch):
    arguments = ["--sim_device", "cpu", "--num_envs", "16", "--tasks"]
    assert gpu_check.main(arguments) == 0
    assert "the same bits" in capsys.readouterr().out
    inputs, results = reference.load()
    monkeypatch.setattr(reference, "load", lambda: (inputs | {"spin": inputs["spin"] * 1.01}, results))
    assert gpu_check.main(arguments) == 1
    assert "speeds differ by" in capsys.readouterr().out


@pytest.mark.parametrize("instruction", ["fma.rn.f32", "div.approx.f32", "add.f32", "sqrt.rn.ftz.f32"])
def test_cuda_code_that_could_round_differently_is_refused(instruction):
    cuda_compile.check_rounding("mul.rn.f32 %f1, %f2, %f3;")
    with pytest.raises(SystemExit, match=instruction):
        cuda_compile.check_rounding(f"mul.rn.f32 %f1, %f2, %f3; {instruction} %f1, %f2, %f3;")
