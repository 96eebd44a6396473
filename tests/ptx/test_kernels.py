"""Inside a `Card`, every launch is checked and compared with the CPU's. What a test asserts is that enough was run."""

import contextlib
import math
from types import SimpleNamespace

import pytest
import torch

from benchmarks import reference
from tests.compiled.programs import PROGRAMS, check_functions, check_program
from tests.controls import busy
from tests.physics import busy_mechanisms
from tests.ptx.card import Card
from vecrl.physics import compiler, mechanism_tables
from vecrl.training.training import Training
from vecrl.view.camera import Camera

pytestmark = pytest.mark.ptx

EVERY_TASK = {"step_blocks", "run_part"}


def shadowed_training(task, iterations, every):
    training, card = Training(task, task.device), Card(task.sim)
    with card:
        task.reset()
    for _ in range(iterations // every):
        for _ in range(every - 1):
            training.run_iteration()
        with card:
            training.run_iteration()
    busy.use_controls(task.sim)
    with card:
        task.sim.step(20)
        task.sim.reset()
    return card


@pytest.mark.slow
def test_a_training_on_a_plane_gives_the_bits_of_the_cpu(quadruped):
    card = shadowed_training(quadruped, iterations=20, every=5)
    assert card.programs.keys() == EVERY_TASK
    assert card.share_run("step_blocks") > 0.6
    assert card.share_run("run_part") > 0.5


@pytest.mark.slow
def test_a_training_with_terrain_and_bodies_and_rays_gives_the_bits_of_the_cpu(cluttered):
    card = shadowed_training(cluttered, iterations=8, every=4)
    assert card.programs.keys() == {*EVERY_TASK, "find_heights", "place", "measure"}
    assert card.share_run("step_blocks") > 0.6
    assert card.share_run("measure") > 0.6


@pytest.mark.slow
def test_a_random_torch_program_gives_the_bits_of_the_cpu():
    with Card() as card:
        check_program(*PROGRAMS[0])
    assert card.share_run("run_part") > 0.6


@pytest.mark.slow
def test_the_functions_of_a_compiled_step_give_the_bits_of_the_cpu():
    with Card() as card:
        check_functions()
    assert card.share_run("run_part") > 0.6


def test_the_contacts_of_fallen_robots_move_to_global_memory(quadruped):
    sim, robot, random = quadruped.sim, quadruped.robot, torch.Generator().manual_seed(0)
    quadruped.reset()
    with Card(sim) as card:
        sim.step(4)
    assert "lists.contacts" not in card.changed

    robot.set_drive(stiffness=0.0, damping=0.1)
    robot.set_root_state(ang_vel=4 * torch.randn(sim.num_envs, 3, generator=random))
    for _ in range(4):
        sim.step(50)
        with card:
            sim.step(2, before_each=lambda: None)
    assert "lists.contacts" in card.changed


@pytest.mark.slow
def test_the_recorded_run_with_every_kind_of_contact_gives_the_bits_of_the_cpu(compiled):
    inputs = reference.load()[0]
    sim = reference.started(inputs, "cpu", 1, reference.RULES["mjcf"])
    card = Card(sim)
    for step, targets in enumerate(inputs["targets"].unbind(1)):
        sim.actor("robot").set_dof_targets(targets, delay=sim.dt)
        sim.step(3)
        with card if step % 2 else contextlib.nullcontext():
            sim.step()
    assert {"lists.contacts", "lists.tangents"} <= card.changed
    assert card.share_run("step_blocks") > 0.6


@pytest.mark.slow
def test_what_controllers_use_gives_the_bits_of_the_cpu(compiled):
    sim, _ = busy.started()
    card = Card(sim)
    for env in range(4):
        sim.step(20)
        with card:
            sim.step()
            sim.reset([env])
    assert card.share_run("find_dynamics") > 0.9


@pytest.mark.slow
def test_bodies_that_are_buried_or_nowhere_give_the_bits_of_the_cpu(compiled):
    """A card turns a NaN or a huge number into another integer than an x86 does, and so into another index."""
    places = [[0, 0, -0.3], [0.05, 0.05, 0.05], [-1e30, 1e30, 0], [math.nan, 0, 0], [0, 0, math.inf]]
    # Each fills a CPU's block, since how far a NaN spreads within a lane depends on what the other lanes touch.
    places = torch.tensor(places).repeat_interleave(compiler.CPU_WIDTH, 0)
    inputs = {name: tensor[[0] * len(places)] for name, tensor in reference.load()[0].items()}
    sim = reference.started(inputs, "cpu", 1, reference.RULES["mjcf"])
    for name in ("robot", *reference.LOOSE):
        sim.actor(name).set_root_state(pos=places)
    with Card(sim) as card:
        sim.ground_height(sim.actor("robot").body_pos)
        sim.ground_height(sim.actor("robot").body_pos[..., :2])
        sim.step()
    assert card.share_run("find_heights") > 0.5


@pytest.mark.slow
def test_every_kind_of_row_gives_the_bits_of_the_cpu(monkeypatch):
    rigid = mechanism_tables.rigid_softness  # as outside an MJCF scene, so that an impact is solved twice
    own_scene = lambda softness, scene: rigid(softness, SimpleNamespace(follows_mujoco=False, dt=scene.dt))
    monkeypatch.setattr(mechanism_tables, "rigid_softness", own_scene)
    sim = busy_mechanisms.started()
    card = Card(sim)
    for _ in range(5):
        with card:
            sim.actor("arm").set_parameters(armature=sim.actor("arm").armature * 1.1)
            sim.step(2)
        sim.step(25)
    busy.use_controls(sim)
    for actor in (actor for actor in map(sim.actor, sim.actor_names) if actor.dof_names):
        actor.set_dof_state(vel=60 * torch.randn(actor.dof_vel.shape, generator=torch.Generator().manual_seed(0)))
    with card:
        sim.step(10)
    assert card.share_run("step_blocks") > 0.6


@pytest.mark.slow
def test_a_picture_differs_only_by_rounding(cluttered):
    """CUDA's `pow`, which gives the gloss, is not the C library's. The last bit may tip a colour to the next level."""
    cluttered.reset()
    cluttered.sim.step(40)
    camera = Camera(cluttered, (96, 72))
    with Card(cluttered.sim, tolerances={"canvas.draft": 2**-23, "canvas.picture": 1}) as card:
        for env in range(2):
            camera.pose(env)
            camera.picture(0.0)
    assert {"draft", "finish"} <= card.programs.keys()
    assert card.share_run("finish") > 0.6
