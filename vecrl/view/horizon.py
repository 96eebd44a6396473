"""Keeps terrain from hiding the robot: the world tilts towards a camera that is too low to see over it."""

import numpy as np

from vecrl.env.task import VecTask
from vecrl.support.rotations import Array
from vecrl.view.scenery import Scenery

BEARINGS = np.linspace(0, 2 * np.pi, 16, endpoint=False)
MARGIN, STEEPEST = np.radians(12), np.radians(80)


class Horizon:
    def __init__(self, task: VecTask, scenery: Scenery, reach: float) -> None:
        self._core, self._scenery = task.sim.core, scenery
        self._distances = np.geomspace(scenery.radius, reach, 12)
        around = np.stack([np.cos(BEARINGS), np.sin(BEARINGS), 0 * BEARINGS], axis=1)
        self._offsets = np.vstack([(0, 0, 0), *(around[:, None] * self._distances[:, None])])

    def measure(self, poses: list[Array]) -> Array:
        """(poses, bearings): how steeply the ground rises from under the robot. Call it on the task's thread."""
        if not self._core.model.terrain:
            return np.zeros((len(poses), len(BEARINGS)))
        subjects = np.nan_to_num([self._scenery.subject(pos) for pos in poses], posinf=0, neginf=0)
        table = self._core.table
        heights = table.ground_height(table.memory.new_tensor(subjects[:, None] + self._offsets)).cpu().numpy()
        feet = np.maximum(heights[:, :1], subjects[:, 2:] - self._scenery.radius)
        return np.arctan((heights[:, 1:] - feet).reshape(len(poses), len(BEARINGS), -1) / self._distances).max(2)


def tilt_for(eye: Array, horizon: Array) -> Array:
    """The rotation vector of the world that lifts `eye`, a place relative to the robot, clear of the horizon."""
    bearing, elevation = np.arctan2(eye[1], eye[0]), np.arctan2(eye[2], np.hypot(*eye[:2]))
    rise = horizon[np.cos(BEARINGS - bearing) > np.cos(1.5 * BEARINGS[1])].max()
    lack = min(rise + min(rise, MARGIN), STEEPEST) - max(elevation, 0)
    return (lack if lack > 0 else 0) * np.array([-np.sin(bearing), np.cos(bearing), 0])
