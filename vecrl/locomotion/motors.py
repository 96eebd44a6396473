"""Turns actions into the targets of drives that behave like a real robot's."""

import math

import torch

from vecrl.env.parts import register
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError
from vecrl.robots.linkages import linked_dofs
from vecrl.sim.actor import Actor
from vecrl.support import checks

SATURATED = 0.95  # of the torque that a drive can give at its speed
LONGEST_QUEUE = 1000  # control steps


class Motors:
    """Sets the gains, limits and pose of `task.cfg`, a completed `RobotConfig`. An action is an offset from that pose.

    There are `num_actions`: one for each joint but those of `cfg.held_joints`. The action of one of
    `cfg.wheels` is its speed, in units of `cfg.wheel_speed`.
    Torque falls from `corner_speed`, a share of each joint's speed limit. Each episode's targets arrive after
    `delay` seconds, give or take up to the share `delay_spread` of that.
    """

    def __init__(
        self,
        task: VecTask,
        robot: Actor,
        action_scale: float,
        corner_speed: float = 1.0,
        delay: float = 0.0,
        delay_spread: float = 0.0,
    ) -> None:
        cfg = task.cfg
        self._task = task
        self.robot = robot
        self.set_action_scale(action_scale)
        self.corner_speed = corner_speed
        from_file, names = robot.joint_friction.clone(), robot.dof_names
        held, wheels = (
            checks.matching(f"task.{key}", pattern, names) if (pattern := getattr(cfg, key, None)) else []
            for key in ("held_joints", "wheels")
        )
        self._has_wheels = bool(wheels)
        self._has_angle = from_file.new_tensor([dof not in wheels for dof in range(len(names))])
        self._wheel_speeds = torch.zeros_like(self._has_angle)

        def set_stiffness() -> None:
            robot.set_drive(stiffness=cfg.stiffness)
            if wheels:
                robot.set_drive(stiffness=0.0, dofs=wheels)

        def set_friction() -> None:
            robot.set_parameters(joint_friction=cfg.joint_friction)
            robot.set_parameters(joint_friction=robot.joint_friction.maximum(from_file))

        def set_speed_limit() -> None:
            robot.set_drive(speed_limit=cfg.speed_limit)
            self.set_corner_speed(self.corner_speed)

        # One at a time, so that a change of one setting leaves alone what the task has made of the others.
        task.follow_cfg(set_stiffness)
        task.follow_cfg(lambda: robot.set_drive(damping=cfg.damping))
        task.follow_cfg(lambda: robot.set_drive(effort_limit=cfg.effort_limit))
        task.follow_cfg(set_speed_limit)
        task.follow_cfg(lambda: robot.set_parameters(armature=cfg.armature))
        task.follow_cfg(set_friction)
        if wheels:
            task.follow_cfg(lambda: self._wheel_speeds.copy_((1 - self._has_angle) * cfg.wheel_speed))
        robot.set_dof_state(pos=cfg.default_pose)
        self.default_pose = robot.dof_pos[0].clone()
        self._driven = torch.tensor([dof for dof in range(len(names)) if dof not in held], device=task.device)
        self.num_actions = len(self._driven)
        linked = linked_dofs(robot.rows.asset)
        # 1 for each joint that can be moved on its own, and 0 for those in a closed loop or a coupling.
        self.is_free = self.default_pose.new_tensor([dof not in linked for dof in range(len(names))])
        if held and not self.num_actions:
            raise VecrlError("task.held_joints matches every joint, which leaves nothing to learn. Narrow it.")

        # The simulator holds targets back for up to a control step. Whole steps beyond that wait here.
        # Speed targets act at once, so a wheel's delay is rounded to whole control steps.
        self._decimation = task.settings.sim.decimation
        self._queued_steps = self._queue_for(delay, delay_spread)
        self._queue = task.add_state("queued_actions", (self._queued_steps, self.num_actions))
        self._delay_steps = task.add_state("delay_steps")
        self.set_delay(delay, delay_spread)
        register(task, self)

    def set_action_scale(self, action_scale: float) -> None:
        self.action_scale = checks.number("action_scale", action_scale, above=0)

    def set_corner_speed(self, corner_speed: float) -> None:
        self.corner_speed = checks.number("corner_speed", corner_speed, above=0)
        self.robot.set_drive(corner_speed=self.robot.dof_vel_limits * self.corner_speed)

    def set_delay(self, delay: float, delay_spread: float) -> None:
        """It holds from each environment's next reset on."""
        if self._queue_for(delay, delay_spread) > self._queued_steps:
            room = (self._queued_steps + (0.5 if self._has_wheels else 1)) * self._task.dt
            raise VecrlError(
                f"A delay of up to {delay * (1 + delay_spread):g} s is more than the {room:g} s that the motors were "
                "set up for. Give the longest delay in the settings, and have the curriculum lower it."
            )
        self.delay, self.delay_spread = delay, delay_spread
        if not delay:
            self._delay_steps.zero_()

    def _queue_for(self, delay: float, delay_spread: float) -> int:
        checks.number("delay", delay, at_least=0)
        if checks.number("delay_spread", delay_spread, at_least=0) > 1:
            raise VecrlError(f"delay_spread is {delay_spread:g}. It is a share of the delay, so keep it within 1.")
        if (delay + delay * delay_spread) / self._task.dt > LONGEST_QUEUE:
            raise VecrlError(
                f"A delay of {delay:g} s is over {LONGEST_QUEUE:,} control steps of {self._task.dt:g} s. "
                "Lower task.delay, or raise sim.dt or sim.decimation."
            )
        longest = round((delay + delay * delay_spread) / self._task.sim.dt)
        steps = longest / self._decimation
        return round(steps) if self._has_wheels else max(math.ceil(steps) - 1, 0)

    def reset(self, envs: torch.Tensor, around: torch.Tensor | None = None) -> None:
        """Call in `reset_envs`, with its mask. The drives hold `around`, if given, until the first action arrives."""
        if self.delay:
            spread = self.delay * self.delay_spread
            seconds = self._task.random.uniform(self.delay - spread, self.delay + spread)
            torch.where(envs, (seconds / self._task.sim.dt).round(), self._delay_steps, out=self._delay_steps)
            held = self.default_pose
            if around is not None:
                held = held + self.action_scale * self._on_joints(self._as_actions(around))
            self.robot.set_dof_targets(held, envs=envs)
        if around is not None and self._queued_steps:
            torch.where(envs[:, None, None], self._as_actions(around)[:, None], self._queue, out=self._queue)

    def apply(self, actions: torch.Tensor, around: torch.Tensor | None = None) -> None:
        """Call in `pre_physics_step`. With `around`, which is (envs, dofs), actions are offsets from that pose."""
        if around is not None:
            actions = actions + self._as_actions(around)
        steps, rolling = self._delay_steps, actions
        if self._queued_steps:
            recent = torch.cat([actions[:, None], self._queue], dim=1)
            self._queue.copy_(recent[:, :-1])
            if self._has_wheels:
                rolling = _aged(recent, (steps / self._decimation).round().clamp(0, self._queued_steps))
            whole = ((steps / self._decimation).ceil() - 1).clamp(0, self._queued_steps)
            actions, steps = _aged(recent, whole), steps - whole * self._decimation
        offsets = self.action_scale * self._on_joints(actions)
        if self._has_wheels:
            offsets = offsets * self._has_angle
            self.robot.set_dof_velocity_targets(self._on_joints(rolling) * self._wheel_speeds)
        delay = steps * self._task.sim.dt if self.delay else None
        self.robot.set_dof_targets(self.default_pose + offsets, delay=delay)

    def _as_actions(self, pose: torch.Tensor) -> torch.Tensor:
        return ((pose - self.default_pose) * self._has_angle).index_select(1, self._driven) / self.action_scale

    def _on_joints(self, actions: torch.Tensor) -> torch.Tensor:
        if self.num_actions == len(self.default_pose):
            return actions
        return actions.new_zeros(len(actions), len(self.default_pose)).index_copy_(1, self._driven, actions)

    def offsets(self) -> torch.Tensor:
        """(envs, dofs): each joint's position from the default pose. A wheel's is zero, since its angle is no pose."""
        offsets = self.robot.dof_pos - self.default_pose
        return offsets * self._has_angle if self._has_wheels else offsets

    def metrics(self) -> dict[str, torch.Tensor]:
        """The share of joints that are at their torque limit, and the mechanical power of all, in watts."""
        robot = self.robot
        power = robot.dof_force * robot.dof_vel
        fading = (robot.dof_vel.abs() - robot.drive_corner_speed) / (robot.dof_vel_limits - robot.drive_corner_speed)
        share = robot.drive_strength.clamp_max(1) * (1 - fading.nan_to_num(0).clamp(0, 1) * (power > 0))
        saturated = robot.dof_force.abs() >= SATURATED * share * robot.dof_effort_limits
        return {"torque_saturation": saturated.float().mean(1), "power": power.abs().sum(1)}


def _aged(recent: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
    """Each environment's actions of so many control `steps` ago."""
    return recent.take_along_dim(steps.long()[:, None, None], dim=1)[:, 0]
