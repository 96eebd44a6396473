"""The ground that a robot walks on, as its rewards should see it."""

import torch

from vecrl.assets.description import Pose
from vecrl.env.task import VecTask
from vecrl.sim.actor import Actor


class Ground:
    """Heights are those of the surface below the root's level, so a roof does not count.

    A hole counts as `reach` metres below the point, since a foot over a gap says nothing of how high the robot stands.
    """

    def __init__(self, task: VecTask, robot: Actor, *, reach: float) -> None:
        self._sim, self._robot, self._reach = task.sim, robot, reach
        scene = task.sim.core.blueprint
        has_relief = scene.terrain is not None and (scene.terrain.lowest, scene.terrain.highest) != (0, 0)
        # Whether it is all at z = 0, so that nobody need ask.
        self.is_level = not (has_relief or scene.file_actors) and all(each.pose == Pose() for each in scene.planes)

    def under(self, points: torch.Tensor) -> torch.Tensor:
        """Takes (..., envs, points, 3), and returns (..., envs, points)."""
        level = self._robot.root_pos[:, None, 2:].expand(*points.shape[:-1], 1)
        heights = self._sim.ground_height(torch.cat([points[..., :2], level], dim=-1))
        return heights.maximum(points[..., 2] - self._reach)
