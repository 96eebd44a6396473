"""What URDF files for Isaac Gym, Gazebo, PyBullet and newer ROS hold: each thing acts, or gets a line."""

import math

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import vecrl
from tests.helpers import QUADRUPED, G, collision, inertial, joint, link, simulate, write_urdf
from vecrl.assets.loading import AssetRecord
from vecrl.assets.visuals import urdf_visuals
from vecrl.support.shell import as_command

A, B = link("a", inertial()), link("b", inertial())
BOX = collision('<box size=".1 .2 .3"/>')  # 6 litres


def load(folder, *elements, **options):
    return vecrl.load_asset(write_urdf(folder, *elements), **options)


def masses(asset):
    return [body.inertial.mass for body in asset.bodies]


def test_a_quaternion_turns_a_joint_a_shape_and_an_inertia(tmp_path):
    turn = Rotation.from_euler("xyz", (0.3, -0.5, 1.1))

    def turned(origin):
        child = link("b", inertial(1, (0.1, 0.2, 0.25), origin), collision(origin=origin))
        asset = load(tmp_path, A, child, joint("a", "b", "continuous", origin))
        return [asset.bodies[1].pose.rotation, asset.links[1].shapes[0].pose.rotation, asset.bodies[1].inertial.inertia]

    read = turned('<origin quat_xyzw="{} {} {} {}"/>'.format(*2 * turn.as_quat()))
    assert read[0] == pytest.approx(turn.as_matrix())
    assert np.array(read) == pytest.approx(np.array(turned('<origin rpy="0.3 -0.5 1.1"/>')))


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([link("a", inertial(origin='<origin rpy="0 0 0" quat_xyzw="0 0 0 1"/>'))], "both rpy and quat_xyzw"),
        ([link("a", inertial(origin='<origin quat_xyzw="0 0 0 0"/>'))], "quat_xyzw is zero"),
        ([link("a", inertial("1_0"))], '"1_0"> must be a finite number'),
        ([link("a", '<inertial><density value="5,5"/></inertial>', BOX)], '"5,5"> must be'),
        ([link("a", inertial(), BOX.replace("geometry", "geomtry"))], "(?s)no <geometry>.*Did you mean 'geometry'"),
        ([A, B, joint("a", "b").replace("joint ", "Joint ").replace("/joint", "/Joint")], "Did you mean 'joint'"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, elements, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        load(tmp_path, *elements)


@pytest.mark.parametrize(
    ("in_link", "in_joint", "written", "meant"),
    [
        (BOX.replace("collision", "colision"), "", "<colision>", "collision"),
        (collision(origin='<Origin xyz="1 0 0"/>'), "", "<Origin>", "origin"),
        ("", '<origin XYZ="1 0 0"/>', "XYZ=", "xyz"),
        ("", '<origin ryp="1 0 0"/>', "ryp=", "rpy"),
        ("", '<origin quat="1 0 0 0"/>', "quat=", "quat_xyzw"),
        ("", '<axsi xyz="0 0 1"/>', "<axsi>", "axis"),
        ("", '<dynamics dampening="1"/>', "dampening=", "damping"),
        ("", '<mimick joint="c"/>', "<mimick>", "mimic"),
        ('<visual><orgin/><geometry><sphere radius="1"/></geometry></visual>', "", "<orgin>", "origin"),
    ],
)
def test_a_misspelt_name_gets_the_nearest_valid_one(tmp_path, caplog, in_link, in_joint, written, meant):
    load(tmp_path, A, link("b", inertial(), in_link), joint("a", "b", "continuous", in_joint))
    (line,) = caplog.messages
    assert f"line {3 if in_link else 4}" in line
    assert written in line
    assert line.endswith(f"Did you mean '{meant}'?")


@pytest.mark.parametrize(
    ("beside", "in_link", "in_joint", "listed"),
    [
        ('<gazebo reference="b"><mu1>0.1</mu1></gazebo>', "", "", "<gazebo><mu1> (line 5)"),
        ('<gazebo><plugin name="p" filename="${prefix}/p.so"/></gazebo>', "", "", "<gazebo><plugin>"),
        ('<loop_joint name="l" type="continuous"/>', "", "", "<loop_joint>"),
        ("<transmission><mechanicalReduction>9</mechanicalReduction></transmission>", "", "", "<transmission>"),
        ("<drake:linear_bushing_rpy/>", "", "", "<drake:linear_bushing_rpy>"),
        ("", '<contact><lateral_friction value="2"/></contact>', "", "<contact><lateral_friction>"),
        ("", collision(origin='<sdf resolution="256"/>'), "", "<sdf> in <collision>"),
        ("", '<origin xyz="1 0 0"/>', "", "<origin> in <link>"),
        ("", inertial(5), "", "a second <inertial>"),
        ("", "", '<safety_controller k_velocity="1"/>', "<safety_controller>"),
        ("", "", '<limit effort="1" acceleration="3"/>', "acceleration= of <limit>"),
        ("", "", '<limit lower="-1" upper="1"/>', "upper= of a continuous joint"),
        ("", "", '<dynamics spring_stiffness="3"/>', "spring_stiffness="),
        ("", "", "<axis>0 0 1</axis>", "the text inside <axis>"),
    ],
)
def test_what_may_bear_on_motion_is_listed(tmp_path, caplog, beside, in_link, in_joint, listed):
    asset = load(tmp_path, A, link("b", inertial(), in_link), joint("a", "b", "continuous", in_joint), beside)
    (line,) = caplog.messages
    assert listed in line
    assert masses(asset) == [1, 1]


def test_what_is_only_drawn_or_sensed_needs_no_word(tmp_path, caplog):
    gazebo = '<gazebo reference="a"><material>Gazebo/Red</material><sensor name="${s}"/></gazebo>'
    load(tmp_path, A, '<material name="red"><color rgba="1 0 0 1"/></material>', gazebo)
    vecrl.load_asset(QUADRUPED)
    assert caplog.messages == []


def test_the_command_that_expands_xacro_can_be_pasted(tmp_path):
    (folder := tmp_path / "a b/$(x)").mkdir(parents=True)
    with pytest.raises(vecrl.VecrlError) as error:
        load(folder, link("a", inertial("${m}")))
    assert as_command("xacro", folder / "bot.urdf") in str(error.value)


@pytest.mark.parametrize(("fixed_base", "height"), [(None, 0), (False, -G * 0.5**2 / 2)])
def test_a_robot_that_is_fixed_to_a_link_named_world_stays_there(tmp_path, caplog, fixed_base, height):
    sim, robot = simulate(load(tmp_path, link("world"), A, joint("world", "a")), ground=None, fixed_base=fixed_base)
    sim.step(100)
    assert robot.root_pos[0, 2] == pytest.approx(height, rel=0.02)
    assert "fixed_base=False" in caplog.text


def test_a_density_gives_the_mass_and_inertia_of_the_shapes(tmp_path, caplog):
    (body,) = load(tmp_path, link("a", '<inertial><density value="567"/></inertial>', BOX)).bodies
    brick = trimesh.creation.box((0.1, 0.2, 0.3))
    brick.density = 567
    assert body.inertial.mass == pytest.approx(brick.mass)
    assert np.array(body.inertial.inertia) == pytest.approx(brick.moment_inertia)
    (line,) = caplog.messages
    assert "567" in line


@pytest.mark.parametrize(("density", "expected"), [(None, [1, 12, 6]), (500, [4, 6, 3])])
def test_links_with_shapes_and_no_mass_are_weighed(tmp_path, caplog, density, expected):
    links = [A, link("bumper", BOX), link("b", BOX), link("tool", BOX), link("c", inertial(0, (0, 0, 0)), BOX)]
    joints = [joint("a", "bumper"), joint("a", "b", "continuous"), joint("b", "tool"), joint("b", "c", "continuous")]
    assert masses(load(tmp_path, *links, *joints, density=density)) == pytest.approx(expected)
    (line,) = caplog.messages
    assert f"{density or 1000} kg/m^3" in line


def test_a_lone_shape_falls_with_its_weight_and_a_stated_zero_stays(tmp_path):
    assert simulate(load(tmp_path, link("a", BOX)))[1].mass.sum() == pytest.approx(6)
    rail = link("a", '<inertial><mass value="0"/></inertial>', BOX)
    assert masses(load(tmp_path, rail, B, joint("a", "b", "continuous"))) == [0, 1]


def test_a_spherical_joint_swings_about_any_axis(tmp_path):
    bob = link("b", inertial(1, (1e-6,) * 3, '<origin xyz="0 0 -1"/>'))
    sim, robot = simulate(load(tmp_path, A, bob, joint("a", "b", "spherical")), ground=None, fixed_base=True)
    robot.set_dof_state(pos=(0.03, 0.04, 0))
    sim.step(round(math.pi / math.sqrt(G) / 0.005))  # half a period
    assert robot.dof_pos[0].tolist() == pytest.approx([-0.03, -0.04, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"density": 0}, "density must be above 0"),
        ({"density": "1"}, "density must be a finite number"),
        ({"collision": "part"}, "Did you mean 'parts'"),
        ({"asset_root": "nowhere"}, "no folder nowhere"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        vecrl.load_asset(QUADRUPED, **options)


def test_the_file_its_meshes_and_its_visuals_are_found_under_an_asset_root(tmp_path):
    for folder in ("library", "robots"):
        (tmp_path / folder).mkdir()
    trimesh.creation.icosphere(1).export(tmp_path / "library/ball.stl")
    shape = collision('<mesh filename="ball.stl"/>')
    path = write_urdf(tmp_path / "robots", link("a", inertial(), shape, shape.replace("collision", "visual")))
    asset = vecrl.load_asset("../robots/bot.urdf", asset_root=tmp_path / "library")
    assert len(asset.links[0].shapes[0].vertices) == 42
    (visual,) = urdf_visuals(asset, path)
    assert len(visual.mesh.vertices) == 240  # the file's, and not the hull's


def test_a_record_keeps_two_readings_of_one_file_apart(tmp_path):
    path, first = write_urdf(tmp_path, link("a", BOX)), AssetRecord([], {})
    with first.active():
        light = vecrl.load_asset(path, density=100)
        vecrl.load_asset(path)
    resumed = AssetRecord([], first.assets)
    with resumed.active():
        vecrl.load_asset(path, density=100)
        assert resumed.file_of(light) == path
        path.unlink()
        assert [masses(vecrl.load_asset(path, density))[0] for density in (100, None)] == pytest.approx([0.6, 6])
