"""The report's plot of where things went, seen from above."""

import itertools
from typing import Any

import numpy as np
import torch
from matplotlib.patches import Polygon
from scipy.spatial import ConvexHull

from vecrl.assets.description import Pose, Shape
from vecrl.env.parts import robot_of
from vecrl.env.task import VecTask
from vecrl.sim.actor import Actor
from vecrl.support.rotations import Array
from vecrl.view.plots import ACHIEVED, COLOURS, GAIN, LOSS, style

MOST_NAMED = 3  # other actors in the legend
MOVED = 0.02  # m
GROUND_SAMPLES, GROUND_MARGIN = 160, 1.0
_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN), 0 * _TURN], axis=1)


class Overhead:
    """Of the first episodes of `envs`. The first of them is drawn with its surroundings."""

    def __init__(self, task: VecTask, envs: torch.Tensor) -> None:
        self._task, self._robot, scene = task, robot_of(task), task.sim.core.blueprint
        self._envs = envs[:1] if scene.terrain else envs  # on terrain, the others are far away
        self._others = [task.sim.actor(name) for name in task.sim.actor_names if name != self._robot.name]
        self._link = -1 if scene.actors[self._robot.name].fixed_base else 0  # a fixed base would be a dot

    def now(self) -> dict[str, torch.Tensor]:
        """What `draw` needs of a step."""
        task, envs, first = self._task, self._envs, self._envs[:1]
        found = {"path": self._robot.body_pos[:, self._link][envs]}
        found |= {"path_ended": task.reset_buf[envs], "path_terminated": task.terminated[envs]}
        for actor in self._others:
            found[f"pose/{actor.name}"] = torch.cat([actor.body_pos[first], actor.body_quat[first]], dim=2)[0]
            found[f"scale/{actor.name}"] = actor.scale[first][0]
        return found

    def draw(self, axes: Any, steps: dict[str, Any]) -> None:
        ended = steps["path_ended"]
        lasts = np.where(ended.any(0), ended.argmax(0), len(ended) - 1)
        paths = [steps["path"][: last + 1, env, :2] for env, last in enumerate(lasts)]
        axes.plot(*paths[0].T, color=ACHIEVED, linewidth=1.8, zorder=4, label=f"environment {int(self._envs[0])}")
        for path in paths[1:]:
            axes.plot(*path.T, color=ACHIEVED, linewidth=0.7, alpha=0.35)
        axes.plot(*paths[0][0], "o", color=GAIN, zorder=5, label="start")
        if falls := [path[-1] for env, path in enumerate(paths) if steps["path_terminated"][lasts[env], env]]:
            axes.plot(*np.transpose(falls), "x", color=LOSS, zorder=5, label="termination")
        moving = 0
        for actor in self._others:
            poses = steps[f"pose/{actor.name}"][: lasts[0] + 1]
            colour = "grey"
            if np.ptp(poses[:, 0, :2], axis=0).max() > MOVED:
                colour, moving = COLOURS[1 + moving % (len(COLOURS) - 1)], moving + 1
                axes.plot(*poses[:, 0, :2].T, "--", color=colour, label=actor.name if moving <= MOST_NAMED else None)
            _footprints(axes, actor, poses[-1], float(steps[f"scale/{actor.name}"][lasts[0]]), colour)
        if self._task.sim.core.blueprint.terrain and np.isfinite(paths[0]).all():
            self._ground(axes, paths[0])
        axes.set_aspect("equal", adjustable="datalim")
        style(axes, f"Path of {self._robot.body_names[self._link]}, from above", "x (m)", "y (m)")

    def _ground(self, axes: Any, path: Array) -> None:
        middle, reach = (path.min(0) + path.max(0)) / 2, np.ptp(path, axis=0).max() / 2 + GROUND_MARGIN
        x, y = (np.linspace(centre - reach, centre + reach, GROUND_SAMPLES) for centre in middle)
        points = torch.tensor(np.stack(np.meshgrid(x, y), axis=2), dtype=torch.float32).to(self._task.device)
        heights = self._task.sim.ground_height(points).cpu().numpy()
        if np.ptp(heights) > 0:
            lowest = max(heights.min(), np.median(heights) - 2.0)  # beyond the rim, there is no ground
            picture = axes.pcolormesh(x, y, heights, cmap="Greys_r", alpha=0.6, vmin=lowest, zorder=0, rasterized=True)
            axes.figure.colorbar(picture, cax=axes.inset_axes((1.02, 0, 0.03, 1)), label="ground (m)")


def _footprints(axes: Any, actor: Actor, poses: Array, scale: float, colour: str) -> None:
    for link, pose in zip(actor.rows.asset.links, poses, strict=True):
        for shape in link.shapes if np.isfinite(pose).all() else ():
            placed = Pose.of(pose[:3], pose[3:])
            on_link = _points_of(shape) @ shape.pose.rotation.T + shape.pose.pos
            points = (scale * on_link @ placed.rotation.T + placed.pos)[:, :2]
            outline = points[ConvexHull(points, qhull_options="QJ").vertices]  # joggled, as it may be a line
            axes.add_patch(Polygon(outline, color=colour, alpha=0.4, linewidth=0))


def _points_of(shape: Shape) -> Array:
    """Their convex hull is about the shape."""
    if shape.vertices:
        return np.array(shape.vertices)
    if shape.kind == "box":
        return np.array(list(itertools.product((-1, 1), repeat=3))) * shape.size
    radius, _, half_length = shape.size
    cap = _CIRCLE if shape.kind == "cylinder" else np.vstack([np.roll(_CIRCLE, axis, axis=1) for axis in range(3)])
    half_length *= shape.kind != "sphere"
    return np.vstack([radius * cap + (0, 0, end) for end in (-half_length, half_length)])
