"""Mechanisms against closed forms, and what must not change their bits."""

import math

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import G, real_robot, same_bits, simulate, write_mjcf
from tests.physics import busy_mechanisms
from tests.physics.test_mechanisms import BODIES, FIXED, SPATIAL, errors_of, rollout, stepped
from vecrl.assets.description import Asset
from vecrl.config.convert import convert, plain
from vecrl.mujoco_bridge.oracle import mjcf_model
from vecrl.mujoco_bridge.state import get_state, set_state
from vecrl.physics.model import Model
from vecrl.support.rotations import quat_from_axis_angle

INERTIAL = '<inertial><mass value=".02"/><inertia ixx="1e-5" iyy="1e-5" izz="1e-5"/></inertial>'
FINGER = """<link name="{0}">{1}</link><joint name="{0}" type="prismatic"><parent link="palm"/><child link="{0}"/>
    <axis xyz="0 1 0"/><limit lower="-1" upper="1" effort="50"/>{2}</joint>"""
FLOOR = '<geom type="plane" size="1 1 1"/>'


def final_state(sim, steps=150):
    sim.step(steps)
    return sim.state_dict()


def test_neither_index_nor_neighbours_nor_threads_matter():
    expected, envs = final_state(busy_mechanisms.started()), np.random.default_rng(0).integers(24, size=200).tolist()
    assert expected["dof_vel"].abs().max() < 100
    for chosen, threads in ((envs, 3), ([7], 1)):
        actual = final_state(busy_mechanisms.started(chosen, threads))
        assert [name for name in actual if not same_bits(actual[name], expected[name][chosen])] == []


def test_one_island_changes_no_bit_of_another():
    calm, shaken = busy_mechanisms.started(), busy_mechanisms.started()
    shaken.actor("arm").set_controls(-2.0)
    shaken.actor("load").set_root_state(lin_vel=(3, 2, 1))
    for sim in (calm, shaken):
        sim.step(100)
    assert not same_bits(calm.actor("arm").dof_pos, shaken.actor("arm").dof_pos)
    assert all(same_bits(calm.actor(name).root_quat, shaken.actor(name).root_quat) for name in ("crate", "lid", "egg"))


def test_a_saved_state_goes_on_exactly_and_a_reset_clears_the_drives():
    first, second = busy_mechanisms.started(), busy_mechanisms.started([0] * 24)
    second.load_state_dict(final_state(first, 10))
    assert same_bits(final_state(first, 20)["dof_vel"], final_state(second, 20)["dof_vel"])
    first.reset([3])
    state = first.state_dict()
    assert state["activations"][:, 0].count_nonzero() == state["controls"][:, 0].count_nonzero() == 23


def test_nan_stays_in_its_own_environment():
    sound, spoiled = busy_mechanisms.started(), busy_mechanisms.started()
    spoiled.actor("crate").set_controls(math.nan, envs=[5])
    expected, actual = (final_state(sim, 30)["dof_vel"] for sim in (sound, spoiled))
    assert actual[5].isnan().any()
    assert same_bits(actual[6:], expected[6:])


def test_softness_follows_the_masses_as_in_mujoco(tmp_path):
    tendons = FIXED.format('range="0 .2"') + SPATIAL.format('range="0 1"')
    rest = f'<tendon>{tendons}</tendon><equality><weld body1="lower" body2="flap"/></equality>'
    path = write_mjcf(tmp_path, BODIES, f'<option integrator="Euler"/>{rest}')
    model = mjcf_model(path)
    model.body("lower").mass, model.body("lower").inertia = (
        model.body("lower").mass * 9,
        model.body("lower").inertia * 9,
    )
    mujoco.mj_setConst(model, mujoco.MjData(model))
    states = rollout(model)
    sim = stepped(path, model, states)
    set_state(sim, model, states["qpos"], states["qvel"])
    sim.actor("upper").set_parameters(mass=float(model.body("lower").mass[0]), bodies="lower")
    sim.step()
    assert np.abs(get_state(sim, model)[1] - states["next_qvel"]).max() < 1e-3


def test_boxes_and_ellipsoids_touch_where_they_do_in_mujoco(tmp_path):
    boxes = "".join(
        f'<body pos="0 .02 {z}" euler="3 {turn / 9} {turn}"><freejoint/><geom type="box" size="{size}"/></body>'
        for z, turn, size in ((0.06, 0, ".1 .1 .05"), (0.15, 40, ".1 .1 .02"), (0.25, 75, ".15 .03 .04"))
    )
    egg = '<body pos="1 0 .06" euler="20 30 0"><freejoint/><geom type="ellipsoid" size=".1 .06 .04" condim="4"/></body>'
    errors, states, _ = errors_of(write_mjcf(tmp_path, FLOOR + boxes + egg), seconds=0.8, speed=0.4)
    assert states["contacts"].max() > 12
    assert np.mean(errors < 1e-3) > 0.98


def test_an_ellipsoid_rests_on_a_box_at_its_least_radius(tmp_path):
    egg = '<body name="egg" pos="0 0 .16" euler="9 0 0"><freejoint/><geom type="ellipsoid" size=".2 .1 .05"/></body>'
    rest = '<default><geom condim="6" friction="1 .005 .001"/></default>'
    sim = vecrl.Sim(
        vecrl.Scene.from_mjcf(write_mjcf(tmp_path, f'<geom type="box" size="1 1 .1"/>{egg}', rest)), 1, "cpu"
    )
    sim.step(2000)
    assert sim.actor("egg").root_pos[0, 2] == pytest.approx(0.15, abs=1e-3)


def test_rolling_and_torsional_friction_brake_a_ball_at_the_known_rates():
    radius, rolling, torsional, spin = 0.1, 0.004, 0.01, 40.0
    ball = vecrl.sphere(radius, 2.0)
    sim, ball = simulate(ball, 2, pos=(0, 0, radius), rolling_friction=rolling, torsional_friction=torsional)
    sim.step(100)
    ball.set_root_state(lin_vel=[[spin * radius, 0, 0], [0, 0, 0]], ang_vel=[[0, spin, 0], [0, 0, spin]])
    sim.step(100)
    before = ball.root_ang_vel.clone()
    sim.step(100)
    braking = (before - ball.root_ang_vel) / (100 * sim.dt)
    assert braking[0, 1] == pytest.approx(rolling * G / (1.4 * radius**2), rel=0.1)
    assert braking[1, 2] == pytest.approx(torsional * G / (0.4 * radius**2), rel=0.1)


def test_a_longer_contact_time_sinks_deeper_by_its_square():
    depths = []
    for contact_time in (0.06, 0.14):  # each is averaged with the ground's 0.02
        sim, ball = simulate(vecrl.sphere(0.1, 1.0), pos=(0, 0, 0.1), contact_time=contact_time)
        sim.step(600)
        depths.append(0.1 - ball.root_pos[0, 2].item())
    assert depths[1] == pytest.approx(G * 0.05 * 0.08**2, rel=0.02)
    assert depths[0] < 0.4 * depths[1]


@pytest.mark.parametrize(
    "given", [{"rolling_friction": -1}, {"contact_time": 0}, {"contact_time": 1, "collide": False}]
)
def test_a_surface_that_cannot_act_is_refused(given):
    with pytest.raises(vecrl.VecrlError, match=next(iter(given))):
        vecrl.Scene().add_actor("ball", vecrl.sphere(0.1, 1.0), **given)


def gripper(folder, mimic):
    path = folder / "gripper.urdf"
    fingers = FINGER.format("left", INERTIAL, "") + FINGER.format("right", INERTIAL, mimic)
    path.write_text(f'<robot name="gripper"><link name="palm"/>{fingers}</robot>', encoding="utf-8")
    return vecrl.load_asset(path)


def test_a_mimic_joint_follows_under_load_and_passes_that_on(tmp_path):
    asset = gripper(tmp_path, '<mimic joint="left" multiplier="-2" offset=".01"/>')
    sim, hand = simulate(asset, ground=None, fixed_base=True)
    hand.set_drive(stiffness=2000.0, damping=20.0, dofs="left")
    hand.set_dof_targets(0.03, dofs="left")
    hand.set_dof_forces(10.0, dofs="right")
    sim.step(300)
    sim.step()
    left, right = hand.dof_pos[0].tolist()
    assert right == pytest.approx(0.01 - 2 * left, abs=1e-4)
    assert hand.dof_force[0, 0] == pytest.approx(20, rel=1e-3)


@pytest.mark.parametrize(("leader", "message"), [("lef", "no joint 'lef'.*left"), ("right", "mimicking itself")])
def test_a_mimic_needs_a_leader(tmp_path, leader, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        gripper(tmp_path, f'<mimic joint="{leader}"/>')


@pytest.mark.parametrize("gains", ['kp="1e7"', 'kp="1e4" kv="1e4"'])
@pytest.mark.parametrize("is_whole_file", [True, False])
def test_a_tendons_servo_is_stable_with_any_gains(tmp_path, gains, is_whole_file):
    arm = '<body name="robot"><joint name="a" axis="0 0 1"/><geom size=".05"/></body>'
    rest = '<tendon><fixed name="t"><joint joint="a" coef="2"/></fixed></tendon>'
    path = write_mjcf(tmp_path, arm, f'{rest}<actuator><position tendon="t" {gains}/></actuator>')
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(path), 1, "cpu") if is_whole_file else simulate(path, ground=None)[0]
    sim.actor("robot").set_controls(1.0)
    sim.step(5000)
    assert sim.actor("robot").dof_pos.item() == pytest.approx(0.5, abs=1e-3)


def test_what_is_tied_to_the_world_goes_with_the_actors_placement(tmp_path):
    bodies = """<body name="hook" pos="0 0 2"><site name="hook"/></body>
        <body name="bob" pos="1 0 2"><freejoint/><geom size=".05"/><site name="eye" pos="-1 0 0"/></body>"""
    path = write_mjcf(tmp_path, bodies, '<equality><connect site1="eye" site2="hook"/></equality>')
    sim, bob = simulate(path, ground=None, pos=(5, 0, 0), quat=quat_from_axis_angle((0, 0, 1), math.pi / 2))
    sim.step(round(0.592 / sim.dt))  # a quarter of the period of a pendulum that is let go level
    assert bob.root_pos[0].tolist() == pytest.approx([5, -1, -1], abs=0.03)


def test_a_stored_asset_is_whole(tmp_path):
    asset = vecrl.Scene.from_mjcf(busy_mechanisms.ROOT / "tests/data/mechanisms.xml").blueprint.actors["arm"].asset
    assert repr(vars(convert(Asset, plain(asset), "asset"))) == repr(vars(asset))


def test_only_a_scene_that_needs_it_gets_the_other_solver():
    def model(path):
        return Model(vecrl.Scene.from_mjcf(real_robot(path)).blueprint)

    assert not model("go1/full.xml").has_mechanisms
    assert model("leap/scene_mjx_cube.xml").has_mechanisms


@pytest.mark.slow
def test_cassies_loops_stay_closed_under_random_torques():
    asset = vecrl.load_asset(real_robot("cassie/cassie.xml"))
    sim, cassie = simulate(asset, 16)
    random, worst = torch.Generator().manual_seed(0), 0.0
    most = torch.tensor([actuator.control_range[1] for actuator in asset.actuators])

    def point(anchor):
        link = cassie.body_names.index(anchor.link)
        return cassie.body_pos[:, link] + vecrl.locomotion.rotate(
            cassie.body_quat[:, link], torch.tensor(anchor.pose.pos)
        )

    for _ in range(round(60 / (4 * sim.dt))):
        cassie.set_controls(most * (2 * torch.rand(16, 10, generator=random) - 1))
        sim.step(4)
        worst = max(worst, *((point(weld.first) - point(weld.second)).norm(dim=1).max() for weld in asset.welds))
    assert worst < 2e-3
