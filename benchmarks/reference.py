"""A recorded CPU result, for any device to be compared with. Running this module records it again.

The scene has every joint and shape: quadrupeds that stand, thrash and fall, a cartpole, and a tumbling capsule.
"""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

import vecrl
from benchmarks import standing

RECORD = Path(__file__).parents[1] / "tests/data/reference.safetensors"
NUM_ENVS, CONTROL_STEPS = 21, 30
RESULTS = ("root_pos", "root_quat", "dof_pos", "dof_vel", "dof_force", "contact_force")


def simulate(inputs: dict[str, torch.Tensor], device: str, num_threads: int | None = None) -> dict[str, torch.Tensor]:
    """Returns the results after the first control step and after the last, for any subset of the environments."""
    scene = vecrl.Scene(dt=standing.DT)
    scene.add_ground(friction=0.9)
    scene.add_actor("robot", vecrl.load_asset(standing.BUILT_IN_ROBOT), pos=(0, 0, 0.35))
    cartpole = vecrl.load_asset(standing.BUILT_IN_ROBOT.with_name("cartpole.urdf"))
    scene.add_actor("cartpole", cartpole, pos=(0, 3, 0.5), fixed_base=True)
    scene.add_actor("capsule", vecrl.capsule(0.05, 0.3, 1.0), pos=(0, -3, 0.25))
    sim = vecrl.Sim(scene, len(inputs["mass_scale"]), device, num_threads)
    inputs = {name: tensor.to(sim.device) for name, tensor in inputs.items()}
    robot = sim.actor("robot")
    robot.set_drive(stiffness=40.0, damping=1.0)
    robot.set_parameters(mass=robot.mass * inputs["mass_scale"], armature=0.01, joint_friction=0.1, joint_damping=0.02)
    robot.set_dof_state(pos=standing.POSE)
    robot.set_root_state(ang_vel=inputs["spin"])
    sim.actor("cartpole").set_dof_state(vel=inputs["spin"][:, :2])
    sim.actor("capsule").set_root_state(ang_vel=inputs["spin"])
    sim.actor("capsule").set_body_forces(inputs["spin"])
    results: dict[str, torch.Tensor] = {}
    for step, targets in enumerate(inputs["targets"].unbind(1)):
        robot.set_dof_targets(targets)
        sim.step(standing.DECIMATION)
        if step in (0, CONTROL_STEPS - 1):
            state = sim.state_dict()
            results |= {f"{'last' if step else 'first'}/{name}": state[name].cpu() for name in RESULTS}
    return results


def load() -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
    """Returns the recorded inputs and results."""
    record = load_file(RECORD)
    return {k: v for k, v in record.items() if "/" not in k}, {k: v for k, v in record.items() if "/" in k}


def compare(device: str) -> tuple[bool, float, float]:
    """Returns whether all bits match, and the largest difference in joint speed after the first and the last step."""
    inputs, expected = load()
    actual = simulate(inputs, device)
    same = all(torch.equal(actual[name].view(torch.int32), expected[name].view(torch.int32)) for name in expected)
    first, last = (float((actual[name] - expected[name]).abs().max()) for name in ("first/dof_vel", "last/dof_vel"))
    return same, first, last


def record() -> None:
    random = np.random.default_rng(0)
    wildness = np.linspace(0.05, 1, NUM_ENVS)[:, None]
    arrays = {
        "mass_scale": random.uniform(0.7, 1.3, (NUM_ENVS, 1)),
        "spin": 10 * wildness * random.normal(size=(NUM_ENVS, 3)),
        "targets": [0, 0.8, -1.5] * 4 + 1.5 * wildness[:, None] * random.normal(size=(NUM_ENVS, CONTROL_STEPS, 12)),
    }
    inputs = {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}
    save_file(inputs | simulate(inputs, "cpu"), RECORD)


if __name__ == "__main__":
    record()
