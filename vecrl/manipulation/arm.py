"""An arm's hand: where it is, how it moves with the joints, and its gripper."""

import re
from typing import Any

import torch

from vecrl import frames
from vecrl.env.parts import register
from vecrl.env.task import VecTask
from vecrl.manipulation.servos import Servos
from vecrl.robots.workspace import Chain
from vecrl.sim.actor import Actor

TOUCH_FORCE = 0.1  # N


class Arm:
    """Takes what `add_arm` returned. As a real arm's controller does, it cancels its own weight.

    `joints` are the arm's own dofs, without the fingers. The hand's position is that of `cfg.grasp_point`.
    """

    def __init__(self, task: VecTask, robot: Actor, chain: Chain) -> None:
        gripper, self.robot, self.servos, self.dt = chain.gripper, robot, Servos(task, robot), task.dt
        tensor, self._hand = self.servos.default_pose.new_tensor, gripper.hand
        self.joints = torch.tensor(chain.dofs, device=task.device)
        self.has_fingers, self.opening, self.reach = bool(gripper.motors), gripper.opening, chain.reach()  # m
        self.workspace = tensor(task.cfg.workspace)
        self._point, self._axes = tensor(gripper.grasp_point), tensor([[*gripper.approach], [*gripper.across]])
        self._closed, self._stroke = tensor(gripper.closed_pose), tensor(gripper.open_pose - gripper.closed_pose)
        self._is_joint = torch.zeros_like(self._closed).index_fill_(0, self.joints, 1)
        self._pads = [robot.body_names[chain.asset.bodies[body].link] for body in gripper.pads]
        self._jacobian, self._bias = robot.jacobian(robot.body_names[self._hand]), robot.bias_force
        register(task, self)

    def for_export(self) -> dict[str, Any]:
        robot, ends = self.robot, torch.stack([self._closed, self._closed + self._stroke], dim=1).tolist()
        fingers = {name: ends[dof] for dof, name in enumerate(robot.dof_names) if not self._is_joint[dof]}
        return {"hand": robot.body_names[self._hand], "grasp_point": self._point.tolist(), "fingers": fingers}

    def reset(self, envs: torch.Tensor, noise: float) -> None:
        """Call in `reset_envs`. The arm's joints start within `noise` of the default pose."""
        self.servos.reset(envs, noise * self._is_joint)

    def pose(self) -> tuple[torch.Tensor, torch.Tensor]:
        quat = self.robot.body_quat[:, self._hand]
        return frames.transform(self.robot.body_pos[:, self._hand], quat, self._point), quat

    def axes(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The directions in which the hand points, and in which it opens."""
        pointing, across = frames.rotate(self.robot.body_quat[:, self._hand, None], self._axes).unbind(1)
        return pointing, across

    def jacobian(self) -> torch.Tensor:
        """(envs, 6, joints): the hand's linear and then its angular velocity, for a unit of each joint's speed."""
        linear, angular = self._jacobian.index_select(2, self.joints).chunk(2, dim=1)
        lever = frames.rotate(self.robot.body_quat[:, self._hand], self._point)[:, :, None].expand_as(angular)
        return torch.cat([linear + torch.linalg.cross(angular.double(), lever.double(), dim=1).float(), angular], dim=1)

    def velocity(self) -> torch.Tensor:
        """(envs, 6): linear, and then angular."""
        return (self.jacobian() * self.of_joints(self.robot.dof_vel)[:, None]).sum(2)

    def openness(self) -> torch.Tensor:
        """(envs,): from 0 for shut to 1 for wide open."""
        return ((self.robot.dof_pos - self._closed) * self._stroke).sum(1) / self._stroke.square().sum().clamp_min(
            1e-12
        )

    def pad_sensors(self, other: Actor) -> list[torch.Tensor]:
        """Call in `setup`. For `grips`: the live forces of `other` on each of the two fingers that face each other."""
        return [self.robot.contact_sensor(re.escape(pad), other)[:, 0] for pad in self._pads]

    def grips(self, sensors: list[torch.Tensor]) -> torch.Tensor:
        """Whether both fingers press on it from the inside."""
        across = self.axes()[1]
        return ((sensors[0] * across).sum(1) > TOUCH_FORCE) & ((sensors[1] * across).sum(1) < -TOUCH_FORCE)

    def of_joints(self, values: torch.Tensor) -> torch.Tensor:
        """From (envs, dofs) to (envs, joints)."""
        return values.index_select(-1, self.joints)

    def drive(self, targets: torch.Tensor, openness: torch.Tensor | None, torques: torch.Tensor | None = None) -> None:
        """`targets` and `torques` are (envs, joints). An `openness` of None keeps the fingers open."""
        share = torch.ones_like(targets[:, :1]) if openness is None else openness.clamp(0, 1)[:, None]
        forces = self._bias * self._is_joint
        self.servos.drive(
            (self._closed + share * self._stroke).index_copy(1, self.joints, targets),
            forces if torques is None else forces.index_add(1, self.joints, torques),
        )
