from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, ROOT, real_robot
from vecrl.bench.walk import metrics_of
from vecrl.config.built_in import built_in_tasks
from vecrl.config.layers import for_evaluation
from vecrl.env.loader import build, task_settings
from vecrl.learn.networks import ActorCritic
from vecrl.learn.policy import Policy
from vecrl.mujoco_bridge.backend import take_over
from vecrl.mujoco_bridge.model import build_model

TINY = ("--num_envs", 8, "--max_iterations", 1)
SHORT = ("--json", "--num_envs", 4, "play.episode_length=70")
STIFF = {"task.stiffness": 2000, "task.action_scale": 0.02}


def as_played(name, overrides):
    task_class = vecrl.load_task(name)
    settings = for_evaluation(task_settings(task_class, {}), {"play.num_envs": 16, **overrides})
    return build(task_class, settings, "cpu", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "robot", "overrides"),
    [
        ("Quadruped", None, {"task.effort_limit": 6, "task.speed_limit": 6, "task.delay": 0.025}),
        (
            "Quadruped",
            None,
            {"randomize": {"mass": {"scale": [2, 2]}, "com": {"add": [0.02] * 2}, "friction": {"set": [0.3] * 2}}},
        ),
        ("Quadruped", None, {"task.speed_limit": 2, "task.corner_speed": 1}),
        ("Quadruped", None, STIFF | {"task.damping": 20, "task.action_scale": 0.03}),
        ("Quadruped", None, STIFF | {"task.damping": 0, "task.effort_limit": 1e4, "task.speed_limit": 1e3}),
        ("Quadruped", None, {"play.randomize": True, "task.delay_spread": 1.0, "task.delay": 0.03}),
        ("Quadruped", None, {"task.ground": "mesh"}),
        ("Quadruped", "go2", {}),
        ("Quadruped", "anymal_c", {}),
        ("Quadruped", "go1/full.xml", {}),
        ("QuadrupedBall", None, {"task.ball_distance": [0.45, 0.5]}),
    ],
)
def test_a_restless_policy_moves_alike_in_both_engines(caplog, name, robot, overrides):
    overrides = overrides | {"task.robot": robot and str(real_robot(robot))}
    ours, theirs = as_played(name, overrides), as_played(name, overrides)
    observations = ours.reset()
    networks = ActorCritic(*(group.shape[1] for group in observations.values()), 12, ours.settings.train, seed=0)
    networks.actor[-1].weight.data *= 150
    policy = Policy(networks, ours.settings.env.clip_actions)
    take_over(theirs, threads=1)
    theirs.reset()
    for _ in range(10):
        observations = ours.step(policy(observations))[0]
        theirs.step(policy(theirs.obs_buf))
    assert ours.robot.dof_vel.abs().mean() > 0.2
    for read, tolerance in {"root_pos": 1e-3, "dof_pos": 5e-3, "dof_force": 0.5, "contact_force": 5}.items():
        errors = (getattr(ours.robot, read) - getattr(theirs.robot, read)).flatten(1).abs().amax(1)
        assert 0 < errors.median() < tolerance, read
    assert ours.robot.contact_force.max() > 20
    assert name == "QuadrupedBall" or "was placed" not in caplog.text  # only that one starts in an overlap


@pytest.mark.slow
def test_mujoco_has_the_same_ground():
    task = as_played("QuadrupedRough", {"task.terrain": {"stairs_up": 1, "stairs_down": 1, "boxes": 1, "slope_up": 1}})
    model = build_model(task)[0]
    data = mujoco.MjData(model)
    data.qpos[2] = -50
    mujoco.mj_forward(model, data)
    points = np.random.default_rng(0).uniform((-12.8, -32), (12.8, 32), (3000, 2))
    down, geom = np.array([0, 0, -1.0]), np.zeros(1, np.int32)
    heights = [5 - mujoco.mj_ray(model, data, np.append(point, 5), down, None, 1, -1, geom) for point in points]
    assert np.abs(task.sim.ground_height(torch.tensor(points)).numpy() - heights).max() < 0.02


@pytest.mark.slow
def test_mujoco_reads_the_file_itself_while_it_is_at_hand(cli, caplog, monkeypatch):
    Path("bot.urdf").write_bytes(QUADRUPED.read_bytes())
    cli("train", "--task", "Quadruped", "--robot", "bot.urdf", *TINY)
    runs, robot = Path("runs").resolve(), Path("bot.urdf").resolve()
    monkeypatch.chdir("runs")
    ours, theirs = cli("play", runs, *SHORT).json(), cli("play", runs, *SHORT, "--engine", "mujoco").json()
    assert f"MuJoCo reads {robot} itself" in caplog.text
    assert theirs != ours
    assert metrics_of(theirs) == pytest.approx(metrics_of(ours), rel=0.02, abs=0.005, nan_ok=True)
    robot.write_text(robot.read_text().replace('"6.9"', '"20"'))
    saved = cli("play", runs, *SHORT, "--engine", "mujoco").json()
    assert "as vecrl read it, since its file has moved or changed" in caplog.text
    assert metrics_of(saved) == pytest.approx(metrics_of(theirs), rel=1e-3, abs=1e-4, nan_ok=True)


def test_a_trained_cartpole_balances_in_mujoco(cli):
    checkpoint = ROOT / "tests/data/cartpole_format_1.safetensors"
    assert cli("play", checkpoint, "--json", "--num_envs", 8, "--engine", "mujoco").json()["mean_return"] > 490


@pytest.mark.slow
@pytest.mark.parametrize("task", built_in_tasks())
def test_every_built_in_task_plays_as_it_does_in_vecrl(cli, task):
    cli("train", "--task", task, *TINY, *["task.terrain={stairs_up: 1}"] * (task == "QuadrupedRough"))
    play = ("play", "runs", "--json", "--num_envs", 4, "env.compile=false")
    # Ant's landing differs under the file's RK4. Reorient's cube tumbles, and takes its own course within 0.4 s.
    steps = {"Ant": 70, "Reorient": 2}.get(task, 20)
    play += (f"play.episode_length={steps}",)
    play += ("task.terrain={stairs_up: 1}",) * (task == "QuadrupedRough")
    ours, theirs = cli(*play).json(), cli(*play, "--engine", "mujoco")
    assert "without an export" not in theirs.err
    assert theirs.json() != ours
    assert theirs.json()["mean_return"] == pytest.approx(ours["mean_return"], rel=0.1)


def test_a_policy_with_noisy_sensors_plays_without_its_export(cli):
    play = ("play", ROOT / "tests/data/cartpole_format_1.safetensors", "--json", "--num_envs", 4, "--engine", "mujoco")
    result = cli(*play, "observations.dof_pos.noise=30")
    assert "without an export" in result.err
    assert result.json()["mean_return"] < 400
