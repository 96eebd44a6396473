from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, ROOT, real_robot
from vecrl.config.layers import for_evaluation
from vecrl.deploy.export import export
from vecrl.deploy.mujoco_engine import MujocoEngine
from vecrl.env.loader import build, task_settings
from vecrl.learn.networks import ActorCritic
from vecrl.learn.policy import Policy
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
        ("Quadruped", "go2", {}),
        ("Quadruped", "anymal_c", {}),
        ("Quadruped", "go1/full.xml", {}),
        ("QuadrupedBall", None, {"task.ball_distance": [0.45, 0.5]}),
    ],
)
def test_a_restless_policy_moves_alike_in_both_engines(tmp_path, caplog, name, robot, overrides):
    overrides = overrides | {"task.robot": robot and str(real_robot(robot))}
    ours, theirs = as_played(name, overrides), as_played(name, overrides)
    observations = ours.reset()
    networks = ActorCritic(*(group.shape[1] for group in observations.values()), 12, ours.settings.train, seed=0)
    networks.actor[-1].weight.data *= 150
    policy = Policy(networks, ours.settings.env.clip_actions)
    export(as_played(name, overrides), policy, tmp_path)
    engine = MujocoEngine(theirs, tmp_path, threads=1)
    theirs.reset()
    for _ in range(10):
        observations = ours.step(policy(observations))[0]
        theirs.step(engine.act(None))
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
    assert theirs["metrics"] == pytest.approx(ours["metrics"], rel=0.02, abs=0.005)
    robot.write_text(robot.read_text().replace('"6.9"', '"20"'))
    saved = cli("play", runs, *SHORT, "--engine", "mujoco").json()
    assert "as vecrl read it, since its file has moved or changed" in caplog.text
    assert saved["metrics"] == pytest.approx(theirs["metrics"], rel=1e-3, abs=1e-4)


def test_a_trained_cartpole_balances_in_mujoco(cli):
    checkpoint = ROOT / "tests/data/cartpole_format_1.safetensors"
    assert cli("play", checkpoint, "--json", "--num_envs", 8, "--engine", "mujoco").json()["mean_return"] > 490


def test_an_mjcf_scene_plays(cli):
    cli("train", "--task", "Ant", *TINY)
    ours, theirs = (cli("play", "runs", *SHORT, "--engine", engine).json() for engine in ("vecrl", "mujoco"))
    assert theirs["mean_return"] == pytest.approx(ours["mean_return"], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings", "reason"),
    [
        ("def pre_physics_substep(self): pass", (), "actuator model of its own"),
        ("def pre_physics_step(self, actions): self.motors.apply(actions**3)", (), "pre_physics_step"),
        ("def post_physics_step(self): self.robot.set_body_forces(1.0)", (), "set_body_forces"),
        ("def post_physics_step(self): self.robot.set_drive(damping=5.0)", (), "drive_damping differs"),
        ("pass", ("play.randomize=true",), "differs between environments"),
        ("pass", ("play.observation_noise=true",), "noise"),
        ("pass", ("task.ground=mesh",), "ground is a mesh"),
    ],
)
def test_what_mujoco_cannot_reproduce_is_refused_by_name(cli, method, settings, reason):
    Path("mine.py").write_text(f"import vecrl\nclass Mine(vecrl.load_task('Quadruped')):\n    {method}\n")
    cli("train", "--task", "mine.py", *TINY)
    message = cli("play", "--task", "mine.py", "--engine", "mujoco", *SHORT, *settings, status=2).err
    assert "cannot reproduce Mine" in message
    assert reason in message
