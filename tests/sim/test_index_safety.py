import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, ROOT, same_bits, simulate

WRONG = [3, -1, 99, 2**70, 1.0, math.nan, True, "nothing", "(", [3.0], [0, 0], [[0]], [None], [-1], [99], {}, object()]
WRONG += [torch.tensor([99]), torch.tensor([0.0]), torch.ones(99, dtype=torch.bool), torch.zeros(1, device="meta")]
WRONG += [np.array([2**63], np.uint64), torch.zeros(3, 99), torch.zeros(3, 12, 5, 2)]
CALLS = {
    "set_root_state": {"pos": 1.0, "envs": None},
    "set_dof_state": {"pos": 0.5, "envs": None, "dofs": None},
    "set_dof_targets": {"targets": 0.5, "delay": None, "envs": None, "dofs": None},
    "set_dof_forces": {"forces": 1.0, "envs": None, "dofs": None},
    "set_body_forces": {"forces": 1.0, "envs": None, "bodies": None},
    "set_drive": {"stiffness": 1.0, "strength": None, "envs": None, "dofs": None},
    "set_parameters": {"friction": 0.5, "mass": None, "envs": None, "bodies": None},
    "find_dofs": {"pattern": ".*"},
    "contact_sensor": {"pattern": "trunk"},
    "imu": {"frame": "trunk"},
}


@pytest.mark.parametrize("method", CALLS)
def test_any_argument_is_taken_or_refused_before_anything_is_written(method):
    sim, robot = simulate(QUADRUPED, 3)
    start, refused = sim.state_dict(), 0
    for name in CALLS[method]:
        for value in WRONG:
            sim.load_state_dict(start)
            try:
                getattr(robot, method)(**CALLS[method] | {name: value})
            except vecrl.VecrlError:
                refused += 1
                assert all(same_bits(start[key], tensor) for key, tensor in sim.state_dict().items()), (name, value)
    assert refused > 15 * len(CALLS[method]) - 10


@pytest.mark.parametrize("steps", [0, -1, 2**31, 2**70, 1.5])
def test_a_count_of_steps_that_the_kernel_cannot_hold_is_refused(steps):
    with pytest.raises(vecrl.VecrlError, match="steps"):
        simulate(QUADRUPED)[0].step(steps)


@pytest.mark.slow
def test_debug_checks_the_kernels_own_indices():
    code = """
import vecrl
from vecrl.physics import upload
build = upload.model_struct
def spoil(model, *arguments):
    model.links[0]["body"] = 99
    return build(model, *arguments)
scene = vecrl.Scene()
scene.add_ground()
scene.add_actor("ball", vecrl.sphere(0.1, 1))
vecrl.Sim(scene, 20, "cpu").step(5)
print("sound", flush=True)
upload.model_struct = spoil
vecrl.Sim(scene, 20, "cpu").step(5)
"""
    environment = os.environ | {"VECRL_DEBUG": "1"}
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True, check=False
    )
    assert result.stdout.startswith("sound")
    assert result.returncode
    assert "Assertion failed" in result.stdout + result.stderr
