"""What controllers read stays live while MuJoCo takes the steps."""

import pytest
import torch

import vecrl
from tests.helpers import inertial, joint, link, write_urdf
from vecrl.mujoco_bridge.backend import take_over


@pytest.fixture
def tasks(tmp_path):
    """The same task in each engine."""
    ahead = '<origin xyz="0.2 0 0" rpy="0.3 0 0"/><axis xyz="0 1 0"/>'
    links = [link(name, inertial(0.5, origin='<origin xyz="0.1 0 0"/>')) for name in ("base", "arm", "wrist", "hand")]
    joints = joint("base", "arm", "continuous", ahead), joint("arm", "wrist", inside=ahead)
    path = write_urdf(tmp_path, *links, *joints, joint("wrist", "hand", "continuous", ahead))

    class Arm(vecrl.VecTask):
        def create_scene(self, scene):
            scene.add_actor("robot", vecrl.load_asset(path), fixed_base=True)

        def setup(self):
            self.robot, self.num_actions = self.sim.actor("robot"), 2
            self.robot.set_drive(stiffness=10.0, damping=1.0)
            self.robot.set_parameters(mass=2.5, bodies="arm")

        def pre_physics_step(self, actions):
            self.robot.set_dof_targets(actions)

        def compute_rewards(self):
            return {"high": self.robot.root_pos[:, 2]}

        def compute_observations(self):
            return {"dof_pos": self.robot.dof_pos}

    ours, theirs = (vecrl.make(Arm, 4, "cpu", overrides={"rewards.high": 1.0}) for _ in range(2))
    theirs.robot.force_sensor("hand")
    take_over(theirs, 1)
    return ours, theirs


def readings(robot):
    sensors = (part for name in ("base", "wrist", "hand") for part in robot.force_sensor(name))
    return robot.jacobian("hand"), robot.mass_matrix, robot.bias_force, *sensors


@pytest.mark.slow
def test_both_engines_read_alike(tasks):
    ours, theirs = tasks
    ours.reset()
    theirs.reset()
    both = readings(ours.robot), readings(theirs.robot)  # after MuJoCo's model was built
    first = [reading.clone() for reading in both[1]]
    for _ in range(15):
        ours.step(actions := torch.tensor([[0.7, -0.9]] * 4))
        theirs.step(actions)
    for expected, actual, earlier in zip(*both, first, strict=True):
        assert (actual - expected).abs().max() < 1e-3 * expected.abs().max()
        assert (actual - earlier).abs().max() > 1e-2 * expected.abs().max()
