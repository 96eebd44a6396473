"""A clock that says when each foot should be in the air, and how well the feet keep to it."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from vecrl import checks
from vecrl.env.task import VecTask
from vecrl.env.terms import Metrics
from vecrl.locomotion.frames import rotate
from vecrl.locomotion.legs import find_legs
from vecrl.sim.actor import Actor

TOUCH_FORCE = 1.0  # newtons
LONGEST_FOOT = 0.06  # m from a link's origin to its far end; a longer link is a shank, and its foot is that end


class Gait:
    """Each foot swings for half of every `period` seconds, starting at its entry of `offsets`, in periods.

    `feet` is a pattern of link names. The clock starts with the episode. With no offsets, diagonal feet swing
    together, judged by where they are now.
    """

    def __init__(
        self, task: VecTask, robot: Actor, feet: str, *, offsets: Sequence[float] | None = None, period: float
    ) -> None:
        self._task = task
        self._robot = robot
        self._feet = robot.find_bodies(feet)
        self._force = robot.contact_sensor(feet)
        self._radians_per_step = math.tau * task.dt / checks.number("The gait's period", period, above=0)
        self.period = period

        links, own = robot._asset.links, self._feet.tolist()
        legs = find_legs(robot._asset, own) if all(links[foot].body for foot in own) else []
        tips = np.array([(leg.tip - links[leg.foot].pose.pos) @ links[leg.foot].pose.rotation for leg in legs])
        has_shanks = bool(legs) and np.linalg.norm(tips, axis=1).max() > LONGEST_FOOT
        self._tips = torch.tensor(tips, dtype=torch.float32, device=task.device) if has_shanks else None
        if offsets is None:
            x, y, _ = self.positions()[0].T
            offsets = (0.5 * ((x > x.mean()) != (y > y.mean()))).tolist()
        offsets = checks.vector("The gait's offsets", offsets, len(self._feet))
        self._offsets = math.tau * torch.tensor(offsets, device=task.device)
        for index, link in enumerate(links):
            own += [index] if link.sensed_by in own else []
        others = [index for index, link in enumerate(links) if link.shapes and index not in own]
        self._others = self._feet.new_tensor(others)
        # Steps for which each foot was in the air while the robot was to move, and then all of those steps.
        name = "air_steps"
        while hasattr(task, name):  # a task may have several gaits
            name += "_"
        self._air_steps = task.add_state(name, len(self._feet) + 1)

    def clock(self) -> torch.Tensor:
        """(envs, 2): the sine and cosine of the phase, for the policy to observe."""
        phase = self._phase()
        return torch.stack([phase.sin(), phase.cos()], dim=1)

    def lift(self) -> torch.Tensor:
        """(envs, feet): how high each foot should be, from 0 throughout its stance to 1 in the middle of its swing."""
        return (self._phase()[:, None] - self._offsets).sin().clamp_min(0)

    def touching(self) -> torch.Tensor:
        """(envs, feet) bool."""
        return self._force.square().sum(2) > TOUCH_FORCE**2

    def positions(self) -> torch.Tensor:
        """(envs, feet, 3), in the world."""
        origins = self._of_feet(self._robot.body_pos)
        return origins if self._tips is None else origins + self._to_tips(self._tips)

    def heights(self) -> torch.Tensor:
        """(envs, feet): the z of each foot."""
        return self.positions()[:, :, 2]

    def slip(self) -> torch.Tensor:
        """(envs, feet): each foot's speed over the ground while it touches, in m/s."""
        velocity = self._of_feet(self._robot.body_lin_vel)
        if self._tips is not None:
            velocity = velocity + self._of_feet(self._robot.body_ang_vel).cross(self._to_tips(self._tips), dim=2)
        return torch.hypot(velocity[:, :, 0], velocity[:, :, 1]) * self.touching()

    def collisions(self) -> torch.Tensor:
        """(envs,): how many links other than the feet bear a force."""
        forces = self._robot.contact_force.movedim(0, -1).index_select(0, self._others)
        return (forces.square_().sum(1) > TOUCH_FORCE**2).sum(0)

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
        return self._task.progress_buf * self._radians_per_step

    def _to_tips(self, tips: torch.Tensor) -> torch.Tensor:
        return rotate(self._of_feet(self._robot.body_quat), tips)

    def _of_feet(self, per_link: torch.Tensor) -> torch.Tensor:
        return per_link.movedim(0, -1).index_select(0, self._feet).movedim(-1, 0)  # this copies whole rows of memory
