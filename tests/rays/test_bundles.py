"""A CPU casts rays in bundles, which must not show in any ray's result."""

import math

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import same_bits, solid, write_mjcf
from tests.rays.test_sensor import KINDS, assert_agree, looking, rays_at, rays_from
from vecrl.assets.description import Pose
from vecrl.assets.meshes import Mesh
from vecrl.assets.visuals import Visual
from vecrl.physics import compiler
from vecrl.rays import measure, native, sensor

ORIGINS, DIRECTIONS = rays_at(np.array([0, 0, 0.5]), (1.5, 1.5, 0.7), 0.4, count=3001)


def readings_of(folder, order=slice(None), num_envs=1):
    def build(scene):
        x, y = np.indices((30, 37))
        scene.add_ground()
        scene.add_height_field(0.09 * ((x // 3 + y // 4) % 2) + 0.01 * (x * y % 3), 0.1)
        for turn, kind in enumerate(KINDS):
            place = (0.7 * math.cos(turn), 0.7 * math.sin(turn), 0.3)
            scene.add_actor(kind, solid(folder, kind, 0.2, 0.3, 1), place, (0.3, -0.5, turn, 0.8), fixed_base=True)

    return looking(build, rays_from(ORIGINS[order], DIRECTIONS[order]), num_envs).sensor.read()


def test_a_ray_gives_the_same_bits_in_any_company(tmp_path):
    (expected,) = readings_of(tmp_path)
    # In the first order a bundle's rays go to few cells, and the last leaves most of a bundle empty.
    ground = (ORIGINS - DIRECTIONS * ORIGINS[:, 2:] / DIRECTIONS[:, 2:]) // 0.2
    for order in (np.lexsort(ground[:, :2].T), np.arange(100).repeat(16), np.arange(5)):
        assert same_bits(readings_of(tmp_path, order, num_envs=7), expected[order].expand(7, -1).contiguous())


@pytest.mark.slow
def test_the_other_width_that_cpus_use_gives_the_same_bits(tmp_path):
    expected = readings_of(tmp_path)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(compiler, "CPU_WIDTH", 24 - compiler.CPU_WIDTH)
            native.configure(measure.__name__, measure.HEADER)
        assert same_bits(readings_of(tmp_path), expected)
    finally:
        native.configure(measure.__name__, measure.HEADER)


@pytest.mark.parametrize("lost", [math.nan, math.inf, 1e30])
def test_a_sensor_that_is_nowhere_meets_nothing(lost):
    build = lambda scene: scene.add_height_field(np.zeros((9, 9)), 0.5)
    task = looking(build, rays_from((0, 0, 1), [(0, 0, -1), (0.1, 0, -1)]), 2)
    task.eye.set_root_state(pos=torch.tensor([[0, 0, 0], [lost, 0, 0]]))
    task.progress_buf += 1
    assert task.sensor.read() == pytest.approx(torch.tensor([[1, math.hypot(1, 0.1)], [10, 10]]))


def test_a_concave_mesh_of_thousands_of_faces_agrees_with_mujoco(tmp_path, monkeypatch):
    """Sensors meet only hulls, but pictures take a robot's own meshes through the same tree."""
    import trimesh

    ring = trimesh.creation.torus(0.5, 0.15, major_sections=47, minor_sections=29).apply_translation((0.1, 0.2, 1))
    ring.export(tmp_path / "ring.stl")
    visual = Visual.of_mesh(0, Mesh(np.array(ring.vertices), np.array(ring.faces)), Pose(), None)
    monkeypatch.setattr(sensor, "solid_visuals", lambda asset: [visual])
    origins, directions = rays_at(np.array([0.1, 0.2, 1]), 0.6, 2)
    build = lambda scene: scene.add_actor("ring", vecrl.sphere(0.1, 1), fixed_base=True)
    file = write_mjcf(tmp_path, '<geom type="mesh" mesh="ring"/>', '<asset><mesh file="ring.stl"/></asset>')
    task = looking(build, rays_from(origins, directions))
    assert_agree(task, mujoco.MjModel.from_xml_path(str(file)), origins, directions, 0.3)
