import numpy as np
import pytest
import trimesh

import vecrl
from tests.helpers import collision, inertial, joint, link, write_mjcf, write_urdf
from vecrl.assets.mjcf.visuals import mjcf_visuals
from vecrl.assets.visuals import urdf_visuals

HINGE = '<axis xyz="0 1 0"/>'


def visual(shape, inside=""):
    return f"<visual><geometry>{shape}</geometry>{inside}</visual>"


def visuals_of(folder, *elements):
    path = write_urdf(folder, *elements)
    return urdf_visuals(vecrl.load_asset(path), path)


def test_a_urdf_is_drawn_with_its_meshes_and_colours_and_else_with_its_shapes(tmp_path):
    trimesh.creation.torus(1, 0.25).export(tmp_path / "ring.stl")
    ring, box, bare = visuals_of(
        tmp_path,
        '<material name="red"><color rgba="1 0 0 1"/></material>',
        link(
            "a", inertial(), collision(), visual('<mesh filename="ring.stl" scale="2 -2 2"/>', '<material name="red"/>')
        ),
        link("b", inertial(), visual('<box size="1 2 3"/>', '<material name=""><color rgba="0 0.5 9 1"/></material>')),
        link("c", inertial(), collision()),
        joint("a", "b", "continuous", HINGE),
        joint("a", "c", "continuous", HINGE),
    )
    assert trimesh.Trimesh(*ring.mesh).volume == pytest.approx(8 * 2 * np.pi**2 * 0.25**2, rel=0.02)  # not its hull's
    assert (ring.colour, box.colour, box.shape.size) == ((1, 0, 0), (0, 0.5, 1), (0.5, 1, 1.5))
    assert (bare.link, bare.shape.kind, bare.colour) == (2, "sphere", None)


@pytest.mark.parametrize("shape", ['<mesh filename="gone.stl"/>', '<mesh filename="bad.stl"/>', '<box size="1"/>'])
def test_a_body_with_a_bad_visual_is_drawn_as_its_collision_shapes(tmp_path, caplog, shape):
    (tmp_path / "bad.stl").write_text("no mesh")
    (shown,) = visuals_of(tmp_path, link("a", inertial(), collision(), visual(shape), visual('<box size="1 1 1"/>')))
    assert shown.shape.kind == "sphere"
    assert caplog.messages


def test_an_mjcf_file_shows_the_groups_that_mujoco_shows(tmp_path):
    trimesh.creation.box((1, 2, 3)).export(tmp_path / "shell.stl")
    geoms = '<geom size="0.1" group="3"/><geom type="mesh" mesh="shell" material="blue" contype="0" conaffinity="0"/>'
    assets = '<asset><mesh file="shell.stl"/><material name="blue" rgba="0 0 1 1"/></asset>'
    path = write_mjcf(tmp_path, f"<body><freejoint/>{geoms}</body>", assets)
    (shell,) = mjcf_visuals(vecrl.load_asset(path), path)
    assert np.ptp(shell.mesh.vertices @ shell.shape.pose.rotation.T, axis=0) == pytest.approx([1, 2, 3], abs=1e-5)
    assert shell.colour == (0, 0, 1)
