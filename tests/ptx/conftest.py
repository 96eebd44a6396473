import pytest

import vecrl
from tests.helpers import ROOT
from tests.ptx.card import DEFAULT_BLOCK_DIM
from tests.ptx.nvrtc import compile_side_by_side
from vecrl.physics import compiler
from vecrl.rays.cast import place
from vecrl.rays.measure import measure
from vecrl.sim import launch
from vecrl.view.shading import finish


def make_quadruped():
    """More environments than a warp has threads, and too few to fill the last block or the table's rows."""
    return vecrl.make("Quadruped", 40, "cpu", num_threads=1, overrides={"task.self_collision": False})


def make_cluttered():
    return vecrl.make(ROOT / "tests/ptx/cluttered.py", 10, "cpu", num_threads=1)


@pytest.fixture(scope="session")
def compiled():
    """This only saves time: a kernel that is not listed here is compiled when it is first launched."""
    variants = [compiler.Variant.of(make().sim.core.model, "cuda") for make in (make_cluttered, make_quadruped)]
    width = compiler.CUDA_WIDTH
    steps = [(compiler.step_kernel(width, variant).module, compiler.CUDA_BLOCK_DIM) for variant in variants]
    small = [(kernel.module, launch.CUDA_BLOCK_DIM) for kernel in (finish, measure, place)]
    compile_side_by_side([*steps, *small, (compiler.heights_kernel(width, False).module, DEFAULT_BLOCK_DIM)])


@pytest.fixture
def quadruped(compiled):
    return make_quadruped()


@pytest.fixture
def cluttered(compiled):
    return make_cluttered()
