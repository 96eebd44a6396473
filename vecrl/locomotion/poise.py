"""What tells a gait that is fit for a real robot from one that merely follows its commands."""

import math

import torch

from vecrl.env.task import VecTask
from vecrl.env.terms import Metrics
from vecrl.frames import heading
from vecrl.locomotion.commands import VelocityCommand
from vecrl.locomotion.gait import Gait
from vecrl.sim.actor import Actor

COUNTING_SECONDS = 10.0  # that `standing_steps` counts over
NEAR_STOP = 0.02  # of a joint's range
SOFT_LANDING = 0.3  # m/s
NEAR_SPEED_LIMIT = 0.95
MIDDLE = 0.1  # a foot nearer to the centre line than this share of the outermost's distance is on neither side


class Poise:
    """Measures standing still, walking straight, the load on each side, landings and the joints' limits.

    A foot lands at the downward speed that it had one control step before it touches.
    """

    def __init__(self, task: VecTask, robot: Actor, gait: Gait, command: VelocityCommand) -> None:
        self._task, self._robot, self._gait, self._command = task, robot, gait, command
        feet = len(gait.feet)
        across = gait.positions()[0, :, 1] - gait.positions()[0, :, 1].mean()
        self._sides = across.sign() * (across.abs() > MIDDLE * across.abs().max())
        self._landing = task.add_state("poise_landing_speed", feet)
        self._descent = task.add_state("poise_descent", feet)
        self._touched = task.add_state("poise_touched", feet, dtype=torch.bool)
        self._landed = task.add_state("poise_landed", feet, dtype=torch.bool)
        self._lifted = task.add_state("poise_lifted")
        # The place and heading at which the present command settled, and since then the loads' difference and sum.
        self._start = task.add_state("poise_settled_pose", 4)
        self._loads = task.add_state("poise_loads", 2)

    def update(self) -> None:
        """Call in `post_physics_step`."""
        touching, settled = self._gait.touching(), self._command.settled()[:, None]
        self._landed.copy_(touching & ~self._touched)
        self._landing.copy_(self._descent * self._landed)
        self._lifted.copy_((self._touched & ~touching).sum(1))
        self._touched.copy_(touching)
        self._descent.copy_((-self._gait.velocities()[:, :, 2]).clamp_min(0))
        self._start.copy_(torch.where(settled, self._start, self._pose()))
        load = self._gait.forces()[:, :, 2]
        both = torch.stack([(load * self._sides).sum(1), (load * self._sides.abs()).sum(1)], dim=1)
        self._loads.copy_((self._loads + both) * settled)

    def haste(self) -> torch.Tensor:
        """(envs, feet): by how much each foot comes down faster than a soft landing would, in m/s.

        Penalise this in every step. A large penalty at the landing alone is lost where the total reward is clamped.
        """
        return (self._descent - SOFT_LANDING).clamp_min(0)

    def at_stops(self) -> torch.Tensor:
        """(envs, dofs) bool: which joints are at an end of their range."""
        lower, upper = self._robot.dof_pos_limits.unbind(-1)
        margin = (NEAR_STOP * (upper - lower)).nan_to_num(0, 0, 0)
        return (self._robot.dof_pos < lower + margin) | (self._robot.dof_pos > upper - margin)

    def metrics(self) -> Metrics:
        robot, command = self._robot, self._command
        settled, ending = command.settled(), command.settled() & command.ending()
        standing, straight = ~command.moving(), command.moving() & (command.followed[:, 1:] == 0).all(1)
        (x, y, cos, sin), (first_x, first_y, first_cos, first_sin) = self._pose().T, self._start.T
        turned = torch.atan2(sin * first_cos - cos * first_sin, cos * first_cos + sin * first_sin)
        landings = self._landed.sum(1)
        return {
            "landing_speed": (self._landing.sum(1) / landings.clamp_min(1), settled & (landings > 0)),
            "standing_steps": (self._lifted * (COUNTING_SECONDS / self._task.dt), settled & standing),
            "standing_drift": (torch.hypot(x - first_x, y - first_y), ending & standing),
            "veer": (turned.abs() * (180 / math.pi), ending & straight),
            "load_imbalance": (2 * self._loads[:, 0].abs() / self._loads[:, 1].clamp_min(1e-6), ending & straight),
            "speed_saturation": (robot.dof_vel.abs() >= NEAR_SPEED_LIMIT * robot.dof_vel_limits).float().mean(1),
            "joint_stop_rate": self.at_stops().float().mean(1),
        }

    def _pose(self) -> torch.Tensor:
        return torch.cat([self._robot.root_pos[:, :2], heading(self._robot.root_quat)], dim=1)
