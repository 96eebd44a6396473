"""The short cuts of terrain collision find the contacts that plain geometry does."""

import numpy as np
import pytest
import torch
import trimesh

import vecrl
from vecrl.support.rotations import matrix_from_quat

NUM_ENVS = 400


def course():
    """Level ground and treads along x, with bumps in one half of y."""
    x, y = np.indices((16, 12))
    return 0.12 * (x // 4 % 3) + (y > 6) * np.random.default_rng(0).uniform(0, 0.04, x.shape)


def weightless(asset, heights):
    scene = vecrl.Scene()
    scene.add_height_field(heights, 0.1)
    scene.add_actor("it", asset, pos=(0, 0, 3), gravity=False, friction=0.0)
    sim = vecrl.Sim(scene, NUM_ENVS, "cpu")
    return sim, sim.actor("it"), np.asarray(scene.blueprint.terrain.triangles, float)


@pytest.mark.parametrize("radius", [0.022, 0.08, 0.25], ids=["foot", "several cells", "more faces than are listed"])
def test_a_ball_is_pushed_from_the_nearest_point_of_the_surface(radius):
    sim, ball, triangles = weightless(vecrl.sphere(radius, 1), course())
    random = np.random.default_rng(1)
    places = random.uniform((-0.5, -0.3, 0), (0.5, 0.3, 0), (NUM_ENVS, 3))
    places[:, 2] = sim.ground_height(places[:, :2]).numpy() + radius * random.uniform(0.8, 1.4, NUM_ENVS)
    ball.set_root_state(pos=places)
    sim.step()
    force = ball.contact_force[:, 0].numpy()

    centres = np.repeat(places, len(triangles), 0)
    away = (centres - trimesh.triangles.closest_point(np.tile(triangles, (NUM_ENVS, 1, 1)), centres)).reshape(
        NUM_ENVS, -1, 3
    )
    distances = np.linalg.norm(away, axis=2)
    least, nearest = distances.min(1), away[np.arange(NUM_ENVS), distances.argmin(1)]
    touches, is_clear = least < radius - 1e-5, least > radius + 1e-5
    assert min(touches.sum(), is_clear.sum()) > 50
    assert force[touches].any(1).all()
    assert not force[is_clear].any()

    normal = nearest / least[:, None]
    rises = least[:, None] - np.einsum("ek,etk->et", normal, away) > 5e-5
    once = touches & ~(rises & (distances < radius + 1e-5)).any(1)
    assert once.sum() > 30
    np.testing.assert_allclose(force[once] / np.linalg.norm(force[once], axis=1)[:, None], normal[once], atol=2e-3)


@pytest.mark.parametrize("shape", [vecrl.cylinder, vecrl.capsule])
def test_a_rod_across_the_nose_of_a_step_is_pushed_square_to_both(shape):
    radius, nose = 0.012, np.array([0.05, 0, 0.3])
    sim, rod, _ = weightless(shape(radius, 0.2, 1), 0.3 * (np.indices((21, 21))[0] > 10))
    random = np.random.default_rng(0)
    pitch, turn = random.uniform(0.4, 1.1, NUM_ENVS), random.uniform(-0.6, 0.6, NUM_ENVS)
    quats = np.stack([-np.sin(turn / 2) * np.sin(pitch / 2), np.cos(turn / 2) * np.sin(pitch / 2)], 1)
    quats = np.c_[quats, np.sin(turn / 2) * np.cos(pitch / 2), np.cos(turn / 2) * np.cos(pitch / 2)]
    axis = np.array([matrix_from_quat(quat)[:, 2] for quat in quats])
    normal = np.cross(axis, (0, 1, 0))
    normal /= np.linalg.norm(normal, axis=1)[:, None]
    gap, along = random.choice([-2e-3, -1e-4, 1e-4], NUM_ENVS), random.uniform(-0.09, 0.09, NUM_ENVS)
    rod.set_root_state(pos=nose + normal * (radius + gap)[:, None] + axis * along[:, None], quat=quats)
    sim.step()
    force, touches = rod.contact_force[:, 0].numpy(), gap < 0
    assert np.array_equal(force.any(1), touches)
    size = np.linalg.norm(force[touches], axis=1)[:, None]
    np.testing.assert_allclose(force[touches] / size, normal[touches], atol=2e-3)
    # It turns about the axis that a push at the nose gives it.
    turning = np.einsum("ek,ek->e", rod.root_ang_vel.numpy(), np.cross(-axis * along[:, None], normal))
    assert (turning[touches & (abs(along) > 2e-3)] > 0).all()


def test_a_field_has_the_heights_of_its_own_triangles_as_a_mesh():
    sim, _, triangles = weightless(vecrl.sphere(0.1, 1), course())
    scene = vecrl.Scene()
    scene.add_ground_mesh((triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3)))
    scene.add_actor("it", vecrl.sphere(0.1, 1), pos=(0, 0, 3))
    mesh = vecrl.Sim(scene, 1, "cpu")
    points = (2 * torch.rand(5000, 3, generator=torch.Generator().manual_seed(0)) - 1) * torch.tensor([0.8, 0.6, 0.4])
    for given in (points, points[:, :2]):
        torch.testing.assert_close(sim.ground_height(given), mesh.ground_height(given), atol=1e-5, rtol=0)
