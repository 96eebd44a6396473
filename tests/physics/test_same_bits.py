import subprocess
import sys

import pytest
import torch
import warp as wp

from benchmarks import reference
from tests.helpers import ROOT, same_bits
from vecrl.physics import compiler


@pytest.fixture(scope="module")
def inputs():
    return reference.load()[0]


@pytest.fixture(scope="module")
def results(inputs):
    return reference.simulate(inputs, "cpu")


def rearranged(tensors, envs):
    return {name: tensor[envs] for name, tensor in tensors.items()}


def assert_same(actual, expected):
    assert [name for name in expected if not same_bits(actual[name], expected[name])] == []


def test_this_machine_gives_the_recorded_bits(results):
    """After a deliberate change to the physics, record again with `python -m benchmarks.reference`."""
    assert (results["last/contact_force"][:, :17, 2] > 0).any(0).sum() > 6  # many kinds of link touch
    assert_same(results, reference.load()[1])


@pytest.mark.parametrize("threads", [1, 3])
def test_neither_index_nor_neighbours_nor_threads_matter(inputs, results, threads):
    envs = torch.randint(reference.NUM_ENVS, (4095,), generator=torch.Generator().manual_seed(threads))
    assert_same(reference.simulate(rearranged(inputs, envs), "cpu", threads), rearranged(results, envs))


@pytest.mark.parametrize("env", [0, 13, 20])
def test_an_environment_alone_gives_the_same_bits(inputs, results, env):
    assert_same(reference.simulate(rearranged(inputs, [env]), "cpu"), rearranged(results, [env]))


def test_the_kernel_that_cuda_runs_gives_the_same_bits_on_a_cpu(inputs, results, monkeypatch):
    monkeypatch.setattr(compiler, "CPU_WIDTH", compiler.CUDA_WIDTH)
    monkeypatch.setattr(compiler.Capacity, "roomy", compiler.Capacity.tight)
    assert_same(reference.simulate(inputs, "cpu"), results)


def test_nan_stays_in_its_own_environment(inputs, results):
    spoiled = inputs | {"targets": inputs["targets"].clone()}
    spoiled["targets"][5, 3, 0] = torch.nan
    actual = reference.simulate(spoiled, "cpu")
    assert actual["last/dof_vel"][5, :18].isnan().all()
    others = [env for env in range(reference.NUM_ENVS) if env != 5]
    assert_same(rearranged(actual, others), rearranged(results, others))


@pytest.mark.skipif(not (torch.cuda.is_available() and wp.is_cuda_available()), reason="there is no GPU")
def test_cuda_gives_the_same_bits(inputs):
    assert_same(reference.simulate(inputs, "cuda"), reference.load()[1])


def test_the_kernel_that_cuda_runs_stays_inside_its_arrays_when_contacts_overflow():
    """A failed bounds check aborts, so this has a process of its own."""
    code = """
import pytest, warp, vecrl
from tests.helpers import QUADRUPED, simulate
from vecrl.physics import compiler
warp.config.mode = "debug"
compiler.CPU_WIDTH, compiler.Capacity.roomy = compiler.CUDA_WIDTH, compiler.Capacity.tight
sim, robot = simulate(QUADRUPED, 3, pos=(0, 0, -1), scene={"max_contacts": 10})
robot.set_body_forces(1.0)
with pytest.raises(vecrl.VecrlError, match="max_contacts=10"):
    sim.step(2)
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
