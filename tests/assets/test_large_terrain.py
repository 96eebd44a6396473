"""A terrain is built in strips and batches, which must leave no trace in it."""

import math

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import vecrl
from benchmarks.terrain_build import as_mesh, course
from vecrl.assets import adjacency
from vecrl.assets.surfaces import Triangles
from vecrl.physics.terrain_grid import terrain_record

X, Y = np.indices((30, 2100))  # several strips
UNEVEN = 0.09 * ((X // 3 + Y // 4) % 3) + 0.01 * (X * Y % 5)
SMALL_MESH = as_mesh(UNEVEN[:, :40])
# With the hashes that commit 0792a7c's triangles give.
GROUNDS = {
    "steps": (lambda scene: scene.add_height_field(UNEVEN, 0.1, (1, 2, 0.3)), "6a8c066135158eb3"),
    "slopes": (lambda scene: scene.add_height_field(UNEVEN, 0.25, max_slope=math.inf), "f4590c1157b957d9"),
    "mesh": (lambda scene: scene.add_ground_mesh(SMALL_MESH, (1, 2, 3), (0, 0, 1, 1), scale=1.3), "31326ef6a81bf264"),
    "inside out": (lambda scene: scene.add_ground_mesh((SMALL_MESH[0], SMALL_MESH[1][:, ::-1])), "b9a56ada5d04ca2c"),
}


def terrain_of(add):
    add(scene := vecrl.Scene())
    return scene.blueprint.terrain


@pytest.mark.parametrize("name", GROUNDS)
def test_the_hash_that_runs_store_is_unchanged(name):
    add, expected = GROUNDS[name]
    assert terrain_of(add).sha256[:16] == expected


@pytest.mark.parametrize("as_a_mesh", [False, True])
def test_a_long_step_has_one_ridge_and_each_cell_its_top(as_a_mesh):
    heights = np.where(Y < 1000, 0.0, 0.5)
    record = terrain_record(
        terrain_of(lambda s: s.add_ground_mesh(as_mesh(heights)) if as_a_mesh else s.add_height_field(heights, 0.1)),
        None,
    )
    step = 1001 if as_a_mesh else 1000.5
    ends = record["ridges"][:, :2]
    noses = ends[np.isclose(ends[..., 1:], (step, 5)).all((1, 2))]
    assert noses[..., 0].round(3).tolist() == [[1, 30]]
    tops = record["tops"].reshape(record["size"])
    assert (tops[1:30, 1:1000] == 0).all()
    assert (tops[1:30, 1001:2100] == 5).all()
    assert tops[0].max() < -1e29


def test_every_convex_edge_is_a_ridge_also_where_strips_meet():
    heights = np.random.default_rng(0).uniform(0, 0.05, X.shape)
    ridges = terrain_record(terrain_of(lambda scene: scene.add_height_field(heights, 0.1)), None)["ridges"]
    along_y = ridges[(ridges[:, 0, 0] == ridges[:, 1, 0]) & (ridges[:, 0, 0] > 1) & (ridges[:, 0, 0] < 30)]
    found = np.zeros((28, 2099), int)
    np.add.at(found, (along_y[:, 0, 0].astype(int) - 2, along_y[:, 0, 1].round().astype(int) - 1), 1)
    # The slope along x of the triangle before each edge, less that of the one after it.
    bend = np.diff(heights, axis=0)[:-1, :-1] - np.diff(heights, axis=0)[1:, 1:]
    clear = np.abs(bend) > 1e-3
    assert (found == (bend > 0))[clear].all()


def test_edges_are_matched_whatever_the_order_of_millions_of_points():
    random, (vertices, faces) = np.random.default_rng(0), as_mesh(np.zeros((400, 400)))
    points = np.zeros((3, 2**22))  # so many that the gap between an edge's ends overflows its bits
    points[2] = np.arange(1, 2**22 + 1)
    places = np.arange(len(vertices)) // 2 + np.arange(len(vertices)) % 2 * 2**21
    points[:, places] = vertices.T
    edges = adjacency.matched_edges(mesh := Triangles(points, random.permutation(places[faces]).astype(np.int32)))
    assert (len(edges.alone), 2 * len(edges.first) + len(edges.alone)) == (4 * 399, faces.size)
    assert np.array_equal(mesh.ends(edges.first), mesh.ends(edges.second)[::-1])
    assert edges.opposed.all()


def test_connected_parts_are_scipys():
    first, second = np.random.default_rng(0).integers(30_000, size=(2, 20_000), dtype=np.int32)
    count, labels = adjacency._components(30_000, first, second)
    expected = connected_components(coo_array((np.ones(20_000), (first, second)), (30_000, 30_000)), directed=False)
    assert count == expected[0] == len(set(zip(labels, expected[1], strict=True))) == len(set(labels))


def test_a_simulator_on_a_cpu_shares_the_tables():
    scene = vecrl.Scene()
    scene.add_height_field(course((100, 180), border=10), 0.1)
    scene.add_actor("ball", vecrl.sphere(0.1, 1.0))
    sim = vecrl.Sim(scene, 1, "cpu")
    sim.core.model.terrain["faces"][:, :3, 2] += 10
    sim.core.model.terrain["levels"] += 10
    assert sim.ground_height([[-4.5, -8.5]]).item() == pytest.approx(1)
