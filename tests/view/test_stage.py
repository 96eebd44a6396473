"""What the viewer shows and does, with no browser."""

import contextlib
import io
import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

import vecrl
from tests.view.browser import until
from vecrl.view import server
from vecrl.view.meshes import painted_ground
from vecrl.view.viewer import Viewer


@pytest.fixture
def clients(monkeypatch):
    connected = {0: SimpleNamespace(camera=SimpleNamespace(position=np.array([2.0, 0, 0.5])))}
    monkeypatch.setattr(server._Server, "get_clients", lambda _: dict(connected))
    return connected


def watching(task, env=0, rate=50):
    return contextlib.closing(Viewer(task, env, 1, rate, None, 0))


def numbers_in(html):
    return [float(number) for number in re.findall(r">([+-][\d.]+)<", html.content)]


@pytest.mark.slow
def test_another_environment_chosen_in_a_pause_shows_its_own_speeds_and_rewards(clients):
    task = vecrl.make("Quadruped", 3, "cpu")
    task.robot.set_root_state(lin_vel=torch.tensor([(0.0, 0, 0), (1, 0, 0), (-2, 1, 0)]))
    with watching(task) as viewer:
        info = task.step(torch.zeros(3, 12))[4]
        viewer.exchange()
        rewards, panel = torch.stack(list(info["rewards"].values()), dim=1), viewer.panel
        for env in (1, 2, 0):
            panel.env.value = env
            panel.requests.put("Follow")
            viewer.exchange()
            speeds = torch.stack([task.command.value[env], task.command.achieved()[env]], dim=1).flatten()
            own = pytest.approx([*rewards[env].tolist(), *speeds.tolist()], abs=6e-3)
            until(lambda own=own: numbers_in(panel._rewards) + numbers_in(panel._tracking) == own)


def test_typed_numbers_are_held_to_their_ranges_and_steering_ends_with_the_last_browser(clients):
    task = vecrl.make("Quadruped", 2, "cpu", overrides={"task.push_speed": 0})
    own = task.command.value.clone()
    with watching(task, rate=1e-3) as viewer:
        panel = viewer.panel
        for slider, typed in zip([*panel.sliders, panel.push_speed], (5.0, -1e9, np.nan, 100.0), strict=True):
            slider.value = typed
        until(lambda: panel.steers.value)
        panel.requests.put("Push")
        viewer.exchange()
        assert task.robot.root_lin_vel[0].norm() == pytest.approx(3)
        task.step(torch.zeros(2, 12))
        assert task.command.value[0].tolist() == pytest.approx([1.2, -1.2, 0])
        assert [slider.value for slider in panel.sliders] == pytest.approx([1.2, -1.2, 0])
        clients.clear()
        assert viewer.exchange()
        task.step(torch.zeros(2, 12))
        assert torch.equal(task.command.value, own)


@pytest.mark.slow
def test_at_the_foot_of_steep_stairs_the_robot_is_in_sight_from_every_side_and_its_tile_is_named(clients):
    task = vecrl.make(
        "QuadrupedRough", 10, "cpu", overrides={"task.terrain": {"stairs_up": 1}, "task.curriculum": False}
    )
    with watching(task, 9, rate=1e-3) as viewer:
        stage, shot = viewer._stage, viewer._queue[-1]
        viewer.panel.show([shot.frame])
        assert "stairs_up, level 9" in viewer.panel._summary.content
        stage.draw(shot.frame, 0, follows=True, others=False, forces=False, rays=False)
        feet = task.gait.positions()[9].numpy()

        def hidden(eye):
            lines = torch.tensor(np.linspace(feet, [eye] * 4, 100), dtype=torch.float32)
            return bool((task.sim.ground_height(lines[..., :2]) > lines[..., 2]).any())

        for bearing in np.linspace(0, 6, 7):
            eye = clients[0].camera.position = np.array([2.5 * np.cos(bearing), 2.5 * np.sin(bearing), 0.4])
            stage.aim(shot.horizon, 100, follows=True)
            turn = Rotation.from_quat(np.roll(stage._world.wxyz, -1))
            assert hidden(task.robot.root_pos[9].numpy() + eye)
            assert not hidden(turn.inv().apply(eye - stage._world.position))
        stage.aim(0 * shot.horizon, 100, follows=True)
        assert stage._world.wxyz == pytest.approx([1, 0, 0, 0])


def test_ground_has_a_pattern_and_each_way_that_it_slopes_has_its_own_colour():
    flat = np.array([(0, 0, 0), (10, 0, 0), (0, 10, 0)], float)
    slopes = [(0, 0), (0.4, 0), (-0.4, 0), (0, 0.4), (0, -0.4)]
    triangles = np.array([np.column_stack([flat[:, :2], flat[:, :2] @ slope]) for slope in slopes])
    sent = trimesh.load_mesh(io.BytesIO(painted_ground(triangles).export(file_type="glb")), "glb", process=False)
    colours = np.asarray(sent.visual.vertex_attributes["color"], float)[::3, :3]
    contrasts = np.abs(np.log(colours[:, None] / colours)).max(2)
    assert contrasts[np.triu_indices(5, 1)].min() > 0.15
    assert np.ptp(np.asarray(sent.visual.material.baseColorTexture)) > 20
    assert np.ptp(sent.visual.uv, axis=0).min() > 10  # times that it repeats


@pytest.mark.slow
def test_the_followed_environment_stands_out():
    with watching(vecrl.make("QuadrupedBall", 9, "cpu"), rate=1e-3) as viewer:
        stage = viewer._stage
        assert not viewer.panel.switches["others"].value
        stage.draw(viewer._queue[-1].frame, 0, follows=True, others=True, forces=False, rays=False)
        colours = np.concatenate([handle.batched_colors.reshape(9, -1, 3) for handle in stage._handles], axis=1)
        assert np.ptp(colours[0], axis=1).max() > 3 * np.ptp(colours[1:], axis=2).max()


@pytest.mark.slow
def test_a_ghost_takes_the_clips_pose_and_the_panel_counts_successes(clients):
    overrides = {"task.start": "beginning", "task.start_noise": 0, "env.episode_length": 3}
    task = vecrl.make("Track", 2, "cpu", overrides=overrides)
    with watching(task) as viewer:
        task.robot.set_root_state(pos=(0, 0, 2), envs=[1])
        for _ in range(3):
            task.step(torch.zeros(2, 14))
            viewer.exchange()
        until(lambda: 'id="success">50%' in viewer.panel._summary.content)
        ((batch, handle), *_), poses = viewer._stage._ghosts[0], task.motion.clips[0].link_pos[0]
        assert (handle.visible, handle.opacity) == (True, 0.4)
        gaps = np.linalg.norm(handle.batched_positions - poses[[copy.link for copy in batch.copies]], axis=1)
        np.testing.assert_allclose(gaps, [np.linalg.norm(copy.pose.pos) for copy in batch.copies], atol=0.02)
