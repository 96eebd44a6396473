"""The position servos of an arm or a hand."""

from typing import Any

import numpy as np
import torch

from vecrl.env.parts import register
from vecrl.env.task import VecTask
from vecrl.robots.gripper import driven_dofs, tendon_motors
from vecrl.robots.linkages import linked_dofs
from vecrl.sim.actor import Actor


class Servos:
    """Sets the gains and the pose of `task.cfg`, a completed `ServoConfig`."""

    def __init__(self, task: VecTask, robot: Actor) -> None:
        cfg, asset, self._task, self.robot = task.cfg, robot.rows.asset, task, robot
        task.follow_cfg(lambda: robot.set_drive(stiffness=cfg.stiffness))
        task.follow_cfg(lambda: robot.set_drive(damping=cfg.damping))
        task.follow_cfg(lambda: robot.set_parameters(armature=cfg.armature))
        robot.set_dof_state(pos=cfg.default_pose)
        self.default_pose = robot.dof_pos[0].clone()
        shared = {dof: dofs[0] for dofs in tendon_motors(asset) for dof in dofs}
        leaders = {dof: shared.get(dof, dof) for dof in driven_dofs(asset)}
        motors, dofs = sorted(set(leaders.values())), range(len(asset.dofs))
        self.num_motors = len(motors)
        self._motor_of = torch.tensor([motors.index(leaders.get(dof, motors[0])) for dof in dofs], device=task.device)
        self._is_driven = self.default_pose.new_tensor([dof in leaders for dof in dofs])
        self._is_free = self.default_pose.new_tensor([dof not in linked_dofs(asset) for dof in dofs])
        # A file's servo on a tendon cannot be switched off, so it is given the control that agrees with the targets.
        gains = np.zeros((len(asset.dofs) + 1, len(asset.actuators)))
        for column, drive in enumerate(actuator.drive for actuator in asset.actuators):
            if drive and drive.gain[0] and drive.bias[1]:
                gains[-1, column] = -drive.bias[0] / drive.gain[0]
                for name, weight in drive.transmission.dofs:
                    gains[robot.dof_names.index(name), column] = -drive.bias[1] * weight / drive.gain[0]
        self._to_controls = self.default_pose.new_tensor(gains) if gains.any() else None
        register(task, self)

    def for_export(self) -> dict[str, Any]:
        return {"default_pose": self.default_pose.tolist()}

    def reset(self, envs: torch.Tensor, noise: torch.Tensor | float) -> None:
        """Call in `reset_envs`. Each joint starts within `noise` of the default pose."""
        offsets = noise * self._is_free * self._task.random.uniform(-1, 1, len(self.default_pose))
        pose = self.within_limits(self.default_pose + offsets)
        self.robot.set_dof_state(pos=pose, envs=envs)
        self.robot.set_dof_targets(pose, envs=envs)

    def of_motors(self, values: torch.Tensor) -> torch.Tensor:
        """From (envs, motors) to (envs, dofs). The joints of one tendon share a value, and passive ones get zero."""
        return values.index_select(1, self._motor_of) * self._is_driven

    def within_limits(self, pose: torch.Tensor) -> torch.Tensor:
        return pose.clamp(*self.robot.dof_pos_limits.unbind(2))

    def drive(self, targets: torch.Tensor, forces: torch.Tensor | None = None) -> None:
        """Both are (envs, dofs)."""
        targets = self.within_limits(targets)
        if self._to_controls is not None:
            self.robot.set_controls(targets @ self._to_controls[:-1] + self._to_controls[-1])
        self.robot.set_dof_targets(targets)
        if forces is not None:
            self.robot.set_dof_forces(forces)
