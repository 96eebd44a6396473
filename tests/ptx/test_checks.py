"""Each check finds a mistake that is planted in real PTX, or in what a launch is given."""

import re

import pytest
import torch

from tests import small_kernels as kernels
from tests.ptx import machine
from tests.ptx.assembler import PtxError
from tests.ptx.card import Card
from vecrl.sim.launch import Launch

pytestmark = pytest.mark.ptx

FUSED = r"fma\.rn\.f32\s+(%f\d+), (%f\d+, %f\d+), (?!\1;)(%f\d+);"
# A pattern, its replacement, and the complaint.
MISTAKES = {
    "a product that is rounded": (
        FUSED,
        r"mul.rn.f32 \1, \2;\n\tadd.rn.f32 \1, \1, \3;",
        "blocks differs from the CPU's",
    ),
    "a sum that may be fused": (r"add\.rn\.f32", "add.f32", "Unknown instruction `add.f32"),
    "an unknown instruction": (r"sqrt\.rn", "ex2.approx", "Unknown instruction `ex2.approx.f32"),
    "half a frame": (
        r"(depot\d+\[)(\d+)",
        lambda m: f"{m[1]}{int(m[2]) // 2}",
        "outside its memory.* of __local_depot",
    ),
    "a store to the next column": (
        r"(st\.global\.f32\s+\[%rd\d+)\]",
        r"\1+4]",
        "races with another thread.* of blocks",
    ),
    "a store to the column before": (r"(st\.global\.f32\s+\[%rd\d+)\]", r"\1+-4]", "Thread 0 .* outside .* of blocks"),
    "an odd offset": (r"(ld\.local\.f32\s+%f\d+, \[%rd\d+)\]", r"\1+2]", "is misaligned"),
    "a global load of local memory": (r"ld\.local", "ld.global", "wrong address space.* of __local_depot"),
    "a local load of global memory": (r"ld\.global", "ld.local", "wrong address space"),
    "a generic load of a local address": (r"ld\.local", "ld", "wrong address space.* of __local_depot"),
    "half a pointer": (r"ld\.param\.u64", "ld.param.u32", "an address that the launch was not given"),
    "a parameter of another size": (r"(_param_1\[)", r"\g<1>1", "takes parameters of"),
}


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_the_step_kernel_is_found(quadruped, mistake):
    pattern, replacement, complaint = MISTAKES[mistake]
    quadruped.reset()
    with Card(quadruped.sim, lambda ptx: re.sub(pattern, replacement, ptx)), pytest.raises(PtxError, match=complaint):
        quadruped.sim.step()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["quadruped", "cluttered"])
def test_a_read_of_a_work_array_before_a_write_is_found(task, request):
    sim = request.getfixturevalue(task).sim
    without_local_floats = lambda ptx: re.sub(r"st\.local\.f32[^;]*;", "", ptx)
    with Card(sim, without_local_floats), pytest.raises(PtxError, match="never written"):
        sim.step()


def test_a_read_of_the_global_list_of_contacts_before_a_write_is_found(quadruped):
    quadruped.robot.set_root_state(pos=(0, 0, -1))
    without_generic_stores = lambda ptx: re.sub(r"st\.f32[^;]*;", "", ptx)
    with Card(quadruped.sim, without_generic_stores), pytest.raises(PtxError, match="never written"):
        quadruped.sim.step()


def test_a_short_table_behind_the_array_of_terrains_is_found(cluttered):
    terrain = cluttered.sim.core.model.terrain
    terrain["faces"] = terrain["faces"][:1]
    with Card(cluttered.sim), pytest.raises(PtxError, match=r"outside its memory.* of model\.terrains\[0\]\.faces"):
        cluttered.sim.step(30)


def test_a_tensor_that_is_one_number_short_is_found(quadruped):
    numbers = torch.zeros(3, 70, dtype=torch.int32)
    launch = Launch(kernels.find_keys, 70, numbers[0], numbers[1, :-1], numbers[2])
    with Card(quadruped.sim), pytest.raises(PtxError, match=r"Thread 69 .* byte 276 of the 276 of counters"):
        launch()


def test_a_store_between_the_rows_of_a_view_is_found(quadruped):
    numbers, out = torch.zeros(4, dtype=torch.int32), torch.zeros(4, 4, dtype=torch.int32)
    launch = Launch(kernels.draw_bits, 4, numbers, numbers, 1, out[:, :3])
    with Card(quadruped.sim), pytest.raises(PtxError, match=r"Thread 0 .* byte 12 of the 60 of out"):
        launch()


@pytest.mark.parametrize(("read", "written"), [(slice(0, 8), slice(1, 9)), (slice(1, 9), slice(0, 8))])
def test_a_race_through_two_views_of_one_tensor_is_found(quadruped, read, written):
    numbers = torch.zeros(2, 9, dtype=torch.int32)
    launch = Launch(kernels.find_keys, 8, numbers[0], numbers[1, read], numbers[1, written])
    with Card(quadruped.sim), pytest.raises(PtxError, match=r"Thread 1 .* races with another thread"):
        launch()


def test_a_thread_that_does_not_end_is_stopped(quadruped, monkeypatch):
    monkeypatch.setattr(machine, "MOST_INSTRUCTIONS", 1000)
    with Card(quadruped.sim), pytest.raises(PtxError, match="does not end"):
        quadruped.sim.step()
