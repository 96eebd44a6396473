from dataclasses import replace
from pathlib import Path

import pytest
import torch

import vecrl
from tests.helpers import CARTPOLE, simulate
from vecrl.physics.engine import Engine
from vecrl.sim import machine, self_check
from vecrl.sim.diagnosis import Card, Facts, diagnose

TITAN_X, K80, V100 = Card("GeForce GTX TITAN X", (5, 2)), Card("Tesla K80", (3, 7)), Card("Tesla V100", (7, 0))
T4, RTX_4090, RTX_5090 = Card("Tesla T4", (7, 5)), Card("GeForce RTX 4090", (8, 9)), Card("GeForce RTX 5090", (12, 0))
TORCHES = {
    "cpu": (None, ()),
    "cu126": (12, ((5, 0), (6, 0), (7, 0), (7, 5), (8, 0), (8, 6), (9, 0))),
    "cu128": (12, ((7, 5), (8, 0), (8, 6), (9, 0), (10, 0), (12, 0))),
    "cu130": (13, ((7, 5), (8, 0), (8, 6), (9, 0), (10, 0), (12, 0))),
}
FOR_12, FOR_13 = ("whl/cu126", "warp-lang==1.17.0"), ("whl/cu130",)


def facts(card, driver, build, warp):
    count = int(card is not None)
    return Facts(
        driver, (card,) * count, f"2.11.0+{build}", *TORCHES[build], warp, 12 if warp < "1.18" else 13, count, count
    )


@pytest.mark.parametrize(
    "setup",
    [
        (RTX_4090, "580.65", "cu130", "1.20.1"),
        (RTX_4090, "580.65", "cu126", "1.20.1"),
        (RTX_4090, "535.183", "cu126", "1.17.0"),
        (T4, "525.60", "cu126", "1.17.0"),
        (TITAN_X, "580.65", "cu126", "1.17.0"),
        (RTX_5090, "570.86", "cu128", "1.17.0"),
    ],
)
def test_a_setup_that_works(setup):
    assert diagnose(facts(*setup)) is None


@pytest.mark.parametrize(
    ("setup", "said", "unsaid"),
    [
        ((TITAN_X, "460.91", "cu130", "1.20.1"), ("TITAN X", "460.91", "Install NVIDIA driver 525", *FOR_12), FOR_13),
        ((TITAN_X, "460.91", "cu126", "1.17.0"), ("older than 525", "Install NVIDIA driver 525", *FOR_12), FOR_13),
        ((V100, "580.65", "cu130", "1.20.1"), ("Turing", *FOR_12), ("Install NVIDIA", *FOR_13)),
        ((V100, "550.54", "cu128", "1.17.0"), ("no code for this card", *FOR_12), ("Install NVIDIA",)),
        ((RTX_4090, "550.54", "cu126", "1.20.1"), ("Warp 1.20.1", *FOR_12), ("Install NVIDIA", "torch 2.11")),
        ((RTX_4090, "550.54", "cu130", "1.17.0"), ("torch 2.11.0+cu130", *FOR_12), ("Warp 1.17",)),
        ((RTX_4090, "580.65", "cpu", "1.20.1"), ("RTX 4090", "built without CUDA", *FOR_13), FOR_12),
        ((RTX_4090, "535.183", "cpu", "1.20.1"), ("built without CUDA", *FOR_12), FOR_13),
        ((RTX_5090, "570.86", "cu130", "1.20.1"), ("Install NVIDIA driver 580", *FOR_13), FOR_12),
        ((RTX_5090, "580.65", "cu126", "1.20.1"), ("no code for this card", *FOR_13), FOR_12),
        ((K80, "470.82", "cu126", "1.17.0"), ("3.7", "newer card"), ("pip",)),
        ((None, None, "cu130", "1.20.1"), ("no NVIDIA GPU", "nvidia-smi"), FOR_13),
    ],
)
def test_a_setup_that_does_not_is_refused_before_training_with_its_remedy(cli, monkeypatch, setup, said, unsaid):
    monkeypatch.setattr(machine, "find_facts", lambda: facts(*setup))
    message = cli("train", "--task", "Cartpole", "--sim_device", "cuda:0", status=2).err
    assert [part for part in (*said, "--sim_device cpu", "CUDA_HOME play no part") if part not in message] == []
    assert [part for part in unsaid if part in message] == []
    assert not list(Path().iterdir())
    assert said[0] in cli("doctor", status=int(setup[0] is not None)).out


def test_what_only_warp_or_only_a_library_objects_to():
    good = facts(RTX_4090, "580.65", "cu130", "1.20.1")
    assert "Warp 1.20.1 cannot open it" in diagnose(replace(good, warp_cards=0)).found
    assert diagnose(replace(good, warp_cards=0, warp_cuda=None), for_physics=False) is None
    assert "cuda:0 to cuda:0" in diagnose(good, index=1).remedy


def test_doctor_reports_this_machine(cli):
    report = cli("doctor").out
    assert torch.__version__ in report
    assert "works: a ball of 2 kg weighs 19.62 N" in report


@pytest.mark.parametrize("launch", [lambda *_: None, lambda *_: 1 / 0])
@pytest.mark.parametrize("command", [("train", "--task", "Cartpole"), ("doctor",)])
def test_a_kernel_that_computes_nothing_stops_the_run(cli, monkeypatch, launch, command):
    self_check.check_kernel.cache_clear()
    monkeypatch.setattr(Engine, "launch", launch)
    result = cli(*command, status=2 if command[0] == "train" else 1)
    assert "The physics kernel does not work on" in result.out + result.err
    assert not list(Path().iterdir())


def test_the_known_answer_also_fits_a_kernel_with_no_room_for_a_free_body(monkeypatch):
    from vecrl.physics import compiler

    monkeypatch.setattr(compiler.Variant, "roomy", compiler.Variant.tight)
    monkeypatch.setattr(compiler, "CPU_WIDTH", compiler.CUDA_WIDTH)
    simulate(CARTPOLE, fixed_base=True, ground=None)
    self_check.check_kernel.cache_clear()
    monkeypatch.setattr(Engine, "launch", lambda *_: None)
    with pytest.raises(vecrl.VecrlError, match="a falling weight ended at 0 m"):
        simulate(CARTPOLE, fixed_base=True, ground=None)


@pytest.mark.parametrize(
    ("found", "said", "status"),
    [
        ({"driver_error": 803}, "Reboot", 1),
        ({"driver_error": 999}, "nvidia_uvm", 1),
        ({"driver_error": 100, "visible_devices": ""}, "CUDA_VISIBLE_DEVICES is ''", 0),
        ({"platform": "darwin"}, "macOS has no CUDA", 0),
    ],
)
def test_why_there_is_no_card(cli, monkeypatch, found, said, status):
    monkeypatch.setattr(machine, "find_facts", lambda: replace(facts(None, "550.54", "cu126", "1.17.0"), **found))
    assert said in cli("doctor", status=status).out
