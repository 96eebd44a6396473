"""A Go1 policy that was trained in another simulator walks here as it does in MuJoCo."""

import numpy as np
import onnxruntime
import pytest
import torch

import vecrl
from tests.helpers import real_robot

HOME = torch.tensor([0.1, 0.9, -1.8, -0.1, 0.9, -1.8] * 2)
COMMANDS = torch.tensor([[1.0, 0, 0], [-0.5, 0, 0], [0, 0.5, 0], [0, 0, 1.0]])
IN_MUJOCO = [0.998, -0.478, 0.447, 0.856]  # on feet.xml, over seconds 2 to 10


@pytest.mark.parametrize("model", ["feet", "full"])
def test_it_walks_at_the_same_speeds(model):
    policy = onnxruntime.InferenceSession(real_robot("go1/policy.onnx"))
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(real_robot(f"go1/{model}.xml")), len(COMMANDS), "cpu")
    robot = sim.actor("trunk")
    imu = robot.imu("imu")
    robot.set_root_state(pos=(0, 0, 0.278))
    robot.set_dof_state(pos=HOME)
    actions, velocities = torch.zeros(len(COMMANDS), 12), []
    for _ in range(500):
        terms = imu.lin_vel, imu.gyro, robot.gravity_local, robot.dof_pos - HOME, robot.dof_vel, actions, COMMANDS
        rows = torch.cat(terms, 1).numpy()
        actions = torch.from_numpy(np.concatenate([policy.run(None, {"obs": row[None]})[0] for row in rows]))
        robot.set_controls(HOME + 0.5 * actions)
        sim.step(5)
        velocities.append(torch.cat([robot.root_lin_vel_local[:, :2], robot.root_ang_vel_local[:, 2:]], 1))
    speeds = torch.stack(velocities[100:]).mean(0)[COMMANDS != 0].tolist()
    print(f"{model}.xml: {np.round(speeds, 3)}")
    assert speeds == pytest.approx(IN_MUJOCO, abs=0.03)
