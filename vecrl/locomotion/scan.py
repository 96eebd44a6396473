"""The height of the ground around a robot."""

import torch

from vecrl.env.task import VecTask
from vecrl.frames import heading
from vecrl.sim.actor import Actor
from vecrl.support import checks


class HeightScan:
    """A grid of `points` (along, across), `spacing` metres apart, that is centred on the root and turns with it."""

    def __init__(self, task: VecTask, robot: Actor, *, points: tuple[int, int] = (9, 5), spacing: float = 0.15) -> None:
        self._sim = task.sim
        self._robot = robot
        counts = [checks.integer("The height scan's points", count, at_least=1) for count in points]
        lines = [torch.arange(count, device=task.device) - (count - 1) / 2 for count in counts]
        self._along, self._across = (
            checks.number("The height scan's spacing", spacing, above=0) * torch.cartesian_prod(*lines).T
        )

    def read(self) -> torch.Tensor:
        """(envs, along x across): how far the root is above the ground at each point, from back right to front left.

        It sees the surface below the root's level, and so no roof. Where the ground rises above that, it is negative.
        """
        (cos, sin), (x, y, z) = heading(self._robot.root_quat).T[:, :, None], self._robot.root_pos.T[:, :, None]
        points = [x + cos * self._along - sin * self._across, y + sin * self._along + cos * self._across]
        return z - self._sim.ground_height(torch.stack([*points, z.expand_as(points[0])], dim=2))
