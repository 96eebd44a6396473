import pytest

from tests.controls import busy
from tests.helpers import same_bits
from tests.physics import busy_mechanisms
from vecrl.physics import compiler


def of_the_reference():
    return busy.started()


def of_mechanisms():
    sim = busy_mechanisms.started()
    return sim, busy.use_controls(sim)


def outcome(start):
    sim, readings = start()
    sim.step(70)
    sim.reset([1, 2])
    sim.step(10)
    assert all(reading.isfinite().all() for reading in readings)
    return [*sim.state_dict().values(), *readings]


@pytest.mark.slow
@pytest.mark.parametrize("start", [of_the_reference, of_mechanisms])
def test_the_kernels_that_cuda_runs_give_the_same_bits(start, monkeypatch):
    expected = outcome(start)
    monkeypatch.setattr(compiler, "CPU_WIDTH", compiler.CUDA_WIDTH)
    monkeypatch.setattr(compiler.Variant, "roomy", compiler.Variant.tight)
    assert all(map(same_bits, outcome(start), expected))


@pytest.mark.slow
def test_the_other_width_that_cpus_use_gives_the_same_bits(monkeypatch):
    expected = outcome(of_the_reference)
    monkeypatch.setattr(compiler, "CPU_WIDTH", {8: 16, 16: 8}[compiler.CPU_WIDTH])
    assert all(map(same_bits, outcome(of_the_reference), expected))
