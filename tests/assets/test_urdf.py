import math

import mujoco
import numpy as np
import pytest

import vecrl
from tests.helpers import QUADRUPED, collision, inertial, joint, link, real_robot, simulate, write_urdf

HINGE = '<axis xyz="0 1 0"/><limit lower="-1" upper="1" effort="10" velocity="5"/>'


def load(folder, *elements):
    return vecrl.load_asset(write_urdf(folder, *elements))


def test_a_rotated_fixed_child_merges_into_its_parent(tmp_path):
    origin = f'<origin xyz="1 0 0" rpy="0 0 {math.pi / 2}"/>'
    child = link("child", inertial(1, (0.1, 0.2, 0.25)))
    asset = load(tmp_path, link("parent", inertial()), child, joint("parent", "child", inside=origin))
    (body,) = asset.bodies
    assert body.inertial.mass == 2
    assert body.inertial.com == pytest.approx((0.5, 0, 0))
    assert np.array(body.inertial.inertia) == pytest.approx(np.diag([0.3, 0.7, 0.85]))
    assert [link.name for link in asset.links] == ["parent", "child"]


def test_a_rotated_inertial_frame_turns_the_tensor(tmp_path):
    asset = load(tmp_path, link("base", inertial(1, (0.1, 0.2, 0.25), f'<origin rpy="{math.pi / 2} 0 0"/>')))
    assert np.array(asset.bodies[0].inertial.inertia) == pytest.approx(np.diag([0.1, 0.25, 0.2]))


def test_links_with_no_inertial_add_no_mass(tmp_path):
    extras = [element for name in "abc" for element in (link(name, collision()), joint("base", name))]
    assert load(tmp_path, link("base", inertial(2)), *extras).bodies[0].inertial.mass == 2


@pytest.mark.parametrize(
    "shape",
    [
        '<sphere radius="0.1"/>',
        '<box size="0.1 0.2 0.3"/>',
        '<cylinder radius="0.1" length="0.5"/>',
        '<capsule radius="0.1" length="0.5"/>',
    ],
)
def test_a_missing_tensor_comes_from_the_shapes(tmp_path, caplog, shape):
    path = write_urdf(tmp_path, link("base", '<inertial><mass value="3"/></inertial>', collision(shape)))
    inertia = np.diag(vecrl.load_asset(path).bodies[0].inertial.inertia)
    assert len(caplog.messages) == 1
    assert "'base'" in caplog.text
    spec = mujoco.MjSpec.from_file(str(write_urdf(tmp_path, link("base", collision(shape)))))
    spec.body("base").add_freejoint()
    body = spec.compile().body("base")
    assert sorted(inertia) == pytest.approx(sorted(body.inertia * 3 / body.mass))


def test_an_impossible_inertia_becomes_the_nearest_possible_one(tmp_path, caplog):
    asset = load(tmp_path, link("base", inertial(1, (1, 1, 5))))
    assert np.array(asset.bodies[0].inertial.inertia) == pytest.approx(np.diag([2, 2, 4]))
    assert "'base'" in caplog.text


def test_a_massless_root_and_a_massless_link_between_joints_simulate(tmp_path):
    elements = [link("root"), link("gimbal"), link("arm", inertial(), collision())]
    elements += [joint("root", "gimbal", "revolute", HINGE), joint("gimbal", "arm", "continuous")]
    sim, robot = simulate(write_urdf(tmp_path, *elements), pos=(0, 0, 0.3))
    sim.step(200)
    assert robot.body_pos[0, 2, 2] == pytest.approx(0.1, abs=1e-3)


def test_joints_are_in_depth_first_file_order(tmp_path):
    links = [link(name, inertial()) for name in ("tip", "right", "left", "base")]
    pairs = [("left", "tip"), ("base", "left"), ("base", "right")]
    asset = load(tmp_path, *links, *(joint(*pair, "revolute", HINGE) for pair in pairs))
    assert [joint.name for joint in asset.joints] == ["left_joint", "tip_joint", "right_joint"]


def test_a_revolute_joint_with_no_range_is_unlimited(tmp_path, caplog):
    limit = '<limit effort="80" velocity="20"/>'
    asset = load(tmp_path, link("a", inertial()), link("b", inertial()), joint("a", "b", "revolute", limit))
    assert (asset.joints[0].lower, asset.joints[0].upper, asset.joints[0].effort_limit) == (None, None, 80)
    assert "b_joint" in caplog.text


def test_a_floating_joint_from_the_world_is_the_free_base(tmp_path):
    asset = load(tmp_path, link("world"), link("base", inertial()), joint("world", "base", "floating"))
    assert [link.name for link in asset.links] == ["base"]


def test_a_missing_visual_mesh_is_a_warning(tmp_path, caplog):
    visual = '<visual><geometry><mesh filename="package://bot/gone.dae"/></geometry></visual>'
    assert load(tmp_path, link("base", inertial(2), visual)).bodies[0].inertial.mass == 2
    assert "package://bot/gone.dae" in caplog.text


A, B = link("a", inertial()), link("b", inertial())


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([link("a", inertial(-1))], "line 2, link 'a'.*negative"),
        ([A, link("b"), joint("a", "b", "revolute", HINGE)], "line 3, link 'b'.*moves no mass"),
        ([A, B, joint("a", "b", "planar")], "line 4, joint 'b_joint'.*planar"),
        ([A, B, joint("a", "b", "revolut")], "Did you mean 'revolute'"),
        ([A, B, joint("a", "b", "revolute", HINGE + '<mimic joint="c"/>')], "mimic"),
        ([A, B, joint("a", "b", "continuous", '<axis xyz="0 0 0"/>')], "axis"),
        ([A, B, joint("a", "b", "revolute", '<limit lower="1" upper="-1"/>')], "above upper"),
        ([A, B, joint("a", "b", "floating")], "floating"),
        ([A, B, joint("a", "bb")], "no link 'bb'. Did you mean 'b'"),
        ([A, B], "these have none: a, b"),
        ([A, A], "line 3.*another link"),
        ([A, B, link("c"), joint("a", "b"), joint("c", "b").replace("b_joint", "other")], "closes a loop"),
        ([A, B, link("c"), joint("b", "c"), joint("c", "b")], "in a loop"),
        ([link("a", inertial("1,5"))], "finite number"),
        ([link("a", inertial("nan"))], "finite number"),
        ([link("a", inertial("${mass}"))], "xacro"),
        ([link("a", inertial(), collision('<box size="1 1"/>'))], "3 finite numbers"),
        ([link("a", inertial(), collision('<sphere radius="0"/>'))], "above zero"),
        ([link("a", inertial(), collision("<cone/>"))], "not a shape"),
        (['<link name="a">'], "line 3.*tag mismatch: link line 2"),
    ],
)
def test_a_wrong_file_is_refused_with_its_place(tmp_path, elements, message):
    with pytest.raises(vecrl.VecrlError, match=rf"bot\.urdf.*{message}"):
        load(tmp_path, *elements)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b'\n<?xml version="1.0"?>\n<robot><link name="a"/>', "line 3: Premature end"),
        ('<robot>\n<link name="é"/></robot>'.encode("latin-1"), "line 2.*UTF-8"),
        (b'<?xml version="1.0" encoding="utf-16"?><robot/>', "declare no other encoding"),
        (b'<robot xmlns:xacro="http://ros.org/wiki/xacro"><xacro:leg/></robot>', "unexpanded xacro"),
        (b"<sdf/>", "<robot>"),
        (b"\xff\x00\x80", "UTF-8"),
        (b'<!DOCTYPE robot [<!ENTITY a "b">]><robot/>', "entity"),
    ],
)
def test_what_is_not_a_urdf_is_refused(tmp_path, content, message):
    (tmp_path / "bot.urdf").write_bytes(content)
    with pytest.raises(vecrl.VecrlError, match=message):
        vecrl.load_asset(tmp_path / "bot.urdf")


def test_a_misspelt_file_suggests_its_neighbour():
    with pytest.raises(vecrl.VecrlError, match=r"Did you mean 'quadruped\.urdf'"):
        vecrl.load_asset(QUADRUPED.with_name("quadrupd.urdf"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "robot é.urdf").write_text("\n" + QUADRUPED.read_text(), encoding=encoding, newline="\r\n")
    assert vecrl.load_asset(tmp_path / "robot é.urdf") == vecrl.load_asset(QUADRUPED)


@pytest.mark.parametrize("blank", ["", "\r\n\r\n"])
@pytest.mark.parametrize(("encoding", "name"), [("ISO-8859-1", "é"), ("Shift_JIS", "脚"), ("UTF-16", "é")])
def test_a_declared_encoding_is_read(tmp_path, blank, encoding, name):
    text = f'{blank}<?xml version="1.0" encoding="{encoding}"?><robot>{link(name, inertial())}</robot>'
    (tmp_path / "bot.urdf").write_bytes(text.encode(encoding))
    assert vecrl.load_asset(tmp_path / "bot.urdf").links[0].name == name


def test_namespaces_change_nothing_whether_declared_or_not(tmp_path):
    text = QUADRUPED.read_text().replace("<robot ", '<robot xmlns="http://www.ros.org" ')
    (tmp_path / "bot.urdf").write_text(text.replace("</robot>", "<gazebo><sensor:camera/></gazebo></robot>"))
    assert vecrl.load_asset(tmp_path / "bot.urdf") == vecrl.load_asset(QUADRUPED)


@pytest.mark.parametrize(("name", "mass"), [("go2", 15.019), ("a1", 12.454), ("anymal_c", 52.135)])
def test_real_robots_load_with_their_mass(name, mass):
    _, robot = simulate(real_robot(name))
    assert len(robot.dof_names) == 12
    assert robot.mass.sum() == pytest.approx(mass, abs=1e-3)


@pytest.mark.parametrize(("name", "pattern"), [("a1", "base"), ("anymal_c", ".*THIGH")])
def test_a_sensor_feels_shapes_on_fixed_children(name, pattern):
    sim, robot = simulate(real_robot(name), pos=(0, 0, -1))
    sim.step()
    assert (robot.contact_force[0, robot.find_bodies(pattern)] == 0).all()
    assert (robot.contact_sensor(pattern)[0, :, 2] >= 0).all()
    assert robot.contact_sensor(pattern)[0, :, 2].sum() > 0


def test_a_fixed_link_keeps_its_own_centre_of_mass(tmp_path):
    child = link("child", inertial(1, (0.1, 0.1, 0.1), '<origin xyz="0 .2 0"/>'))
    asset = load(tmp_path, link("base"), child, joint("base", "child", inside='<origin xyz="1 0 0" rpy="0 0 1"/>'))
    assert [link.own_com for link in asset.links] == [None, (0, 0.2, 0)]
