"""Turns actions into the targets of drives that behave like a real robot's."""

import math

import torch

from vecrl.env.parts import register
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError
from vecrl.sim.actor import Actor
from vecrl.support import checks

SATURATED = 0.95  # of the torque that a drive can give at its speed


class Motors:
    """Sets the gains, limits and pose of `task.cfg`, a completed `RobotConfig`. An action is an offset from that pose.

    There are `num_actions`: one for each joint but those of `cfg.held_joints`.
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
        self.action_scale = checks.number("action_scale", action_scale, above=0)
        self.delay = checks.number("delay", delay, at_least=0)
        if checks.number("delay_spread", delay_spread, at_least=0) > 1:
            raise VecrlError(f"delay_spread is {delay_spread:g}. It is a share of the delay, so keep it within 1.")
        self._spread = delay * delay_spread
        robot.set_drive(cfg.stiffness, cfg.damping, cfg.effort_limit, speed_limit=cfg.speed_limit)
        robot.set_drive(corner_speed=robot.dof_vel_limits * checks.number("corner_speed", corner_speed, above=0))
        from_file = robot.joint_friction.clone()
        robot.set_parameters(armature=cfg.armature, joint_friction=cfg.joint_friction)
        robot.set_parameters(joint_friction=robot.joint_friction.maximum(from_file))
        robot.set_dof_state(pos=cfg.default_pose)
        self.default_pose = robot.dof_pos[0].clone()
        names, pattern = robot.dof_names, getattr(cfg, "held_joints", None)
        held = checks.matching("task.held_joints", pattern, names) if pattern else []
        self._driven = torch.tensor([dof for dof in range(len(names)) if dof not in held], device=task.device)
        self.num_actions = len(self._driven)
        if held and not self.num_actions:
            raise VecrlError("task.held_joints matches every joint, which leaves nothing to learn. Narrow it.")

        # The simulator holds targets back for up to a control step. Whole steps beyond that wait here.
        self._decimation = task.settings.sim.decimation
        longest = round((delay + self._spread) / task.sim.dt)
        self._queued_steps = max(math.ceil(longest / self._decimation) - 1, 0)
        self._queue = task.add_state("queued_actions", (self._queued_steps, self.num_actions))
        self._delay_steps = task.add_state("delay_steps")
        register(task, self)

    def reset(self, envs: torch.Tensor) -> None:
        """Call in `reset_envs`, with its mask."""
        if self.delay:
            seconds = self._task.random.uniform(self.delay - self._spread, self.delay + self._spread)
            torch.where(envs, (seconds / self._task.sim.dt).round(), self._delay_steps, out=self._delay_steps)
            self.robot.set_dof_targets(self.default_pose, envs=envs)

    def apply(self, actions: torch.Tensor) -> None:
        """Call in `pre_physics_step`."""
        steps = self._delay_steps
        if self._queued_steps:
            recent = torch.cat([actions[:, None], self._queue], dim=1)
            self._queue.copy_(recent[:, :-1])
            whole = ((steps / self._decimation).ceil() - 1).clamp(0, self._queued_steps)
            actions = recent.take_along_dim(whole.long()[:, None, None], dim=1)[:, 0]
            steps = steps - whole * self._decimation
        if self.num_actions < len(self.default_pose):
            actions = actions.new_zeros(len(actions), len(self.default_pose)).index_copy_(1, self._driven, actions)
        delay = steps * self._task.sim.dt if self.delay else None
        self.robot.set_dof_targets(self.default_pose + self.action_scale * actions, delay=delay)

    def metrics(self) -> dict[str, torch.Tensor]:
        """The share of joints that are at their torque limit, and the mechanical power of all, in watts."""
        robot = self.robot
        power = robot.dof_force * robot.dof_vel
        fading = (robot.dof_vel.abs() - robot.drive_corner_speed) / (robot.dof_vel_limits - robot.drive_corner_speed)
        share = robot.drive_strength.clamp_max(1) * (1 - fading.nan_to_num(0).clamp(0, 1) * (power > 0))
        saturated = robot.dof_force.abs() >= SATURATED * share * robot.dof_effort_limits
        return {"torque_saturation": saturated.float().mean(1), "power": power.abs().sum(1)}
