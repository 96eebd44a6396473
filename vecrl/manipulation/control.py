"""Three ways for actions to move an arm. In each, an action says how fast to move, so none has a state.

Matrices are doubles. Each device adds a product's terms in its own order, and physics would magnify a float's last bit.
"""

from typing import Any, Literal

import torch

from vecrl import frames
from vecrl.env.parts import register
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError
from vecrl.manipulation.arm import Arm
from vecrl.support import checks

Control = Literal["joints", "ik", "osc"]

JOINT_SPEED, TURNING_SPEED, HAND_SPEED = 1.5, 1.5, 0.6  # rad/s, rad/s and reaches a second, for an action of 1
DAMPING = 0.05  # of least squares, in reaches; it bounds the joints' speeds where the arm is stretched out
HOMING = 2.0  # 1/s, at which joints that the hand does not need return to the default pose


class JointControl:
    """An action for each of the arm's joints. `speed` scales them all."""

    def __init__(self, task: VecTask, arm: Arm, speed: float = 1.0) -> None:
        self.arm, self.num_actions, self.speed = arm, len(arm.joints), checks.number("task.speed", speed, above=0)
        _check_servos(arm)
        register(task, self)

    def for_export(self) -> dict[str, Any]:
        return {"control": "joints", "speeds": [self.speed * JOINT_SPEED] * self.num_actions}

    def apply(self, actions: torch.Tensor, openness: torch.Tensor | None = None) -> None:
        """Call in `pre_physics_step`. `openness` is the gripper's, from 0 to 1."""
        _move_joints(self.arm, self.speed * JOINT_SPEED * actions, openness)


class InverseKinematics:
    """Six actions move the hand and turn it, along the world's axes. Damped least squares finds the joints' targets."""

    num_actions, name = 6, "ik"

    def __init__(self, task: VecTask, arm: Arm, speed: float = 1.0) -> None:
        self.arm, self.speed = arm, checks.number("task.speed", speed, above=0)
        self.response = max(0.1, 3 * task.dt)  # s in which the hand would close a gap at its first speed
        self._units = arm.workspace.new_tensor([arm.reach] * 3 + [1.0] * 3)
        self._speeds = self._units * self._units.new_tensor([HAND_SPEED] * 3 + [TURNING_SPEED] * 3)
        if self.name == "ik":
            _check_servos(arm)
        register(task, self)

    def for_export(self) -> dict[str, Any]:
        return {"control": self.name, "speeds": (self.speed * self._speeds).tolist()}

    def apply(self, actions: torch.Tensor, openness: torch.Tensor | None = None) -> None:
        """Call in `pre_physics_step`. `openness` is the gripper's, from 0 to 1."""
        self.move(self.speed * self._speeds * actions, openness)

    def move_to(self, pos: torch.Tensor, quat: torch.Tensor, openness: torch.Tensor | None = None) -> None:
        """In place of `apply`, for a pose in the world. The hand goes no faster than at an action of 1."""
        own_pos, own_quat = self.arm.pose()
        gap = torch.cat([pos - own_pos, frames.orientation_error(quat, own_quat)], dim=1)
        actions = gap / (2 * self.response * self.speed * self._speeds)
        self.apply(actions / actions.abs().amax(1, keepdim=True).clamp_min(1), openness)

    def move(self, twist: torch.Tensor, openness: torch.Tensor | None) -> None:
        """`twist` is (envs, 6): the hand's linear and then its angular velocity."""
        jacobian = self.arm.jacobian().double() / self._units[:, None]

        def least_speeds(wanted: torch.Tensor, damping: float) -> torch.Tensor:
            return _times(jacobian.mT, _solve(jacobian @ jacobian.mT, wanted.double()[..., None], damping**2)[..., 0])

        speeds = least_speeds(twist / self._units, DAMPING)
        if len(self.arm.joints) > 6:  # less the part that would move the hand, which needs no damping to be bounded
            speeds = speeds + self._homing() - least_speeds(_times(jacobian, self._homing()), DAMPING / 10)
        _move_joints(self.arm, speeds.float(), openness)

    def _homing(self) -> torch.Tensor:
        """An arm with no joint to spare would only be pulled off its goal."""
        arm = self.arm
        return HOMING * (len(arm.joints) > 6) * arm.of_joints(arm.servos.default_pose - arm.robot.dof_pos)


class OperationalSpace(InverseKinematics):
    """The same actions, by torques that give the hand the wanted acceleration (Khatib 1987). The arm then yields to a
    push as a damper would. It switches the servos of the arm's joints off.
    """

    name = "osc"

    def __init__(self, task: VecTask, arm: Arm, speed: float = 1.0) -> None:
        super().__init__(task, arm, speed)
        self._rate, self._mass = 0.8 / task.dt, arm.robot.mass_matrix  # 1/s; at more than 1 / dt it would overshoot
        joints = arm.joints.tolist()

        def switch_off() -> None:
            _ = task.cfg.stiffness, task.cfg.damping  # so that it follows `Servos` whenever that sets them again
            arm.robot.set_drive(stiffness=0.0, damping=0.0, dofs=joints)

        task.follow_cfg(switch_off)

    def move(self, twist: torch.Tensor, openness: torch.Tensor | None) -> None:
        arm, robot = self.arm, self.arm.robot
        jacobian, speeds = arm.jacobian().double() / self._units[:, None], arm.of_joints(robot.dof_vel)
        mass = arm.of_joints(self._mass.index_select(1, arm.joints)).double()
        resting = self._rate * (self._homing() - speeds)  # the accelerations that the joints would choose
        yielding = _solve(mass, jacobian.mT)
        wanted = self._rate * (twist / self._units - _times(jacobian, speeds)) - _times(jacobian, resting)
        force = _solve(jacobian @ yielding, wanted[..., None], DAMPING**2 / mass.diagonal(dim1=1, dim2=2).amax(1))
        change = resting + _times(yielding, force[..., 0])
        drag = arm.of_joints(robot.joint_damping) * (speeds + change * arm.dt / 2)
        torques = (_times(mass, change) + drag).float()
        # Clipping each joint alone would turn the hand off its course.
        excess = (torques.abs() / (0.6 * arm.of_joints(robot.dof_effort_limits))).amax(1, keepdim=True)
        arm.drive(arm.of_joints(robot.dof_pos), openness, torques / excess.clamp_min(1))


CONTROLS: dict[Control, type[JointControl] | type[InverseKinematics]] = {
    "joints": JointControl,
    "ik": InverseKinematics,
    "osc": OperationalSpace,
}


def _check_servos(arm: Arm) -> None:
    if not arm.of_joints(arm.robot.drive_stiffness).all():
        raise VecrlError("A joint with a task.stiffness of 0 cannot follow targets. Raise it, or set task.control=osc.")


def _move_joints(arm: Arm, speeds: torch.Tensor, openness: torch.Tensor | None) -> None:
    """A servo moves at a steady speed if its target leads it by its own lag."""
    robot = arm.robot
    lag = (robot.drive_damping + robot.joint_damping) / robot.drive_stiffness.clamp_min(1e-9) + arm.dt / 2
    arm.drive(arm.of_joints(robot.dof_pos) + arm.of_joints(lag) * speeds, openness)


def _times(matrices: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
    return (matrices * vectors[:, None]).sum(2)


def _solve(matrices: torch.Tensor, columns: torch.Tensor, shift: torch.Tensor | float = 0.0) -> torch.Tensor:
    """For positive definite matrices, with `shift` added to their diagonals. It is Gauss and Jordan's elimination in
    plain arithmetic, which a step compiles.
    """
    size, rows = matrices.shape[1], torch.cat([matrices, columns], dim=2)
    for index in range(size):
        pivot = rows[:, index, 1:] / (rows[:, index, 0] + shift)[:, None]
        rows = rows[:, :, 1:] - rows[:, :, :1] * pivot[:, None]
        rows = torch.cat([rows[:, :index], pivot[:, None], rows[:, index + 1 :]], dim=1)
    return rows
