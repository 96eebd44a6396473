"""A clock that says when each foot should be in the air, and how well the feet keep to it."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from vecrl.env.parts import TOUCH_FORCE, register
from vecrl.env.task import VecTask
from vecrl.env.terms import Metrics
from vecrl.errors import VecrlError
from vecrl.frames import rotate
from vecrl.robots.feet import alternating_offsets, foot_points
from vecrl.robots.legs import find_legs
from vecrl.sim.actor import Actor
from vecrl.support import checks

LONGEST_FOOT = 0.06  # m from a link's origin to its far end; a longer link is a shank, and its foot is that end


class Gait:
    """Each foot swings for the share `swing` of every `period` seconds, starting at its entry of `offsets`, in periods.

    `feet` is a pattern of link names. The clock starts with the episode. With no offsets, neighbouring feet
    swing in turn, judged by where they are now: four trot, and six make two tripods. With `flat_feet`, each is measured
    at the middle of its sole. A foot on a joint that matches `wheels` is measured at its hub, and rolling is no slip.
    """

    def __init__(
        self,
        task: VecTask,
        robot: Actor,
        feet: str,
        *,
        offsets: Sequence[float] | None = None,
        period: float,
        swing: float = 0.5,
        flat_feet: bool = False,
        wheels: str | None = None,
    ) -> None:
        self._task = task
        self.feet = robot.find_bodies(feet)
        self._robot, self._force = robot, robot.contact_sensor(feet)
        self.set_timing(period, swing)

        links, own = robot.rows.asset.links, self.feet.tolist()
        legs = find_legs(robot.rows.asset, own) if all(links[foot].body for foot in own) else []
        rolling = robot.find_dofs(wheels).tolist() if wheels else []
        tips, axles = foot_points(robot.rows.asset, legs, flat_feet, rolling)
        # (feet, 3), in each link's frame and as long as its wheel's radius; None if there are no wheels.
        self.axles = self._force.new_tensor(axles) if axles.any() else None
        at_tips = bool(legs) and (flat_feet or axles.any() or np.linalg.norm(tips, axis=1).max() > LONGEST_FOOT)
        for index, link in enumerate(links):
            own += [index] if link.sensed_by in own else []
        others = [index for index, link in enumerate(links) if link.shapes and index not in own]
        self._others = self.feet.new_tensor(others)
        self._tips = self._force.new_tensor(tips) if at_tips else None  # from each link's origin
        if offsets is None:
            offsets = alternating_offsets(np.array(self.positions()[0].tolist()))
        offsets = checks.vector("The gait's offsets", offsets, len(self.feet))
        self._offsets = math.tau * torch.tensor(offsets, device=task.device)
        # Steps for which each foot was in the air while the robot was to move, and then all of those steps.
        name = "air_steps"
        while hasattr(task, name):  # a task may have several gaits
            name += "_"
        self._air_steps = task.add_state(name, len(self.feet) + 1)
        register(task, self)

    def set_timing(self, period: float, swing: float = 0.5) -> None:
        self.period = checks.number("The gait's period", period, above=0)
        if checks.number("The gait's share of swing", swing, above=0) >= 1:
            raise VecrlError(f"The gait's share of swing is {swing:g}, so no foot would stand. Keep it below 1.")
        self.swing = swing

    def clock(self) -> torch.Tensor:
        """(envs, 2): the sine and cosine of the phase, for the policy to observe."""
        phase = self._phase()
        return torch.stack([phase.sin(), phase.cos()], dim=1)

    def lift(self) -> torch.Tensor:
        """(envs, feet): how high each foot should be, from 0 throughout its stance to 1 in the middle of its swing."""
        phases = self._phase() - self._offsets[:, None]
        if self.swing != 0.5:
            phases = phases.remainder_(math.tau).div_(2 * self.swing).clamp_max_(1.5 * math.pi)
        return phases.sin_().clamp_min_(0).T.contiguous()

    def touching(self) -> torch.Tensor:
        """(envs, feet) bool."""
        return _is_touch(self._force)

    def positions(self) -> torch.Tensor:
        """(envs, feet, 3), in the world."""
        origins = _of_links(self._robot.body_pos, self.feet)
        return origins if self._tips is None else origins + self._turned_tips()

    def heights(self) -> torch.Tensor:
        """(envs, feet): the z of each foot."""
        return self.positions()[:, :, 2]

    def forces(self) -> torch.Tensor:
        """(envs, feet, 3): the contact force on each foot, in the world."""
        return self._force

    def velocities(self) -> torch.Tensor:
        """(envs, feet, 3), in the world."""
        velocity = _of_links(self._robot.body_lin_vel, self.feet)
        if self._tips is not None:
            velocity += torch.linalg.cross(_of_links(self._robot.body_ang_vel, self.feet), self._to_contacts())
        return velocity

    def slip(self) -> torch.Tensor:
        """(envs, feet): each foot's speed over the ground while it touches, in m/s."""
        return self.velocities()[:, :, :2].square().sum(2).sqrt_() * self.touching()

    def collisions(self) -> torch.Tensor:
        """(envs,): how many links other than the feet bear a force."""
        return _is_touch(_of_links(self._robot.contact_force, self._others)).sum(1)

    def update(self, moving: torch.Tensor) -> None:
        """Call in `post_physics_step`, for `metrics`. `moving` is (envs,) bool."""
        self._air_steps[:, :-1] += ~self.touching() & moving[:, None]
        self._air_steps[:, -1] += moving

    def metrics(self) -> Metrics:
        on_ground, moving_steps = self.touching().sum(1), self._air_steps[:, -1]
        air_share = self._air_steps[:, :-1].amin(1) / moving_steps.clamp_min(1)
        return {
            "foot_slip": (self.slip().sum(1) / on_ground.clamp_min(1), on_ground > 0),
            "min_air_share": (air_share, self._task.reset_buf & (moving_steps > 0)),
            "undesired_contact_rate": self.collisions() > 0,
        }

    def _phase(self) -> torch.Tensor:
        return self._task.progress_buf * (math.tau * self._task.dt / self.period)

    def _to_contacts(self) -> torch.Tensor:
        """From each link's origin to its tip, or to the lowest point of its wheel."""
        if self.axles is None:
            return self._turned_tips()
        x, y, z = rotate(_of_links(self._robot.body_quat, self.feet), self.axles).unbind(2)
        level = torch.hypot(x, y).clamp_min(1e-6)
        return self._turned_tips() + torch.stack([x * z / level, y * z / level, -level], dim=2)

    def _turned_tips(self) -> torch.Tensor:
        assert self._tips is not None
        return rotate(_of_links(self._robot.body_quat, self.feet), self._tips)


def _of_links(tensor: torch.Tensor, links: torch.Tensor) -> torch.Tensor:
    """The environments stay last in memory, as in the simulator, which is the faster way."""
    return tensor.movedim(0, -1).index_select(0, links).movedim(-1, 0)


def _is_touch(force: torch.Tensor) -> torch.Tensor:
    return force.square().sum(2) > TOUCH_FORCE**2
