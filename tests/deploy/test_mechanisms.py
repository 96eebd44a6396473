"""A robot with loops, tendons and drives of their own is stored, exported and played in MuJoCo like any other."""

import numpy as np
import pytest
import torch

import vecrl
from tests.deploy.test_any_input import policy_for
from tests.helpers import write_mjcf
from vecrl.deploy.closed_loop import ExportedPolicy
from vecrl.deploy.export import export
from vecrl.deploy.runner import Controller
from vecrl.mujoco_bridge.backend import take_over

ROD = '<geom type="capsule" fromto="0 0 0 .2 0 0" size=".02" contype="0" conaffinity="0"/>'
HAND = f"""<body name="robot" pos="0 0 1">{ROD}
  <body name="palm"><joint name="wrist" axis="0 0 1" damping=".1"/>{ROD}<site name="palm"/>
  <body name="left" pos=".2 .05 0"><joint name="left" axis="0 0 1" ref="10" damping=".05"/>{ROD}
    <body name="link" pos=".2 0 0" euler="0 0 -90"><joint type="ball" damping=".01"/>{ROD}</body></body>
  <body name="right" pos=".2 -.15 0"><joint name="right" axis="0 0 1" damping=".05"/>{ROD}</body>
  <body name="thumb" pos="0 0 .1"><joint name="thumb" axis="0 1 0" damping=".05"/>{ROD}
    <site name="nail" pos=".1 0 .05"/></body></body></body>"""
HAND_PARTS = """<tendon><fixed name="both"><joint joint="left" coef=".5"/><joint joint="right" coef=".5"/></fixed>
  <spatial name="band" stiffness="40" damping="1" range="0 .2"><site site="palm"/><site site="nail"/></spatial></tendon>
  <equality><connect body1="link" body2="right" anchor=".2 0 0"/>
    <joint joint1="thumb" joint2="left" polycoef="0 .5 .2 0 0"/></equality>
  <actuator><position name="wrist" joint="wrist" kp="3"/>
    <position name="grip" tendon="both" kp="2" kv=".05" timeconst=".05" ctrlrange="-.2 .5"/></actuator>"""
DRONE = """<body name="robot" pos="0 0 1"><freejoint/><geom type="box" size=".1 .1 .02" mass=".3"/>
  <site name="a" pos=".02 0 0"/><site name="b" pos="-.02 0 0"/></body>"""
DRONE_PARTS = """<option density="1.2" viscosity=".01"/><actuator>
  <motor name="a" site="a" gear="0 0 4 0 0 .01" ctrlrange="0 1"/><motor name="b" site="b" gear="0 0 4 0 0 -.01"/>
  </actuator>"""
ROBOTS = {"hand": (HAND, HAND_PARTS), "drone": (DRONE, DRONE_PARTS)}


def task_for(path, is_whole_file):
    class Machine(vecrl.VecTask):
        def create_scene(self, scene):
            if is_whole_file:
                return vecrl.Scene.from_mjcf(path, dt=scene.dt)
            return scene.add_actor("robot", vecrl.load_asset(path), pos=(1, 2, 3))

        def setup(self):
            self.robot, self.num_actions = self.sim.actor("robot"), 2

        def pre_physics_step(self, actions):
            self.robot.set_controls(0.1 + 0.5 * actions)

        def compute_rewards(self):
            return {"high": self.robot.root_pos[:, 2]}

        def compute_observations(self):
            robot = self.robot
            return {"dof_pos": robot.dof_pos} if robot.dof_names else {"ang_vel": robot.root_ang_vel_local}

    return Machine


@pytest.mark.slow
@pytest.mark.parametrize("is_whole_file", [True, False])
@pytest.mark.parametrize("robot", ROBOTS)
def test_the_export_has_the_controls_and_moves_mujoco_alike(tmp_path, robot, is_whole_file):
    kind = task_for(write_mjcf(tmp_path, *ROBOTS[robot]), is_whole_file)
    exported, ours, theirs = (vecrl.make(kind, 8, "cpu", overrides={"rewards.high": 1.0}) for _ in range(3))
    policy, folder = policy_for(exported, [0.7, 0.9]), tmp_path / "export"
    manifest, _ = export(exported, policy, folder)
    assert (manifest["user_defined"], manifest["format_version"]) == ([], 4)
    assert manifest["controls"]["names"] == (["grip"] if robot == "hand" else ["a", "b"])
    assert Controller(folder).controls.shape == (1, len(manifest["controls"]["names"]))

    take_over(theirs, 1)
    runner, observations = ExportedPolicy(theirs, folder), ours.reset()
    start = ours.robot.body_pos.clone()
    theirs.reset()
    for _ in range(15):
        with torch.no_grad():
            observations = ours.step(policy(observations["actor"]))[0]
        theirs.step(runner(theirs.obs_buf))
    assert (ours.robot.body_pos - start).abs().max() > 0.05
    assert theirs.robot.body_pos.numpy() == pytest.approx(ours.robot.body_pos.numpy(), abs=2e-3)
    assert np.allclose(*(each.sim.state_dict()["activations"] for each in (ours, theirs)), atol=1e-3)


@pytest.mark.slow
def test_mujoco_follows_a_mocap_body(tmp_path):
    bodies = HAND + '<body name="grip" mocap="true"/><body name="box"><freejoint/><geom size=".05"/></body>'
    path = write_mjcf(tmp_path, bodies, HAND_PARTS + '<equality><weld body1="grip" body2="box"/></equality>')
    kind = task_for(path, is_whole_file=True)
    task = vecrl.make(kind, 4, "cpu", overrides={"rewards.high": 1.0})
    take_over(task, 1)
    goals = 0.05 * torch.arange(12.0).view(4, 3)
    task.reset()
    task.sim.actor("grip").set_root_state(pos=goals)
    for _ in range(20):
        task.step(torch.zeros(4, 2))
    assert task.sim.actor("box").root_pos.numpy() == pytest.approx(goals.numpy(), abs=2e-3)


@pytest.mark.slow
def test_a_run_resumes_exactly_and_outlives_its_file(tmp_path):
    path = write_mjcf(tmp_path, HAND, HAND_PARTS)
    kind, options = task_for(path, is_whole_file=False), {"num_envs": 8, "device": "cpu", "num_threads": 1}
    options |= {"overrides": {"rewards.high": 1.0, "env.episode_length": 30, "play.episode_length": 10}}
    whole = vecrl.train(kind, logdir=tmp_path / "whole", max_iterations=2, **options)
    half = vecrl.train(kind, logdir=tmp_path / "half", max_iterations=1, **options)
    path.unlink()
    resumed = vecrl.train(kind, logdir=tmp_path / "half", resume=half.path, max_iterations=2, **options)
    weights = [run.policy().state_dict() for run in (whole, resumed)]
    assert all(torch.equal(weights[0][name], weights[1][name]) for name in weights[0])
    assert resumed.evaluate(num_envs=4, engine="mujoco")
