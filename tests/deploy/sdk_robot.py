"""A robot in plain MuJoCo, behind the readings and the commands of Unitree's SDK."""

import mujoco
import numpy as np

from vecrl.deploy.unitree_runner import LowState

GO2_MOTORS = [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]


class SdkRobot:
    """`model` has a free root and an actuator for each joint, whose gains are replaced. `motors` are joints' names."""

    def __init__(self, model, motors, pose, height):
        self.model, self.data = model, mujoco.MjData(model)
        joints = [model.joint(name) for name in motors]
        self._q, self._dq = [each.qposadr[0] for each in joints], [each.dofadr[0] for each in joints]
        self._actuators = [model.actuator_trnid[:, 0].tolist().index(each.id) for each in joints]
        model.opt.integrator, model.actuator_ctrllimited[:] = mujoco.mjtIntegrator.mjINT_IMPLICITFAST, False
        self.data.qpos[2], self.data.qpos[self._q] = height, pose

    def state(self, sticks):
        qpos, qvel = self.data.qpos.copy(), self.data.qvel.copy()
        return LowState(qpos[3:7], qvel[3:6], qpos[self._q], qvel[self._dq], np.array(sticks, float))

    def follow(self, command, seconds):
        model, own = self.model, self._actuators
        model.actuator_gainprm[own, 0], model.actuator_biasprm[own, 1:3] = 1, -np.c_[command.kp, command.kd]
        self.data.ctrl[own] = command.kp * command.q + command.kd * command.dq
        mujoco.mj_step(model, self.data, round(seconds / model.opt.timestep))

    def velocity(self):
        """Forward, to the left, and turning."""
        rotation = np.zeros(9)
        mujoco.mju_quat2Mat(rotation, self.data.qpos[3:7])
        return np.append((self.data.qvel[:3] @ rotation.reshape(3, 3))[:2], self.data.qvel[5])


def drive(robot, step, sticks, seconds, period=0.02):
    """`step` takes a `LowState` and gives a `LowCommand`. Returns the velocity after each."""
    velocities = []
    for _ in range(round(seconds / period)):
        robot.follow(step(robot.state(sticks)), period)
        velocities.append(robot.velocity())
    return np.array(velocities)
