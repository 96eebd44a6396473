import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch

import vecrl
from benchmarks import reference
from tests.helpers import CARTPOLE, ROOT, needs_gpu, same_bits
from tests.physics.random_trees import random_mjcf_scene
from vecrl.physics import compiler
from vecrl.physics.model import Model
from vecrl.physics.records import (
    BALL_JOINTS,
    CONES,
    CONTACTS,
    COUPLING,
    FREE_ROOTS,
    HULLS,
    LATE_DAMPING,
    PYRAMIDS,
    SCALES,
)

FALLS = FREE_ROOTS | CONTACTS


@pytest.fixture(scope="module")
def inputs():
    return reference.load()[0]


@pytest.fixture(scope="module")
def results(inputs):
    return reference.simulate(inputs, "cpu")


def rearranged(tensors, envs):
    return {name: tensor[envs] for name, tensor in tensors.items()}


def assert_same(actual, expected):
    assert actual
    assert [name for name in actual if not same_bits(actual[name], expected[name])] == []


def test_this_machine_gives_the_recorded_bits(results):
    """After a deliberate change to the physics, record again with `python -m benchmarks.reference`."""
    assert all(tensor.isfinite().all() for tensor in results.values())
    assert_same(results, reference.load()[1])


@pytest.mark.slow
def test_the_record_depends_on_every_kind_of_contact(inputs, results, monkeypatch):
    """Leaving out any one kind changes the result."""
    whole_scene = reference.scene_of
    shapes = reference.LOOSE[:5]
    kinds = [*itertools.combinations(shapes, 2), *((name, "ground") for name in shapes)]
    for pair in [*kinds, ("robot", "robot"), ("robot", "box"), ("post", "rock"), ("flail", "capsule")]:

        def without_pair(rules, pair=pair):
            scene = whole_scene(rules)
            scene.exclude_contacts(*pair)
            return scene

        monkeypatch.setattr(reference, "scene_of", without_pair)
        changed = reference.simulate(inputs, "cpu", rules=("own",))
        assert not same_bits(changed["own/last/dof_vel"], results["own/last/dof_vel"]), pair


@pytest.mark.slow
@pytest.mark.parametrize(("num_envs", "threads", "rules"), [(4095, 3, "own"), (333, 1, "own"), (333, 2, "mjcf")])
def test_neither_index_nor_neighbours_nor_threads_matter(inputs, results, num_envs, threads, rules):
    envs = torch.randint(reference.NUM_ENVS, (num_envs,), generator=torch.Generator().manual_seed(threads))
    assert_same(reference.simulate(rearranged(inputs, envs), "cpu", threads, (rules,)), rearranged(results, envs))


@pytest.mark.slow
@pytest.mark.parametrize("env", [0, 13, 20])
def test_an_environment_alone_gives_the_same_bits(inputs, results, env):
    assert_same(reference.simulate(rearranged(inputs, [env]), "cpu"), rearranged(results, [env]))


def test_the_kernel_that_cuda_runs_gives_the_same_bits_on_a_cpu(inputs, results, monkeypatch):
    monkeypatch.setattr(compiler, "CPU_WIDTH", compiler.CUDA_WIDTH)
    monkeypatch.setattr(compiler.Variant, "roomy", compiler.Variant.tight)
    assert_same(reference.simulate(inputs, "cpu"), results)


def lone_actor(asset, rules="own", **placement):
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("it", asset, self_collision=False, **placement)
    blueprint = scene.blueprint
    blueprint.rules, blueprint.file_actors, blueprint.file_grounds = reference.RULES[rules], {"it"}, {""}
    return scene


@pytest.mark.parametrize(
    ("scene", "features"),
    [
        (lambda: lone_actor(vecrl.load_asset(CARTPOLE), fixed_base=True, collide=False), 0),
        (
            lambda: lone_actor(reference._rock(), "mjcf", pos=(0, 0, 0.15)),
            PYRAMIDS | HULLS | LATE_DAMPING | SCALES | FALLS,
        ),
        (
            lambda: lone_actor(reference._flail(vecrl.capsule(0.05, 0.2, 1.0)), pos=(0, 0, 0.2)),
            CONES | COUPLING | BALL_JOINTS | FALLS,
        ),
    ],
)
def test_what_cuda_leaves_out_of_a_scenes_kernel_changes_no_bit(scene, features, monkeypatch):
    def final_state():
        sim = vecrl.Sim(scene(), 5, "cpu")
        actor, spins = sim.actor("it"), 3 * torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
        actor.set_dof_state(vel=spins[:, : len(actor.dof_names)])
        if features & FREE_ROOTS:
            actor.set_root_state(ang_vel=spins)
        sim.step(200)
        assert bool(actor.contact_force.any()) == bool(features & CONTACTS)
        return {name: sim.state_dict()[name] for name in reference.RESULTS}

    assert compiler.Variant.tight(Model(scene().blueprint)).features == features
    expected = final_state()
    monkeypatch.setattr(compiler, "CPU_WIDTH", compiler.CUDA_WIDTH)
    monkeypatch.setattr(compiler.Variant, "roomy", compiler.Variant.tight)
    assert_same(final_state(), expected)


@pytest.mark.slow
def test_the_other_width_that_cpus_use_gives_the_same_bits(inputs, results, monkeypatch):
    monkeypatch.setattr(compiler, "CPU_WIDTH", {8: 16, 16: 8}[compiler.CPU_WIDTH])
    assert_same(reference.simulate(inputs, "cpu"), results)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_scenes_stay_finite_and_keep_their_bits(tmp_path, seed, monkeypatch):
    random = np.random.default_rng(seed)
    kinds = ["sphere", "capsule", "box", "cylinder", "mesh"]
    scene = vecrl.Scene.from_mjcf(random_mjcf_scene(tmp_path, seed, kinds))
    scene.add_height_field(np.kron(random.uniform(-0.1, 0.1, (6, 6)), np.ones((2, 2))), 0.1, max_slope=0.5)
    velocities = random.normal(0, 1, (3, 2, 24, 3))

    def final_state(envs, threads):
        sim = vecrl.Sim(scene, len(envs), "cpu", threads)
        for name, (linear, angular) in zip(sim.actor_names, velocities, strict=True):
            sim.actor(name).set_root_state(lin_vel=0.3 * linear[envs], ang_vel=2 * angular[envs])
        sim.step(400)
        return {name: sim.state_dict()[name] for name in reference.RESULTS}

    expected = final_state(np.arange(24), 1)
    assert expected["dof_vel"].abs().max() < 100
    assert expected["root_pos"][..., 2].min() > -0.1
    shuffled = random.integers(24, size=150)
    assert_same(final_state(shuffled, 3), rearranged(expected, shuffled))
    monkeypatch.setattr(compiler, "CPU_WIDTH", compiler.CUDA_WIDTH)
    assert_same(final_state(np.arange(24), 2), expected)


def test_a_saved_state_goes_on_bit_for_bit_in_another_simulator(inputs):
    first, second = (reference.started(inputs, "cpu", None, reference.RULES["mjcf"]) for _ in range(2))
    readings = [sim.actor("flail").imu("tip") for sim in (first, second)]
    first.step(90)
    second.actor("robot").set_parameters(friction=0.1, armature=1.0)
    second.load_state_dict(first.state_dict())
    assert all(map(same_bits, *readings))
    first.step(30)
    second.step(30)
    assert_same(second.state_dict(), first.state_dict())


def test_nan_stays_in_its_own_environment(inputs, results):
    spoiled = inputs | {"targets": inputs["targets"].clone()}
    spoiled["targets"][5, 3, 0] = torch.nan
    actual = reference.simulate(spoiled, "cpu")
    assert actual["own/last/dof_vel"][5, :18].isnan().all()
    others = [env for env in range(reference.NUM_ENVS) if env != 5]
    assert_same(rearranged(actual, others), rearranged(results, others))


@needs_gpu
def test_cuda_gives_the_same_bits():
    same, first, last = reference.compare("cuda")
    assert same, f"speeds differ from the CPU's by up to {first:.1e} after one control step, and {last:.1e} at the end"


@pytest.mark.slow
def test_the_kernel_that_cuda_runs_stays_inside_its_arrays():
    """Also when contacts overflow, and for bodies that are buried or nowhere. A failed bounds check aborts."""
    code = """
import math, os, pytest, vecrl
from benchmarks import reference
from vecrl.physics import compiler
os.environ["VECRL_DEBUG"] = "1"
compiler.CPU_WIDTH, compiler.Variant.roomy = compiler.CUDA_WIDTH, compiler.Variant.tight
inputs = {name: tensor[-4:] for name, tensor in reference.load()[0].items()}
scene = reference.scene_of(reference.RULES["mjcf"])
scene.blueprint.max_contacts = 60
reference.scene_of = lambda rules: scene
sim = reference.started(inputs, "cpu", None, None)
sim.actor("robot").imu("trunk")
sim.step(80)
for name in ("robot", *reference.LOOSE):
    sim.actor(name).set_root_state(pos=[[0, 0, -0.3], [0.05, 0.05, 0.05], [math.nan, 0, 0], [-1e30, 1e30, 0]])
with pytest.raises(vecrl.VecrlError, match="max_contacts=60"):
    sim.step(2)
sim.ground_height(sim.actor("robot").body_pos)
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.slow
def test_a_cuda_kernel_has_one_name_in_the_cache_whatever_else_the_process_has_used():
    code = """
from benchmarks.cuda_compile import BUILT_IN_ROBOT, compiler, scene_of, step_kernel
{}
print(step_kernel(scene_of(BUILT_IN_ROBOT, False)).module.get_module_identifier())
"""
    alone, beside_a_cpus = (
        subprocess.check_output([sys.executable, "-c", code.format(before)], cwd=ROOT, text=True)
        for before in ("", "compiler.kernel_module(compiler.CPU_WIDTH, 'step')")
    )
    assert alone == beside_a_cpus
    assert "vecrl_step_1_" in alone
