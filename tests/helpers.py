import json
import math
import re
from pathlib import Path

import pytest
from safetensors.torch import load_file

import vecrl

ROOT = Path(__file__).parents[1]
QUADRUPED = ROOT / "tasks/assets/quadruped.urdf"
CARTPOLE = ROOT / "tasks/assets/cartpole.urdf"
DRIFTER = ROOT / "tests/env/drifter.py"
TRAINED_CARTPOLE = ROOT / "tests/data/cartpole_format_1.safetensors"
WALKING_QUADRUPED = ROOT / "tests/data/walking_quadruped.safetensors"  # its networks alone
G = 9.81

needs_gpu = pytest.mark.gpu


def real_robot(name):
    """`name` is a path under the folder of robots, or NAME for NAME/NAME.urdf."""
    path = ROOT.parent / "shared/robots" / (name if "/" in name else f"{name}/{name}.urdf")
    if not path.exists():
        pytest.skip(f"the {name} model is not distributed with vecrl")
    return path


def simulate(asset, num_envs=1, *, ground=1.0, dt=0.005, scene=None, **placement):
    """Returns (sim, actor) for one actor named "robot". `ground` is its friction, or None for no ground."""
    scene = vecrl.Scene(dt=dt, **(scene or {}))
    if ground is not None:
        scene.add_ground(friction=ground)
    scene.add_actor("robot", vecrl.load_asset(asset) if isinstance(asset, Path) else asset, **placement)
    sim = vecrl.Sim(scene, num_envs, "cpu")
    return sim, sim.actor("robot")


def samples(page, language, heading=None):
    """The code blocks of a page of the manual, or those between one of its headings and the next."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    if heading:
        (text,) = (part for part in re.split("^##+ ", text, flags=re.MULTILINE) if part.startswith(f"{heading}\n"))
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def same_bits(first, second):
    return first.shape == second.shape and first.cpu().numpy().tobytes() == second.cpu().numpy().tobytes()


def only_run(logdir="runs"):
    (run,) = Path(logdir).glob("*/*")
    return run


def log_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def last_tensors(logdir="runs"):
    return load_file(max(Path(logdir).glob("*/*/checkpoints/*")))


def differing(first, second):
    """The names of the tensors that two checkpoints do not share bit for bit."""
    assert first.keys() == second.keys()
    return [name for name in first if not same_bits(first[name].reshape(-1), second[name].reshape(-1))]


def write_task(body, base=DRIFTER):
    header = f"import torch, vecrl\nclass Mine(vecrl.load_task({str(base)!r})):\n"
    Path("mine.py").write_text(header + "".join(f"    {line}\n" for line in body.strip().splitlines()))
    return "mine.py"


def inertial(mass=1.0, diagonal=(0.1, 0.1, 0.1), origin=""):
    xx, yy, zz = diagonal
    tensor = f'<inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0" ixz="0" iyz="0"/>'
    return f'<inertial>{origin}<mass value="{mass}"/>{tensor}</inertial>'


def collision(shape='<sphere radius="0.1"/>', origin=""):
    return f"<collision>{origin}<geometry>{shape}</geometry></collision>"


def link(name, *inside):
    return f'<link name="{name}">{"".join(inside)}</link>'


def joint(parent, child, kind="fixed", inside="", attributes=""):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{child}_joint" type="{kind}" {attributes}>{ends}{inside}</joint>'


def write_urdf(folder, *elements):
    """Each element gets a line of its own, starting at line 2."""
    path = folder / "bot.urdf"
    path.write_text("\n".join(['<robot name="bot">', *elements, "</robot>"]), encoding="utf-8")
    return path


def write_mjcf(folder, bodies, rest=""):
    path = folder / "scene.xml"
    path.write_text(f"<mujoco>{rest}<worldbody>{bodies}</worldbody></mujoco>", encoding="utf-8")
    return path


def solid(folder, kind, radius, half_height, mass):
    """A one-shape asset. The hull is a prism of 12 sides, two of which face along y at `radius`."""
    import trimesh  # a machine that runs only the GPU's tests may lack it

    if kind == "sphere":
        return vecrl.sphere(radius, mass)
    if kind == "box":
        return vecrl.box((2 * radius, 2 * radius, 2 * half_height), mass)
    if kind != "hull":
        return getattr(vecrl, kind)(radius, 2 * half_height, mass)
    prism = trimesh.creation.cylinder(radius / math.cos(math.pi / 12), 2 * half_height, sections=12)
    prism.apply_transform(trimesh.transformations.rotation_matrix(math.pi / 12, (0, 0, 1))).export(folder / "prism.stl")
    weight = f'<inertial><mass value="{mass}"/></inertial>'
    return vecrl.load_asset(write_urdf(folder, link("hull", weight, collision('<mesh filename="prism.stl"/>'))))
