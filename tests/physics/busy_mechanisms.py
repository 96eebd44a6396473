"""A scene with every kind of row, in which each environment moves its own way."""

import torch

import vecrl
from tests.helpers import ROOT

NUM_ENVS = 24


def started(envs=range(NUM_ENVS), threads=1):
    """Environment i of the simulator is number `envs[i]` of the scene's."""
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(ROOT / "tests/data/mechanisms.xml"), len(envs), "cpu", threads)
    noise = torch.randn(8, NUM_ENVS, 3, generator=torch.Generator().manual_seed(0))[:, list(envs)]
    for name, (linear, angular) in zip(("lid", "egg"), noise[:4].unflatten(0, (2, 2)), strict=True):
        sim.actor(name).set_root_state(lin_vel=0.4 * linear, ang_vel=4 * angular)
    sim.actor("arm").set_controls(noise[4, :, :1])
    sim.actor("crate").set_controls(noise[5, :, :1])
    sim.actor("arm").set_parameters(armature=0.01 + 0.01 * noise[6, :, :1].abs())
    sim.actor("arm").set_drive(stiffness=20.0, speed_limit=0.5, dofs="b")
    return sim
