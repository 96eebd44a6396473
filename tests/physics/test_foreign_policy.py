"""A Go1 policy that was trained in another simulator walks here as it does in MuJoCo."""

import mujoco
import numpy as np
import onnxruntime
import pytest
import torch

import vecrl
from tests.helpers import real_robot

HOME, HEIGHT = np.array([0.1, 0.9, -1.8, -0.1, 0.9, -1.8] * 2, np.float32), 0.278
COMMANDS = np.array([[1.0, 0, 0], [-0.5, 0, 0], [0, 0.5, 0], [0, 0, 1.0]], np.float32)
STEPS, SETTLING, DECIMATION = 500, 100, 5
# Its gaits forwards and in a turn are chaotic: in either engine, a start 0.01 mm higher moves them by up to 0.03.
HEIGHTS = HEIGHT + 1e-5 * np.arange(6)
STATED = np.array([0.02, 0.002, 0.002, 0.02])  # m/s and rad/s, as in docs/physics.md


def act(policy, *terms):
    return policy.run(None, {"obs": np.concatenate(terms, dtype=np.float32)[None]})[0][0]


def speeds_in_vecrl(path, policy, height):
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(path), len(COMMANDS), "cpu")
    robot = sim.actor("trunk")
    imu = robot.imu("imu")
    robot.set_root_state(pos=(0, 0, height))
    robot.set_dof_state(pos=HOME)
    actions, velocities = np.zeros((len(COMMANDS), 12)), []
    for _ in range(STEPS):
        seen = imu.lin_vel, imu.gyro, robot.gravity_local, robot.dof_pos - torch.tensor(HOME), robot.dof_vel
        actions = np.stack(
            [act(policy, *own) for own in zip(torch.cat(seen, 1).numpy(), actions, COMMANDS, strict=True)]
        )
        robot.set_controls(HOME + 0.5 * actions)
        sim.step(DECIMATION)
        velocities.append(torch.cat([robot.root_lin_vel_local[:, :2], robot.root_ang_vel_local[:, 2:]], 1).numpy())
    return np.mean(velocities[SETTLING:], 0)[COMMANDS != 0]


def speed_in_mujoco(path, policy, command, height):
    model = mujoco.MjModel.from_xml_path(str(path))
    data, imu, twist = mujoco.MjData(model), model.site("imu").id, np.zeros(6)
    data.qpos[2], data.qpos[7:] = height, HOME
    mujoco.mj_forward(model, data)
    action, velocities = np.zeros(12), []
    for _ in range(STEPS):
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_SITE, imu, twist, True)
        gravity = -data.body("trunk").xmat[6:]
        action = act(policy, twist[3:], twist[:3], gravity, data.qpos[7:] - HOME, data.qvel[6:], action, command)
        data.ctrl = HOME + 0.5 * action
        mujoco.mj_step(model, data, DECIMATION)
        mujoco.mj_step1(model, data)  # poses and velocities after the last step, and not before it
        velocities.append([*(data.qvel[:3] @ data.body("trunk").xmat.reshape(3, 3))[:2], data.qvel[5]])
    return np.mean(velocities[SETTLING:], 0)[command != 0].item()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["feet", "full"])
def test_it_walks_at_the_same_speeds(model):
    path, policy = real_robot(f"go1/{model}.xml"), onnxruntime.InferenceSession(real_robot("go1/policy.onnx"))
    ours = np.mean([speeds_in_vecrl(path, policy, height) for height in HEIGHTS], 0)
    theirs = np.mean([[speed_in_mujoco(path, policy, each, height) for each in COMMANDS] for height in HEIGHTS], 0)
    print(f"{model}.xml: MuJoCo {np.round(theirs, 3)}, vecrl {np.round(ours, 3)}")
    assert (np.abs(ours - theirs) < STATED).all()
    assert ours == pytest.approx(COMMANDS.sum(1), abs=0.2)
