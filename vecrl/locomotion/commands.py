"""Velocity commands, and how well a robot follows them."""

import torch

from vecrl.env.parts import Axis, register
from vecrl.env.task import VecTask
from vecrl.env.terms import Metrics
from vecrl.errors import VecrlError
from vecrl.sim.actor import Actor
from vecrl.support import checks

SETTLING_SECONDS = 1.0  # after each new command, left out of the metrics
LEAST_MOTION = 0.1  # the length of a command that is not one to stand
UNITS = {"Forward": "m/s", "Sideways": "m/s", "Turning": "rad/s"}

Interval = tuple[float, float]


class VelocityCommand:
    """`value` is (envs, 3): forward and sideways speed and turning rate, in the root's frame.

    Each is uniform in its (low, high), and is drawn again every `period` seconds of an episode. A share
    `standing` of the draws is all zero, and a share `spinning` only turns.
    """

    def __init__(
        self,
        task: VecTask,
        robot: Actor,
        *,
        forward: Interval,
        sideways: Interval,
        turning: Interval,
        period: float,
        standing: float = 0.0,
        spinning: float = 0.0,
    ) -> None:
        self._task = task
        self._robot = robot
        self.ranges = torch.zeros(3, 2, device=task.device)
        self.set_ranges(forward=forward, sideways=sideways, turning=turning)
        self.set_draws(period=period, standing=standing, spinning=spinning)
        self.value = task.add_state("velocity_command", 3)
        self.followed = task.add_state("followed_velocity_command", 3)
        register(task, self)

    def set_ranges(self, *, forward: Interval, sideways: Interval, turning: Interval) -> None:
        """They hold from the next draw on."""
        ranges = []
        for name, interval in {"forward": forward, "sideways": sideways, "turning": turning}.items():
            ranges.append(checks.vector(f"The {name} command range", interval, 2))
            if interval[0] > interval[1]:
                raise VecrlError(f"The {name} command range is {list(interval)}. Give the lower end first.")
        self.axes = [Axis(name, unit, *ends) for (name, unit), ends in zip(UNITS.items(), ranges, strict=True)]
        self.ranges.copy_(torch.tensor(ranges))

    def set_draws(self, *, period: float, standing: float = 0.0, spinning: float = 0.0) -> None:
        self.period = checks.number("The command period", period, above=0)
        self.standing = checks.number("The share of standing commands", standing, at_least=0)
        self.spinning = checks.number("The share of spinning commands", spinning, at_least=0)
        if (in_place := standing + spinning) > 1:
            raise VecrlError(f"The shares of standing and spinning commands add up to {in_place:g}. Keep within 1.")

    @property
    def _period_steps(self) -> int:
        return max(round(self.period / self._task.dt), 1)

    def update(self) -> None:
        """Call in `post_physics_step`."""
        self.followed.copy_(self.value)
        self.draw(self._task.progress_buf % self._period_steps == 0)

    def draw(self, envs: torch.Tensor) -> None:
        """Call in `reset_envs`, with its mask."""
        fresh = self._task.random.uniform(self.ranges[:, 0], self.ranges[:, 1], 3)
        if in_place := self.standing + self.spinning:
            kind = self._task.random.uniform(0, 1, 1)
            fresh[:, :2] *= kind >= in_place
            fresh[:, 2:] *= kind >= self.standing
        torch.where(envs[:, None], fresh, self.value, out=self.value)

    def moving(self) -> torch.Tensor:
        """(envs,) bool: whether the last action answered a command other than to stand."""
        return self.followed.square().sum(1) > LEAST_MOTION**2

    def asks_to_move(self) -> torch.Tensor:
        """(envs,) bool: the same for the command that the next action will answer."""
        return self.value.square().sum(1) > LEAST_MOTION**2

    def settled(self) -> torch.Tensor:
        """(envs,) bool: whether the robot has had a second to take up its command."""
        earlier_steps = (self._task.progress_buf - 1) % self._period_steps
        return earlier_steps >= round(SETTLING_SECONDS / self._task.dt)

    def ending(self) -> torch.Tensor:
        """(envs,) bool: whether this step was the last under its command. It is known from `compute_rewards` on."""
        return (self._task.progress_buf % self._period_steps == 0) | self._task.reset_buf

    def achieved(self) -> torch.Tensor:
        """(envs, 3): what the robot does, in the same terms."""
        return torch.cat([self._robot.root_lin_vel_local[:, :2], self._robot.root_ang_vel_local[:, 2:]], dim=1)

    def errors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The length of the planar velocity's error in m/s, and the size of the turning rate's in rad/s."""
        velocity = self._robot.root_lin_vel_local
        planar = torch.hypot(self.followed[:, 0] - velocity[:, 0], self.followed[:, 1] - velocity[:, 1])
        return planar, (self.followed[:, 2] - self._robot.root_ang_vel_local[:, 2]).abs()

    def metrics(self) -> Metrics:
        settled, (linear, angular) = self.settled(), self.errors()
        return {"lin_vel_error": (linear, settled), "ang_vel_error": (angular, settled)}
