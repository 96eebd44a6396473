import io
import shlex
import socket

import numpy as np
import psutil
import pytest
import torch
import trimesh

import vecrl
from tests.helpers import DRIFTER, TRAINED_CARTPOLE, WALKING_QUADRUPED, differing, last_tensors
from tests.view.browser import opened, serving, stage_of, until
from vecrl.view import server
from vecrl.view.tape import Tape
from vecrl.view.viewer import Viewer


def tracking(page, row):
    """What is asked, and what is achieved."""
    return [float(cell) for cell in page.locator("#tracking tr", has_text=row).inner_text().split()[-2:]]


def episode_step(page):
    return int(page.inner_text("#step"))


@pytest.mark.slow
def test_in_a_browser_the_robot_follows_a_slider_and_obeys_each_button(tmp_path):
    still = [f"task.command_{name}=[0,0]" for name in ("forward", "sideways", "turning")]
    with serving(tmp_path, "play", WALKING_QUADRUPED, "--num_envs", 1, "play.episode_length=100000", *still) as (
        process,
        address,
    ):
        listening = {each.laddr.ip for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        with opened(address) as page:
            until(lambda: episode_step(page) > 50 and tracking(page, "Forward") == pytest.approx([0, 0], abs=0.1))
            assert "track_lin_vel" in page.inner_text("#rewards")
            forward = page.get_by_role("slider").nth(1)
            for key, speed in (("End", 1), ("Home", -1)):
                forward.press(key)
                until(lambda speed=speed: tracking(page, "Forward") == pytest.approx([speed, speed], abs=0.2))

            page.get_by_role("checkbox").first.click()  # Pause
            page.get_by_role("button", name="Reset").click()
            until(lambda: episode_step(page) == 0)
            trunk = lambda pixels: (pixels[..., 0] > pixels[..., 2] + 60) & (pixels[..., 1] > pixels[..., 2] + 20)
            # Once the camera has caught up, the panel is clear of it.
            until(lambda: (seen := trunk(stage_of(page))).sum() > 500 and not seen[:, -60:].any())
            for button in ("Push", "Step", "Step"):
                page.get_by_role("button", name=button, exact=True).click()
            until(lambda: episode_step(page) == 2)
            until(lambda: np.hypot(*(tracking(page, row)[1] for row in ("Forward", "Sideways"))) > 0.4)


@pytest.mark.slow
def test_in_a_browser_a_training_shows_its_progress_and_pauses(tmp_path):
    train = ("train", "--task", "Cartpole", "--num_envs", 4, "--max_iterations", 10**6)
    with serving(tmp_path, *train) as (_, address), opened(address) as page:
        page.get_by_text("Iteration").wait_for()
        page.get_by_role("checkbox").first.click()
        lines = lambda: next(tmp_path.rglob("metrics.jsonl")).read_text().count("\n")

        def settled():
            before = lines()
            page.wait_for_timeout(700)
            return lines() == before and before

        paused_at = until(settled)
        page.get_by_role("button", name="Step", exact=True).click()
        assert until(lambda: lines() > paused_at and settled()) == paused_at + 1


def test_watching_changes_nothing_that_is_learned(cli, monkeypatch):
    monkeypatch.setattr(server._Server, "get_clients", lambda _: {0: None})
    train = ("train", "--task", "Quadruped", "--num_envs", 8, "--max_iterations", 5)
    cli(*train, "--logdir", "unseen")
    assert "Viewer: http://127.0.0.1:" in cli(*train, "--view", "--view_port", 0, "--follow", 7).out
    assert differing(last_tensors("unseen"), last_tensors()) == []


def test_a_push_a_reset_and_the_sliders_reach_the_followed_environment_alone():
    task = vecrl.make("Quadruped", 3, "cpu", overrides={"task.command_period": 0.02})
    viewer, panel_commands = Viewer(task, 1, 1, 50, None, 0), [0.25, 0.5, -0.75]
    try:
        viewer.panel.requests.put("Push")
        assert viewer.exchange()
        assert task.robot.root_lin_vel.norm(dim=1).tolist() == pytest.approx([0, 1, 0])
        viewer.panel.command = lambda: panel_commands
        viewer.exchange()
        task.step(torch.zeros(3, 12))
        assert [row == panel_commands for row in task.command.value.tolist()] == [False, True, False]
        viewer.panel.requests.put("Reset")
        viewer.exchange()
        assert task.progress_buf.tolist() == [1, 0, 1]
        viewer.panel.paused.value = True
        viewer.exchange()
        assert not viewer.panel.paused.value  # no browser is there to end it
    finally:
        viewer.close()


def test_terrain_other_actors_forces_and_rays_are_drawn_where_they_are():
    class Sensing(vecrl.load_task(DRIFTER)):
        def create_scene(self, scene):
            scene.add_height_field(np.full((5, 5), 0.5), 1.0)
            scene.add_actor("ball", vecrl.sphere(0.1, 1.0), pos=(0, 0, 0.599))
            scene.add_actor("crate", vecrl.box((1, 1, 1), 1), pos=(1.5, 0, 1), fixed_base=True)

        def setup(self):
            super().setup()
            self.sensor = vecrl.RaySensor(self, self.ball, "sphere", [(1, 0, 0), (0, 0, 1)])

        def reset_envs(self, envs):
            pass

        def compute_observations(self):
            return {"rays": self.sensor.read()}

    task = vecrl.make(Sensing, 2, "cpu", overrides={"env.episode_length": 100})
    viewer = Viewer(task, 0, 1, 1e-3, None, 0)
    try:
        for _ in range(30):
            task.step(torch.zeros(2, 3))
        stage, tape = viewer._stage, Tape(task, 1, 0)
        stage.draw(tape.frame(tape.present()), 0.02, follows=True, others=True, forces=True, rays=True)
        places = np.concatenate([handle.batched_positions for handle in stage._handles])
        assert places == pytest.approx(np.array([(0, 0, 0.6), (1.5, 0, 1)]), abs=2e-3)
        assert stage._rays.points == pytest.approx(np.array([[(0, 0, 0.6), (1, 0, 0.6)]]), abs=2e-3)
        assert np.diff(stage._forces.points[0], axis=0)[0] == pytest.approx(
            [0, 0, 9.81 * stage._metres_per_newton], abs=1e-3
        )
        assert trimesh.load_mesh(io.BytesIO(stage._sent[None].glb_data), "glb").vertices[:, 2].max() == 0.5
        sizes = np.concatenate([handle.batched_scales for handle in stage._handles])
        task.ball.set_parameters(scale=3.0)
        stage.draw(tape.frame(tape.present()), 0.02, follows=True, others=True, forces=True, rays=True)
        assert np.concatenate([handle.batched_scales for handle in stage._handles]) == pytest.approx(sizes * [[3], [1]])
    finally:
        viewer.close()


def test_a_port_in_use_is_refused_before_a_run_is_made(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ("--view", "--view_port", taken.getsockname()[1])
        assert "cannot listen" in cli("train", "--task", "Cartpole", *flags, status=2).err
    assert "acts only with --view" in cli("play", TRAINED_CARTPOLE, "--view_port", 1, status=2).err
    assert not list(tmp_path.iterdir())


def test_directions_give_the_tunnel_over_ssh_and_warn_of_an_open_address(monkeypatch, caplog):
    class At:
        def __init__(self, host):
            self.get_host, self.get_port, self.token = lambda: host, lambda: 8081, "abc"

    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 5000 192.0.2.2 22")
    monkeypatch.setattr(server.getpass, "getuser", lambda: "a b$(x)")
    tunnel = server.directions(At("127.0.0.1")).partition("computer: ")[2]
    assert shlex.split(tunnel) == ["ssh", "-NL", "8081:127.0.0.1:8081", "a b$(x)@192.0.2.2"]
    assert not caplog.messages
    assert server.directions(At("0.0.0.0")) == "Viewer: http://localhost:8081/abc"
    assert "not encrypted" in caplog.text
