import os
import re

import mujoco
import numpy as np
import pytest
import trimesh

import vecrl
from tests.helpers import G, collision, inertial, link, real_robot, simulate, write_urdf
from vecrl.assets.hulls import USUAL_HULL_VERTICES
from vecrl.mujoco_bridge.oracle import Twin

BRICK = trimesh.creation.box(bounds=[[0, 0, 0], [0.1, 0.3, 0.2]])


def robot_with(folder, filename, scale="", body=None):
    folder.mkdir(parents=True, exist_ok=True)
    return write_urdf(folder, link("base", body or inertial(), collision(f'<mesh filename="{filename}" {scale}/>')))


def vertices_of(asset):
    (shape,) = asset.links[0].shapes
    return np.array([shape.pose.apply(vertex) for vertex in shape.vertices])


def bounds_of(urdf):
    vertices = vertices_of(vecrl.load_asset(urdf))
    return np.array([vertices.min(0), vertices.max(0)])


@pytest.mark.parametrize("name", ["a.stl", "a.STL", "a.obj", "a.dae", "a.ply"])
def test_each_format_is_scaled_and_mirrored(tmp_path, name):
    BRICK.export(tmp_path / name)
    expected = np.array([[0, -0.3, 0], [0.2, 0, 0.1]])
    assert bounds_of(robot_with(tmp_path, name, 'scale="2 -1 0.5"')) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.stl", BRICK.export(file_type="stl") + b"\r\n"),
        ("a.stl", BRICK.export(file_type="stl_ascii").replace("solid", "solid pi\xe8ce").encode("latin-1")),
        ("a.obj", BRICK.export(file_type="obj", header=None).strip().replace(" ", "\t").encode("utf-8-sig")),
    ],
    ids=["trailing bytes", "accents", "tabs and a BOM"],
)
def test_an_untidy_file_reads_the_same(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert bounds_of(robot_with(tmp_path, name)) == pytest.approx(BRICK.bounds, abs=1e-6)


def test_a_dae_has_its_unit_and_the_transforms_of_its_nodes(tmp_path):
    text = trimesh.exchange.dae.export_collada(BRICK).decode()
    text = text.replace("<up_axis>", '<unit name="centimetre" meter="0.01"/><up_axis>')
    (tmp_path / "a.dae").write_text(
        text.replace("<instance_geometry", "<translate>5 0 0</translate><instance_geometry")
    )
    assert bounds_of(robot_with(tmp_path, "a.dae")) == pytest.approx(
        0.01 * (BRICK.bounds + np.array([5, 0, 0])), abs=1e-7
    )


@pytest.mark.parametrize("folder", ["bot", "bot-main"])
@pytest.mark.parametrize("reference", ["package://bot/meshes/a.stl", "../meshes/a.stl", "file://{root}/meshes/a.stl"])
def test_a_mesh_is_found_from_any_directory(tmp_path, monkeypatch, folder, reference):
    urdf = robot_with(tmp_path / folder / "urdf", reference.format(root=tmp_path / folder))
    (tmp_path / folder / "meshes").mkdir()
    BRICK.export(tmp_path / folder / "meshes/a.stl")
    for directory in (tmp_path, urdf.parent, tmp_path.anchor):
        monkeypatch.chdir(directory)
        assert bounds_of(os.path.relpath(urdf)) == pytest.approx(BRICK.bounds, abs=1e-6)


def test_a_missing_collision_mesh_lists_the_paths_tried(tmp_path):
    with pytest.raises(vecrl.VecrlError, match="line 2, link 'base'") as error:
        vecrl.load_asset(robot_with(tmp_path / "bot/urdf", "package://bot/meshes/a.stl"))
    assert str(tmp_path / "bot/meshes/a.stl") in str(error.value)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.stl", b""), ("a.stl", b"\0" * 90), ("a.obj", b"version https://git-lfs"), ("a.dae", b"<a>"), ("a.fbx", b"x")],
)
def test_a_mesh_that_cannot_be_read_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(vecrl.VecrlError, match=f"link 'base'.*{name}"):
        vecrl.load_asset(robot_with(tmp_path, name))


def test_a_detailed_concave_mesh_becomes_a_hull_within_the_budget(tmp_path, caplog):
    ring = trimesh.creation.torus(0.3, 0.1, major_sections=60, minor_sections=30).apply_scale((1, 0.8, 1))
    ring.export(tmp_path / "ring.stl")
    vertices = vertices_of(vecrl.load_asset(robot_with(tmp_path, "ring.stl")))
    directions = trimesh.creation.icosphere(3).vertices
    shortfall = (ring.vertices @ directions.T).max(0) - (vertices @ directions.T).max(0)
    assert len(vertices) == USUAL_HULL_VERTICES
    assert -1e-6 < shortfall.min() <= shortfall.max() < 0.03 * 0.8
    stated = float(re.search(r"up to ([\d.]+) mm", caplog.text)[1]) / 1000
    assert stated == pytest.approx(shortfall.max(), rel=0.3)


def test_a_flat_mesh_lies_on_the_ground(tmp_path):
    disc = trimesh.creation.cylinder(0.2, 1, sections=100)
    trimesh.Trimesh(disc.vertices * (1, 1, 0), disc.faces, process=False).export(tmp_path / "disc.obj")
    sim, body = simulate(robot_with(tmp_path, "disc.obj"), pos=(0, 0, 0.01))
    sim.step(200)
    assert body.root_pos[0].tolist() == pytest.approx([0, 0, 0], abs=1e-3)


def test_a_missing_tensor_comes_from_the_hull(tmp_path):
    rock = trimesh.convex.convex_hull(np.random.default_rng(0).uniform(0, (0.1, 0.2, 0.4), (30, 3)))
    rock.export(tmp_path / "rock.stl")
    asset = vecrl.load_asset(robot_with(tmp_path, "rock.stl", body='<inertial><mass value="2"/></inertial>'))
    assert asset.bodies[0].inertial.com == pytest.approx(rock.center_mass, abs=1e-6)
    assert np.array(asset.bodies[0].inertial.inertia) == pytest.approx(rock.moment_inertia * 2 / rock.mass, abs=1e-7)


def test_h1_stands_on_its_meshes_as_high_as_in_mujoco():
    twin = Twin(real_robot("h1/urdf/h1.urdf"), stiffness=2000, damping=40, armature=0.1)
    model = twin.mujoco_model()
    data, sim = mujoco.MjData(model), twin.vecrl_sim(1)
    robot = sim.actor("robot")
    data.qpos[2] = 1.045
    robot.set_root_state(pos=(0, 0, 1.045))
    mujoco.mj_step(model, data, 1000)
    sim.step(1000)
    sim.step(10)
    print(f"height {robot.root_pos[0, 2]:.4f} m, and {data.qpos[2]:.4f} m in MuJoCo")
    assert robot.root_pos[0, 2] == pytest.approx(data.qpos[2], abs=1e-3)
    assert robot.contact_sensor(".*ankle.*")[0, :, 2].sum() == pytest.approx(51.650 * G, rel=0.01)


def flat_ground_height(mesh):
    scene = vecrl.Scene()
    scene.add_ground_mesh(mesh, pos=(0, 0, 1), scale=10)
    scene.add_actor("ball", vecrl.sphere(0.1, 1), pos=(0.3, 0.4, 3.2))
    sim = vecrl.Sim(scene, 1, "cpu")
    sim.step(200)
    assert sim.actor("ball").root_pos[0, 2] == pytest.approx(sim.ground_height([0.3, 0.4]).item() + 0.1, abs=1e-3)
    return sim.ground_height([0.3, 0.4]).item()


@pytest.mark.parametrize("name", ["ground.obj", "ground.stl"])
def test_a_ground_comes_from_a_file(tmp_path, name):
    BRICK.export(tmp_path / name)
    assert flat_ground_height(tmp_path / name) == pytest.approx(3)


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("share", [0.5, 1])
def test_triangles_that_face_into_the_ground_are_turned_over(caplog, closed, share):
    mesh = BRICK.subdivide().subdivide()
    faces = mesh.faces if closed else mesh.faces[mesh.face_normals[:, 2] > 0.5]
    reversed_ = np.random.default_rng(0).uniform(size=len(faces)) < share
    assert flat_ground_height((mesh.vertices, np.where(reversed_[:, None], faces[:, ::-1], faces))) == pytest.approx(3)
    assert f"{reversed_.sum()} of {len(faces)} triangles" in caplog.text
