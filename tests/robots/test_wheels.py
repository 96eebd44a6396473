"""Legs that end in wheels."""

import json
from pathlib import Path

import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, real_robot
from tests.robots.models import mammal, small_biped
from tests.robots.test_kinds import found, make, stands

WHEELS = slice(3, None, 4)


def test_wheels_take_speeds_and_rolling_is_no_slip(tmp_path):
    task = make("Quadruped", mammal(tmp_path, wheels=True), wheel_speed=4, stiffness=60, joint_friction=0)
    assert task.cfg.wheels == "wheel0|wheel1|wheel2|wheel3"
    assert task.height == pytest.approx(0.7 * 0.48, abs=0.005)
    assert stands(task)
    actions = torch.zeros_like(task.actions)
    actions[:, WHEELS] = 2
    for _ in range(60):
        task.step(actions)
    assert task.robot.root_lin_vel[0, 0].item() == pytest.approx(2 * 4 * 0.08, rel=0.05)
    assert task.gait.slip().max() < 0.02
    assert task.gait.heights()[0].tolist() == pytest.approx([0.08] * 4, abs=0.003)
    task.robot.set_dof_state(vel=0)
    assert task.gait.slip().min() > 0.55


@pytest.mark.parametrize(("name", "write"), [("Quadruped", mammal), ("Biped", small_biped)])
def test_no_observation_or_reward_depends_on_a_wheels_angle(tmp_path, name, write):
    task = make(name, write(tmp_path, wheels=True))
    terms = []
    for angle in (0, 100):
        task.robot.set_dof_state(pos={".*wheel.*": angle})
        terms.append({key: x.clone() for key, x in (task.compute_observations() | task.reward_terms()).items()})
    torch.testing.assert_close(*terms, atol=1e-4, rtol=0)
    assert not task.cfg.held_joints


@pytest.mark.parametrize(("delay", "steps"), [(0.005, 0), (0.015, 1), (0.04, 2)])
def test_a_wheels_delay_is_the_nearest_number_of_control_steps(tmp_path, delay, steps):
    task = make("Quadruped", mammal(tmp_path, wheels=True), delay=delay, delay_spread=0)
    for step in range(3):
        task.step(torch.ones_like(task.actions))
        assert task.robot.dof_velocity_targets[0, 3] == (task.cfg.wheel_speed if step >= steps else 0)


def test_only_round_feet_that_spin_freely_are_wheels(tmp_path):
    path = mammal(tmp_path, wheels=True)
    assert found(path, wheels="").wheel_speed is None
    with pytest.raises(vecrl.VecrlError, match="'knee0', but a wheel needs"):
        found(path, wheels="knee.*")
    with pytest.raises(vecrl.VecrlError, match="has no wheels"):
        found(QUADRUPED, wheel_speed=3)
    path.write_text(path.read_text().replace('"cylinder" size="0.08 0.02"', '"box" size="0.08 0.08 0.02"'))
    assert found(path).wheels is None


@pytest.mark.slow
def test_the_go2w_stands_on_its_wheels():
    task = make("Quadruped", real_robot("go2w/scene.xml"))
    assert task.cfg.wheels == "|".join(f"{leg}_wheel_joint" for leg in ("FL", "FR", "RL", "RR"))
    assert stands(task)


@pytest.mark.slow
def test_the_export_sends_speeds_to_the_wheels_and_moves_alike_in_mujoco(cli, tmp_path):
    robot = mammal(tmp_path, wheels=True)
    cli("train", "--task", "Quadruped", "--robot", robot, "--num_envs", 8, "--max_iterations", 3, "env.compile=false")
    play = ("play", "runs", "--json", "--num_envs", 2, "play.episode_length=25", "task.delay=0.015")
    play += ("task.wheel_speed=100", "env.compile=false")  # so that an untrained policy rolls
    ours, theirs = cli(*play, "--export", "out").json(), cli(*play, "--engine", "mujoco").json()
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert manifest["user_defined"] == []
    assert manifest["actions"]["scale"][WHEELS] == pytest.approx([100] * 4)
    assert theirs["metrics"]["power"] == pytest.approx(ours["metrics"]["power"], rel=0.05)
    assert theirs["mean_return"] == pytest.approx(ours["mean_return"], rel=0.02)
