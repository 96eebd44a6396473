"""What MJCF files turn into, and what is said about them. Their motion is tested under tests/physics/."""

import json
import sys

import pytest
import torch
import trimesh

import vecrl
from tests.helpers import G, simulate, write_mjcf
from tests.physics.gymnasium_files import gymnasium_model
from vecrl.assets.description import Asset
from vecrl.assets.loading import load_world
from vecrl.assets.world import World
from vecrl.config.convert import convert, plain

FLOOR = '<geom name="floor" type="plane" size="1 1 1"/>'
ARM = """<body name="upper" pos="0 0 1"><joint name="a"/><geom name="g" size=".1" pos=".3 0 0"/><site name="s"/>
    <body name="lower" pos=".3 0 0"><joint name="b"/><geom name="h" size=".1" pos=".3 0 0"/>
    <site name="tip" pos=".3 0 0"/></body></body>"""
TENDON = '<tendon><fixed name="t" {}><joint joint="a" coef="1"/></fixed></tendon>'
WRAPPED = '<tendon><spatial name="w" {}><site site="s"/><geom geom="g"/><site site="tip"/></spatial></tendon>'
ACTUATOR = "<actuator><{}/></actuator>"


def start(path, num_envs=1):
    return vecrl.Sim(vecrl.Scene.from_mjcf(path), num_envs, "cpu")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (TENDON.format('armature="1"'), "tendon's armature.*'t'"),
        (TENDON.format('stiffness="1 2"'), "tendon's stiffnesspoly"),
        (WRAPPED.format('stiffness="1"'), "wraps around a geom.*'w'"),
        (WRAPPED.format("") + '<actuator><motor tendon="w"/></actuator>', "wraps around a geom.*'w'"),
        (TENDON.format('actuatorfrcrange="-1 1"') + ACTUATOR.format('motor tendon="t"/><motor tendon="t"'), "share"),
        (ACTUATOR.format('adhesion name="m" body="lower" ctrlrange="0 1"'), "body transmission.*'m'"),
        (ACTUATOR.format('muscle name="m" joint="a" lengthrange="0 1"'), 'dyntype="muscle".*gaintype="muscle"'),
        (ACTUATOR.format('motor name="m" site="s" refsite="tip"'), "refsite.*'m'"),
        (ACTUATOR.format('motor name="m" joint="a" gear="0"'), "'m': its gear is 0"),
        (
            '<default><joint actuatorfrcrange="-1 1"/></default>' + ACTUATOR.format('motor name="m" site="s"'),
            "'m': .*actuatorfrcrange of 'a'",
        ),
        ('<option viscosity=".1"/><default><geom fluidshape="ellipsoid"/></default>', "fluidshape.*'g'"),
        ('<contact><pair geom1="g" geom2="floor" condim="6" friction="1 1 .1 .1 .2"/></contact>', "last two numbers"),
        ('<option><flag override="enable"/></option>', "flag override"),
        ('<option><flag actuation="disable"/></option>', "flag actuation"),
        ('<option solmix="series"/>', "solmix"),
        ('<default><geom adhesion="1"/></default>', "adhesion.*'g'"),
        ('<default><joint damping="1 2"/></default>', "polynomial damping.*'a'"),
        ('<contact><pair geom1="g" geom2="floor" friction="1 .5"/></contact>', "first two numbers differ"),
        ('<contact><pair geom1="g" geom2="floor"/><pair geom1="floor" geom2="g"/></contact>', "second pair"),
        ('<default><joint typo="1"/></default>', "MuJoCo cannot compile.*typo"),
    ],
)
def test_what_is_not_simulated_is_refused_by_name(tmp_path, rest, message):
    with pytest.raises(vecrl.VecrlError, match=rf"scene\.xml.*{message}"):
        vecrl.Scene.from_mjcf(write_mjcf(tmp_path, FLOOR + ARM, rest))


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ('<option integrator="RK4" solver="PGS"/>', "Euler integrator for RK4; Newton's method for PGS"),
        ('<option integrator="implicit" noslip_iterations="3"/>', "for implicit; soft friction for noslip"),
        ('<option iterations="1"/>', "iterations=1"),
    ],
)
def test_stand_ins_are_reported_in_one_line(tmp_path, caplog, rest, message):
    vecrl.Scene.from_mjcf(write_mjcf(tmp_path, FLOOR + ARM, rest))
    (line,) = caplog.messages
    assert message in line


def test_what_changes_no_motion_needs_no_word(tmp_path, caplog):
    rest = (
        TENDON.format("") + '<equality><joint joint1="a" active="false"/></equality><sensor><gyro site="s"/></sensor>'
    )
    vecrl.Scene.from_mjcf(write_mjcf(tmp_path, FLOOR + ARM, rest))
    assert caplog.messages == []


def test_a_missing_mesh_is_a_warning_only_if_it_is_just_seen(tmp_path, caplog):
    rest = '<asset><mesh file="gone.stl"/><texture type="2d" file="gone.png"/>'
    rest += '<texture name="sky" fileup="up.png"/><mesh name="scenery" file="pointer.stl"/></asset>'
    (tmp_path / "pointer.stl").write_text("version https://git-lfs")
    body = """<body><inertial pos="0 0 0" mass="2" diaginertia="1 1 1"/><freejoint/>
        <geom type="mesh" mesh="gone" {}/></body><geom type="mesh" mesh="scenery" contype="0" conaffinity="0"/>"""
    asset = vecrl.load_asset(write_mjcf(tmp_path, body.format('contype="0" conaffinity="0"'), rest))
    assert asset.bodies[0].inertial.mass == 2
    assert "leaving out its visual files" in caplog.text
    with pytest.raises(vecrl.VecrlError, match=r"gone\.stl.*must exist"):
        vecrl.load_asset(write_mjcf(tmp_path, body.format(""), rest))


def test_each_tree_is_an_actor_and_the_worlds_shapes_are_one_more(tmp_path):
    others = '<geom type="box" size="1 1 .2"/><body pos="0 0 .4"><freejoint/><geom size=".1"/></body>'
    paddle = '<body name="paddle" mocap="true" pos="3 0 0"><geom type="box" size=".2 .2 .1"/></body>'
    path = write_mjcf(tmp_path, others + paddle)
    sim = start(path, 2)
    assert sim.actor_names == ["world", "body1", "paddle"]
    sim.actor("paddle").set_root_state(pos=(0, 0, 0.19), envs=[1])
    sim.step(500)
    assert sim.actor("body1").root_pos[:, 2].tolist() == pytest.approx([0.3, 0.39], abs=1e-3)


def test_load_asset_takes_the_one_robot_and_says_what_it_leaves(tmp_path, caplog):
    sim, ant = simulate(gymnasium_model("ant"))
    assert "without the file's <option> and floor" in caplog.text
    assert ant.root_pos[0].tolist() == [0, 0, 0.75]
    sim.step(600)
    sim.step(4)
    assert ant.contact_force[0, :, 2].sum() == pytest.approx(ant.mass.sum().item() * G, rel=0.01)
    with pytest.raises(vecrl.VecrlError, match=r"upper, body3.*from_mjcf"):
        vecrl.load_asset(write_mjcf(tmp_path, ARM + '<body><freejoint/><geom size="1"/></body>'))


def test_two_copies_of_a_file_collide_although_its_masks_keep_one_from_itself():
    scene, ant = vecrl.Scene(), vecrl.load_asset(gymnasium_model("ant"))
    scene.add_actor("lower", ant, pos=(0, 0, 0), fixed_base=True)
    scene.add_actor("upper", ant, pos=(0, 0, 0.6))
    sim = vecrl.Sim(scene, 1, "cpu")
    sim.step(60)
    assert sim.actor("upper").root_pos[0, 2] > 0.45


def test_the_root_of_a_planar_robot_is_its_first_body():
    sim, hopper = simulate(gymnasium_model("hopper"), pos=(2, 0, 1.5))
    hopper.set_dof_state(pos={"rootx": 1.0, "rooty": 0.5}, vel={"rootz": -3.0})
    assert hopper.root_pos[0].tolist() == pytest.approx([3, 0, 1.5])
    assert hopper.root_lin_vel[0].tolist() == [0, 0, -3]
    assert hopper.gravity_local[0, 0] == pytest.approx(torch.tensor(0.5).sin())
    with pytest.raises(vecrl.VecrlError, match="set_dof_state"):
        hopper.set_root_state(pos=(0, 0, 1))
    with pytest.raises(vecrl.VecrlError, match="cannot be free"):
        simulate(gymnasium_model("hopper"), fixed_base=False)
    sim.reset()
    assert hopper.dof_pos[0, :3].tolist() == [0, 1.25, 0]


def test_controls_follow_the_files_order_gear_and_range(tmp_path):
    rest = """<actuator><motor name="second" joint="b" gear="3" ctrlrange="-1 2"/>
        <position name="first" joint="a" kp="10" ctrlrange="-.5 .5"/></actuator>"""
    sim = start(write_mjcf(tmp_path, ARM, rest), 3)
    arm = sim.actor("upper")
    assert arm.actuator_names == ["second", "first"]
    arm.set_controls([[5, 0.2], [-5, -4]], envs=[2, 0])
    arm.set_controls({"second": 0.5}, envs=torch.tensor([False, True, False]))
    arm.set_dof_targets(9.0, dofs="a", envs=[1])
    sim.step()
    assert arm.dof_force.tolist() == [[-5, -3], [5, 1.5], [2, 6]]
    with pytest.raises(vecrl.VecrlError, match=r"shape \(3, 3\)"):
        arm.set_controls(torch.zeros(3, 3))
    with pytest.raises(vecrl.VecrlError, match="no MJCF actuators"):
        simulate(vecrl.sphere(1, 1))[1].set_controls(0)


def test_a_ball_joint_reads_as_a_rotation_vector(tmp_path):
    sim = start(write_mjcf(tmp_path, '<body name="top"><joint name="j" type="ball"/><geom size=".1"/></body>'))
    top = sim.actor("top")
    assert top.dof_names == ["j_x", "j_y", "j_z"]
    top.set_dof_state(vel=(1.2, 0, 1.6))
    sim.step(1000)  # 4 rad one way is 2.28 the other
    assert top.dof_pos[0].tolist() == pytest.approx([(4 - 2 * torch.pi) * part for part in (0.6, 0, 0.8)], abs=1e-3)


def measured_friction(scene):
    sim = vecrl.Sim(scene, 1, "cpu")
    box = sim.actor("box")
    sim.step(100)
    box.set_root_state(lin_vel=(2, 0, 0))
    sim.step(1500)
    return 2**2 / (2 * G * box.root_pos[0, 0].item())


BOX = '<body name="box" pos="0 0 .05"><freejoint/><geom name="sole" type="box" size=".3 .3 .05"/></body>'


def test_what_a_user_adds_to_a_files_scene_has_the_friction_given(tmp_path):
    scene = vecrl.Scene.from_mjcf(write_mjcf(tmp_path, BOX))
    scene.add_ground(friction=0.1)
    assert measured_friction(scene) == pytest.approx(0.1, rel=0.03)


def test_an_assets_pair_with_its_floor_holds_on_another_ground(tmp_path):
    path = write_mjcf(tmp_path, FLOOR + BOX, '<contact><pair geom1="sole" geom2="floor" friction=".3 .3"/></contact>')
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("box", vecrl.load_asset(path))
    assert measured_friction(scene) == pytest.approx(0.3, rel=0.03)


def test_a_file_that_only_mujoco_would_take_loads_under_any_name(tmp_path):
    (tmp_path / "parts").mkdir()
    trimesh.creation.icosphere(2, 0.1).export(tmp_path / "parts/ball.stl")
    (tmp_path / "parts/all.xml").write_text('<mujoco><asset><mesh file="ball.stl" maxhullvert="9"/></asset></mujoco>')
    bodies = '<body><joint/><joint name="joint0" axis="1 0 0"/><geom type="mesh" mesh="ball"/></body>'
    text = write_mjcf(tmp_path, bodies, '<compiler meshdir="parts"/><include file="parts/all.xml"/>').read_bytes()
    for name in ("robot.xml", "robot.mjcf"):
        (tmp_path / name).write_bytes(b"<!-- ---- caf\xe9 ---- -->" + text)
        asset = vecrl.load_asset(tmp_path / name)
        assert [dof.name for dof in asset.dofs] == ["joint0_", "joint0"]
        assert len(asset.links[0].shapes[0].vertices) == 9


@pytest.mark.parametrize("name", ["humanoid", "half_cheetah"])
def test_a_checkpoint_can_hold_all_of_a_file(name):
    for loaded in (load_world(gymnasium_model(name)), vecrl.load_asset(gymnasium_model(name))):
        assert convert(Asset | World, json.loads(json.dumps(plain(loaded), allow_nan=False)), "") == loaded


def test_without_mujoco_the_error_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    monkeypatch.delitem(sys.modules, "vecrl.assets.mjcf.reader", raising=False)
    with pytest.raises(vecrl.VecrlError, match="pip install"):
        vecrl.load_asset(write_mjcf(tmp_path, ARM))


@pytest.mark.parametrize(
    ("rest", "named"),
    [
        ('<option timestep=".01"/>', False),
        ('<option integrator="Euler"/>', True),
        ('<include file="options.xml"/>', True),
    ],
)
def test_a_stated_integrator_is_told_from_the_default(tmp_path, rest, named):
    (tmp_path / "options.xml").write_text('<mujoco><option integrator="Euler"/></mujoco>', encoding="utf-8")
    assert load_world(write_mjcf(tmp_path, ARM, rest)).names_integrator is named


def test_a_welded_body_keeps_its_own_centre_of_mass(tmp_path):
    welded = '<body pos="1 0 0" euler="0 0 90"><geom size=".1" pos="0 .2 0"/></body><body/>'
    asset = vecrl.load_asset(write_mjcf(tmp_path, f'<body><freejoint/><geom size=".1"/>{welded}</body>'))
    assert [link.own_com for link in asset.links] == [(0, 0, 0), (0, 0.2, 0), None]
