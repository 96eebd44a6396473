"""Concave meshes, and round ones."""

import functools
import re
import subprocess

import mujoco
import numpy as np
import pytest
import trimesh

import vecrl
from tests.assets.test_mesh_checks import mjcf_with
from tests.assets.test_meshes import robot_with, vertices_of
from tests.helpers import inertial, simulate

# 10 cm square and 4 cm thick, with a hole 4 cm square.
BLOCK = trimesh.creation.annulus(0.02 * 2**0.5, 0.05 * 2**0.5, 0.04, sections=4)
BLOCK.apply_transform(trimesh.transformations.rotation_matrix(np.pi / 4, (0, 0, 1)))
LYING = trimesh.transformations.rotation_matrix(np.pi / 2, (1, 0, 0))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/vecrl/parts"


def height_of_a_peg_dropped_on(asset):
    scene = vecrl.Scene()
    scene.add_actor("block", asset, fixed_base=True)
    scene.add_actor("peg", vecrl.box((0.036, 0.036, 0.06), 0.1), pos=(0, 0, 0.06))
    sim = vecrl.Sim(scene, 1, "cpu")
    sim.step(60)
    return sim.actor("peg").root_pos[0, 2].item()


@pytest.mark.parametrize("robot", [robot_with, mjcf_with])
def test_a_hull_says_how_much_it_fills(tmp_path, caplog, robot):
    BLOCK.export(tmp_path / "block.stl")
    vecrl.load_asset(robot(tmp_path, "block.stl"))
    assert re.search(r'16% of the hull, as deep as 13\.3 mm.*collision="parts"', caplog.text)


def test_a_convex_mesh_is_one_shape_and_needs_no_word(tmp_path, caplog, cache):
    trimesh.creation.icosphere(1).export(tmp_path / "ball.stl")
    path = robot_with(tmp_path, "ball.stl")
    assert vecrl.load_asset(path, collision="parts") == vecrl.load_asset(path)
    assert not caplog.messages
    assert not cache.exists()


@pytest.mark.parametrize("robot", [robot_with, functools.partial(mjcf_with, inertia="convex")], ids=["urdf", "mjcf"])
def test_convex_pieces_of_one_file_are_kept_as_they_are(tmp_path, cache, robot):
    bars = [trimesh.creation.box(bounds=[[x, -0.05, -0.02], [x + 0.03, 0.05, 0.02]]) for x in (-0.05, 0.02)]
    bars += [trimesh.creation.box(bounds=[[-0.05, y, -0.02], [0.05, y + 0.03, 0.02]]) for y in (-0.05, 0.02)]
    trimesh.util.concatenate(bars).export(tmp_path / "bars.stl")
    path = robot(tmp_path, "bars.stl")
    assert height_of_a_peg_dropped_on(vecrl.load_asset(path)) == pytest.approx(0.05, abs=1e-3)
    assert height_of_a_peg_dropped_on(vecrl.load_asset(path, collision="parts")) < -0.3
    assert not cache.exists()


@pytest.mark.slow
def test_a_peg_falls_through_a_block_in_parts_which_are_found_once(tmp_path, monkeypatch, cache):
    BLOCK.export(tmp_path / "block.stl")
    path = robot_with(tmp_path, "block.stl", body='<inertial><density value="1000"/></inertial>')
    asset = vecrl.load_asset(path, collision="parts")
    assert height_of_a_peg_dropped_on(asset) < -0.3
    assert asset.bodies[0].inertial.mass == pytest.approx(1000 * BLOCK.volume, rel=0.02)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], -11, b"", b""))
    assert vecrl.load_asset(path, collision="parts") == asset
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(vecrl.VecrlError, match=r"link 'base'.*CoACD cannot.*-11"):
        vecrl.load_asset(path, collision="parts")


def bevelled(sides, width=0.06):
    half = [(0.1, width / 3), (0.097, 0.45 * width), (0.09, width / 2), (0, width / 2)]
    return trimesh.creation.revolve([*((radius, -z) for radius, z in half[::-1]), *half], sections=sides)


WHEELS = {
    "128 sides": trimesh.creation.cylinder(0.1, 0.06, sections=128),
    "bevelled": bevelled(96),
    "512 sides": trimesh.creation.cylinder(0.1, 0.06, sections=512),
}


@pytest.mark.parametrize("name", WHEELS)
def test_a_wheel_rolls_straight_and_as_far_as_in_mujoco(tmp_path, name):
    WHEELS[name].copy().apply_transform(LYING).export(tmp_path / "wheel.stl")
    path = robot_with(tmp_path, "wheel.stl", body=inertial(1, (0.0028, 0.005, 0.0028)))
    sim, wheel = simulate(path, pos=(0, 0, 0.1))
    wheel.set_root_state(lin_vel=(4, 0, 0), ang_vel=(0, 40, 0))
    sim.step(600)
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option timestep=".005" cone="elliptic" impratio="10"/>
        <asset><mesh name="w" file="{tmp_path / "wheel.stl"}"/></asset><worldbody><geom type="plane" size="1 1 1"/>
        <body pos="0 0 .1"><freejoint/><inertial pos="0 0 0" mass="1" diaginertia=".0028 .005 .0028"/>
        <geom type="mesh" mesh="w"/></body></worldbody></mujoco>"""
    )
    data = mujoco.MjData(model)
    data.qvel[[0, 4]] = 4, 40
    mujoco.mj_step(model, data, 600)
    print(f"{wheel.root_lin_vel[0, 0]:.3f} m/s at y = {wheel.root_pos[0, 1]:.4f} m; MuJoCo {data.qvel[0]:.3f}")
    assert abs(wheel.root_pos[0, 1]) < 0.02
    assert 0.93 * data.qvel[0] < wheel.root_lin_vel[0, 0] < 4.01


@pytest.mark.parametrize("length", [0.01, 0.1, 0.1 * 3**0.5, 0.2, 1.0])
def test_a_wheel_of_any_width_and_at_any_angle_keeps_an_even_tread(tmp_path, length):
    frame = trimesh.transformations.euler_matrix(0.3, 0.7, 1.1)
    bevelled(256, length).apply_transform(frame).export(tmp_path / "wheel.stl")
    vertices = vertices_of(vecrl.load_asset(robot_with(tmp_path, "wheel.stl"))) @ frame[:3, :3]
    vertices = vertices[np.hypot(*vertices.T[:2]) > 0.0999]
    for rim in (vertices[vertices[:, 2] > 0], vertices[vertices[:, 2] < 0]):
        assert np.diff(np.sort(np.arctan2(rim[:, 1], rim[:, 0]))) == pytest.approx(2 * np.pi / 128, rel=1e-3)
