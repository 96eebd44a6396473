import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.controls.rig import Rig
from tests.controls.test_force_sensors import SCENES
from tests.helpers import QUADRUPED, G, same_bits


def stack(num_envs=3):
    """A fixed shelf carries a crate, and that a ball. A second ball lies on the ground."""
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("shelf", vecrl.box((1, 1, 0.2), 1), pos=(0, 0, 0.3), fixed_base=True)
    scene.add_actor("crate", vecrl.box((0.4, 0.4, 0.2), 2), pos=(0, 0, 0.5))
    scene.add_actor("ball_1", vecrl.sphere(0.1, 1), pos=(0, 0, 0.7))
    scene.add_actor("ball_2", vecrl.sphere(0.1, 4), pos=(2, 0, 0.1))
    scene.add_actor("ghost", vecrl.sphere(0.1, 1), fixed_base=True, collide=False)
    return vecrl.Sim(scene, num_envs, "cpu")


def mujocos_force(model, data, body, others):
    total, wrench = np.zeros(3), np.zeros(6)
    for index, contact in enumerate(data.contact):
        first, second = (model.body(model.geom_bodyid[geom]).name for geom in contact.geom)
        mujoco.mj_contactForce(model, data, index, wrench)
        sign = (second == body and first in others) - (first == body and second in others)
        total += sign * wrench[:3] @ contact.frame.reshape(3, 3)
    return total


@pytest.mark.parametrize("asked", ["before", "afterwards"])
def test_each_part_of_a_stack_bears_the_weight_above_it(asked):
    masses = {
        ("crate", "shelf"): 3,
        ("shelf", "crate"): -3,
        ("crate", "ball_.*"): -1,
        ("crate", ("ball_1", "shelf")): 2,
        ("crate", "ground"): 0,
        ("ball_2", "ground"): 4,
        ("ball_2", "crate"): 0,
    }
    sim = stack()
    sim.step(200 * (asked == "afterwards") or 1)
    forces = [sim.actor(name).contact_force_from(other) for name, other in masses]
    for _ in range(50 * (asked == "before")):
        sim.step(4)
    expected = np.outer(list(masses.values()), (0, 0, G))
    assert torch.cat(forces, 1).numpy() == pytest.approx(np.stack([expected] * 3), abs=0.02)


@pytest.mark.parametrize("scene", SCENES)
def test_they_agree_with_mujocos_contacts(tmp_path, scene):
    rig = Rig(tmp_path, 20, *SCENES[scene])
    free, fixed = rig.sim.actor("free"), rig.sim.actor("fixed")
    cases = [
        (free, free.contact_force_from("ground"), ["world"]),
        (free, free.contact_force_from(fixed), fixed.body_names),
        (fixed, fixed.contact_force_from(free, "free_cuff"), ["free_cuff", "free_weight"]),
        (fixed, fixed.contact_force_from(["free", "ground"]), ["world", *free.body_names]),
    ]
    rig.load()
    rig.sim.step()
    for actor, force, others in cases:
        expected = np.array([[mujocos_force(*twin, body, others) for body in actor.body_names] for twin in rig.twins])
        assert np.abs(expected).max() > 1
        assert force.numpy() == pytest.approx(expected, abs=3e-4 * actor.contact_force.abs().max().item())


def test_a_filter_changes_no_bit_and_one_of_everything_is_the_contact_force(tmp_path):
    plain, filtered, in_parts = sims = [Rig(tmp_path, 5).sim for _ in range(3)]
    forces = [sim.actor("free").contact_force_from(".*") for sim in sims[1:]]
    for _ in range(20):
        plain.step(4), filtered.step(4), in_parts.step(4, before_each=lambda: None)
    state = filtered.state_dict()
    assert all(same_bits(tensor, state[name]) for name, tensor in plain.state_dict().items())
    assert forces[0].any()
    assert all(same_bits(force, plain.actor("free").contact_force) for force in forces)


def test_a_sensor_tells_a_foot_on_a_box_from_those_on_the_ground():
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("robot", vecrl.load_asset(QUADRUPED), pos=(0, 0, 0.35))
    scene.add_actor("step", vecrl.box((0.3, 0.2, 0.02), 1), pos=(0.19, 0.14, 0), fixed_base=True)
    sim = vecrl.Sim(scene, 1, "cpu")
    robot, pose = sim.actor("robot"), {".*thigh_joint": 0.8, ".*calf_joint": -1.5}
    robot.set_drive(stiffness=60.0, damping=2.0), robot.set_dof_state(pos=pose), robot.set_dof_targets(pose)
    on_step, on_ground = (robot.contact_sensor(".*_foot", other) for other in ("step", "ground"))
    sim.step(200)
    assert (on_step[0, :, 2] > 0).tolist() == (on_ground[0, :, 2] == 0).tolist() == [True, False, False, False]
    torch.testing.assert_close(on_step + on_ground, robot.contact_sensor(".*_foot"))
    assert robot.contact_sensor(".*_foot", sim.actor("step")) is on_step


def test_a_reset_clears_it_and_a_saved_state_holds_it():
    sim, twin, late, unaware = (stack() for _ in range(4))
    twin.actor("ball_2").contact_force_from("ground")
    force, twins = (each.actor("crate").contact_force_from("shelf") for each in (sim, twin))
    sim.step(30)
    sim.reset([0]), sim.reset(torch.tensor([False, False, True]))
    assert force.any(2)[:, 0].tolist() == [False, True, False]
    twin.load_state_dict(sim.state_dict()), unaware.load_state_dict(sim.state_dict())
    assert same_bits(force, twins)
    lates = late.actor("crate").contact_force_from("shelf")
    late.load_state_dict(unaware.state_dict())
    assert lates[:, 0, 2].tolist() == pytest.approx([0, 3 * G, 0], rel=0.05)
    sim.reset()
    assert not force.any()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda crate: crate.contact_force_from("shelve"), "shelf"),
        (lambda crate: crate.contact_force_from([]), "other must be an actor"),
        (lambda crate: crate.contact_force_from(3), "other must be an actor"),
        (lambda crate: crate.contact_force_from("shelf", "leg"), "other_bodies: 'leg' matches no"),
        (lambda crate: crate.contact_force_from("ground", "box"), "the ground has no links"),
        (lambda crate: crate.contact_force_from("ghost"), "would always be zero"),
        (lambda crate: crate.contact_force_from("crate"), "would always be zero"),
        (lambda crate: crate.contact_sensor("box", other_bodies="box"), "Give that too"),
        (lambda crate: (crate.contact_force_from("shelf").zero_(), crate.set_root_state()), "written in place"),
    ],
)
def test_misuse_is_named(ask, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        ask(stack(1).actor("crate"))
