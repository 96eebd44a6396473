"""Pictures of one environment, ray-cast on the simulator's device. They need no display and no GL."""

import numpy as np
import torch
import warp as wp
from numpy.typing import NDArray

from vecrl.env.task import VecTask
from vecrl.rays.cast import place
from vecrl.rays.targets import placing_rows, targets_of
from vecrl.sim.launch import Launch, as_array
from vecrl.support.rotations import Array
from vecrl.view import shading
from vecrl.view.scenery import FIELD_OF_VIEW, Follower, Scenery

HAZE = 14  # in distances from the eye to the subject
CLEARANCE = 0.6  # of the eye above a terrain, in the subject's radii


class Camera:
    def __init__(self, task: VecTask, size: tuple[int, int]) -> None:
        self._task, self._scenery = task, Scenery(task)
        self._width, self._height = width, height = size
        self._followers: dict[int, Follower] = {}
        self._env = 0
        self._live = placing_rows(task.sim)
        self._posed = [rows.new_zeros(len(rows), 1) for rows in self._live]
        self._pos = self._posed[0]
        targets = targets_of(task.sim, self._scenery.visuals, self._scenery.planes, 1)
        colours = [visual.colour for visuals in self._scenery.visuals.values() for visual in visuals]
        self._colours = self._pos.new_tensor(colours or [(0, 0, 0)]).square()
        self._frame = self._pos.new_zeros(4, 3)
        rows, columns = (-(-side // (2 * shading.BLOCK)) + 1 for side in (height, width))
        self._draft = self._pos.new_zeros(3, shading.BLOCK * rows, shading.BLOCK * columns)
        self._picture = self._pos.new_zeros(height, width, 3, dtype=torch.uint8)
        canvas = shading.Canvas()
        canvas.targets, canvas.depth = targets, HAZE * float(np.linalg.norm(self._scenery.eye))
        canvas.colours, canvas.camera = as_array(self._colours, wp.vec3), as_array(self._frame, wp.vec3)
        canvas.draft, canvas.picture = as_array(self._draft), as_array(self._picture, wp.vec3ub)
        # Each thread gets rows of blocks from all over the picture, since the sky is cheap.
        shuffled = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
        blocks = torch.arange(rows * columns, dtype=torch.int32).view(rows, columns)[shuffled].flatten().to(task.device)
        self._passes = [Launch(place, 1, targets, *self._posed)]
        for kernel in (shading.draft, shading.finish):
            self._passes.append(Launch(kernel, self._draft[0].numel(), canvas, blocks))

    def pose(self, env: int) -> None:
        """Takes that environment as it is now, for the next picture."""
        self._env = env
        for own, live in zip(self._posed, self._live, strict=True):
            own.copy_(live[:, env : env + 1])

    def picture(self, seconds: float) -> NDArray[np.uint8]:
        """(height, width, 3), of the last `pose`. The camera has had `seconds` to follow since its last picture."""
        scenery = self._scenery
        follower = self._followers.setdefault(self._env, Follower(leash=1.5 * scenery.radius))
        target = follower.follow(scenery.subject(self._pos.view(-1, 3).cpu().numpy()), seconds)
        self._frame.copy_(torch.from_numpy(self._looking(self._above_ground(target + scenery.eye), target)))
        for launch in self._passes:
            launch()
        return self._picture.to("cpu", copy=True).numpy()

    def _above_ground(self, eye: Array) -> Array:
        """High enough that no hill on the way to the subject hides it."""
        if self._task.sim.core.model.terrain:
            shares = np.linspace(0, 0.7, 24)
            line = eye - shares[:, None] * self._scenery.eye
            ground = self._task.sim.core.table.ground_height(self._pos.new_tensor(line)).cpu().numpy()
            eye[2] += max(((ground - line[:, 2]) / (1 - shares)).max() + CLEARANCE * self._scenery.radius, 0)
        return eye

    def _looking(self, eye: Array, target: Array) -> Array:
        forward = (target - eye) / np.linalg.norm(target - eye)
        right = np.cross(forward, (0, 0, 1)) / np.hypot(*forward[:2])
        pitch = 2 * np.tan(FIELD_OF_VIEW / 2) / min(self._width, self._height)
        across, down = pitch * right, pitch * np.cross(forward, right)
        return np.array([eye, forward - (self._width * across + self._height * down) / 2, across, down])
