"""A recorded CPU result, for any device to be compared with. Running this module records it again.

The scene has every joint, shape and ground, and every kind of contact: quadrupeds that stand, thrash and hit
themselves on rough steps, under a heap of loose objects. It runs under vecrl's rules and under MJCF's default ones.
It needs neither MuJoCo nor a mesh library.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import load_file, save_file

import vecrl
from benchmarks import ROOT
from vecrl.assets.description import Asset, Body, Joint, Pose, Shape, as_vector
from vecrl.assets.world import Rules
from vecrl.bench import standing

RECORD = ROOT / "tests/data/reference.safetensors"
NUM_ENVS, CONTROL_STEPS = 21, 40
RESULTS = ("root_pos", "root_quat", "dof_pos", "dof_vel", "dof_force", "contact_force")
RULES = {"own": Rules(), "mjcf": Rules("pyramidal", 1.0, "max", "after_solve", "explicit")}
LOOSE = ("ball", "capsule", "box", "cylinder", "rock", "flail")


def scene_of(rules: Rules) -> vecrl.Scene:
    scene = vecrl.Scene(dt=standing.DT)
    blueprint = scene.blueprint
    x, y = np.indices((14, 14))
    scene.add_ground(friction=0.9)
    scene.add_height_field(0.09 * ((x // 3 + y // 4) % 2) + 0.01 * (x * y % 3) - 0.015, 0.1)
    scene.add_actor("robot", vecrl.load_asset(standing.BUILT_IN_ROBOT), pos=(0, 0, 0.44), self_collision=True)
    cartpole = vecrl.load_asset(standing.BUILT_IN_ROBOT.with_name("cartpole.urdf"))
    scene.add_actor("cartpole", cartpole, pos=(0, 3, 0.5), fixed_base=True)
    scene.add_actor("post", vecrl.box((0.2, 0.2, 0.6), 1), pos=(0.2, 0.6, 0.2), fixed_base=True)
    rod = vecrl.capsule(0.05, 0.2, 1.0)
    shapes = (vecrl.sphere(0.08, 0.5), rod, vecrl.box((0.2, 0.15, 0.1), 1), vecrl.cylinder(0.08, 0.1, 1))
    for name, asset in zip(LOOSE, (*shapes, _rock(), _flail(rod)), strict=True):
        scene.add_actor(name, asset)
    blueprint.rules, blueprint.file_actors, blueprint.file_grounds = rules, set(blueprint.actors), {""}
    return scene


def _rock() -> Asset:
    """An eight-sided prism with a point on top."""
    ring = [(a, b) for a in (-0.1, -0.04, 0.04, 0.1) for b in (-0.1, -0.04, 0.04, 0.1) if abs(a) != abs(b)]
    vertices = (*(as_vector((a, b, z)) for a, b in ring for z in (-0.07, 0.02)), (0.0, 0.0, 0.07))
    box = vecrl.box((0.2, 0.2, 0.14), 1)
    return replace(box, links=(replace(box.links[0], shapes=(Shape("hull", (0.1, 0.1, 0.07), vertices=vertices),)),))


def _flail(rod: Asset) -> Asset:
    """Two rods on a sprung ball joint with a limit."""
    ball = Joint("swivel", "ball", (0.0, 0.0, 1.0), upper=0.3, stiffness=0.5, armature=0.01, reference=0.0)
    tip = Body(link=1, parent=0, pose=Pose((0.0, 0.0, 0.2)), joint=ball, inertial=rod.bodies[0].inertial)
    return replace(rod, bodies=(*rod.bodies, tip), links=(*rod.links, replace(rod.links[0], name="tip", body=1)))


def simulate(
    inputs: dict[str, torch.Tensor], device: str, num_threads: int | None = None, rules: tuple[str, ...] = tuple(RULES)
) -> dict[str, torch.Tensor]:
    """Returns the results after the first control step and after the last, for any subset of the environments."""
    results: dict[str, torch.Tensor] = {}
    for kind in rules:
        sim = started(inputs, device, num_threads, RULES[kind])
        for step, targets in enumerate(inputs["targets"].to(sim.device).unbind(1)):
            sim.actor("robot").set_dof_targets(targets, delay=sim.dt)
            sim.step(standing.DECIMATION)
            if step in (0, CONTROL_STEPS - 1):
                state = sim.state_dict()
                results |= {f"{kind}/{'last' if step else 'first'}/{name}": state[name].cpu() for name in RESULTS}
    return results


def started(inputs: dict[str, torch.Tensor], device: str, num_threads: int | None, rules: Rules) -> vecrl.Sim:
    sim = vecrl.Sim(scene_of(rules), len(inputs["mass_scale"]), device, num_threads)
    inputs = {name: tensor.to(sim.device) for name, tensor in inputs.items()}
    robot = sim.actor("robot")
    robot.set_drive(stiffness=40.0, damping=1.0, corner_speed=8.0, strength=0.9)
    robot.set_parameters(mass=robot.mass * inputs["mass_scale"], armature=0.01, joint_friction=0.1, joint_damping=0.02)
    robot.set_dof_state(pos=standing.POSE)
    robot.set_root_state(ang_vel=inputs["spin"])
    sim.actor("cartpole").set_dof_state(vel=inputs["spin"][:, :2])
    sim.actor("flail").set_dof_state(vel=inputs["spin"])
    sim.actor("capsule").set_body_forces(inputs["spin"])
    for name, place, quat in zip(LOOSE, inputs["places"].unbind(1), inputs["quats"].unbind(1), strict=True):
        sim.actor(name).set_root_state(pos=place, quat=quat)
    return sim


def load() -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
    """Returns the recorded inputs and results."""
    record = load_file(RECORD)
    return {k: v for k, v in record.items() if "/" not in k}, {k: v for k, v in record.items() if "/" in k}


def compare(device: str) -> tuple[bool, float, float]:
    """Returns whether all bits match, and the largest difference in any speed after the first and the last step."""
    inputs, expected = load()
    actual = simulate(inputs, device)
    same = all(torch.equal(actual[name].view(torch.int32), expected[name].view(torch.int32)) for name in expected)

    def difference(when: str) -> float:
        names = [f"{kind}/{when}/dof_vel" for kind in RULES]
        return float(torch.stack([actual[name] - expected[name] for name in names]).abs().max())

    return same, difference("first"), difference("last")


def record() -> None:
    random = np.random.default_rng(0)
    wildness = np.linspace(0.05, 1, NUM_ENVS)[:, None]
    heap = [(0.22 * (level % 2) - 0.1, 0.42, 0.25 + 0.16 * level) for level in range(len(LOOSE))]
    quats = random.normal(size=(NUM_ENVS, len(LOOSE), 4))
    arrays = {
        "mass_scale": random.uniform(0.7, 1.3, (NUM_ENVS, 1)),
        "spin": 6 * wildness * random.normal(size=(NUM_ENVS, 3)),
        "targets": [0, 0.8, -1.5] * 4 + 1.5 * wildness[:, None] * random.normal(size=(NUM_ENVS, CONTROL_STEPS, 12)),
        "places": np.array([random.permutation(heap) for _ in range(NUM_ENVS)]),
        "quats": quats / np.linalg.norm(quats, axis=2, keepdims=True),  # so that no device has to normalise them
    }
    inputs = {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}
    save_file(inputs | simulate(inputs, "cpu"), RECORD)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--compare", metavar="DEVICE", help="compare that device with the record, and leave it as it is"
    )
    device = parser.parse_args(argv).compare
    if device is None:
        record()
        return 0
    same, first, last = compare(device)
    figures = f"speeds differ by up to {first:.1e} after one control step, and {last:.1e} after {CONTROL_STEPS}"
    print(f"Against the CPU's record: {'the same bits' if same else figures}")
    return 0 if same else 1


if __name__ == "__main__":
    raise SystemExit(main())
