"""What the viewer and the video both draw, and where they look."""

import importlib
import logging
from dataclasses import replace
from typing import Any

import numpy as np

from vecrl.assets.description import Asset, Pose, Vector
from vecrl.assets.loading import is_mjcf
from vecrl.assets.visuals import Visual, solid_visuals, urdf_visuals
from vecrl.assets.world import World
from vecrl.env.parts import robot_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, quiet
from vecrl.rays.targets import centre_and_reach, first_link, link_rows
from vecrl.support.rotations import Array

logger = logging.getLogger(__name__)

TRUNK = (0.95, 0.45, 0.1)
LIMBS = ((0.88, 0.89, 0.9), (0.24, 0.26, 0.3))  # by turns, down each limb
OTHERS = ((0.15, 0.45, 0.9), (0.2, 0.7, 0.4), (0.75, 0.3, 0.7), (0.9, 0.75, 0.15))
FIXTURE = (0.55, 0.57, 0.6)
EYE = np.array([0.62, -0.72, 0.31])  # from the subject, in the world
FIELD_OF_VIEW = np.radians(34)  # from top to bottom
FOLLOWING_SECONDS = 0.35


class Scenery:
    """`visuals` are by actor, and each has a colour."""

    def __init__(self, task: VecTask) -> None:
        sim, self.robot = task.sim, robot_of(task)
        others = [name for name in sim.actor_names if name != self.robot.name]
        self.visuals: dict[str, list[Visual]] = {}
        for name, placed in sim.core.blueprint.actors.items():
            accent = OTHERS[others.index(name) % len(OTHERS)] if name in others else TRUNK
            is_fixture = placed.fixed_base and (placed.collide or bool(placed.asset.joints))
            colours = _body_colours(placed.asset, accent, is_fixture)
            self.visuals[name] = [
                replace(visual, colour=visual.colour or colours[placed.asset.links[visual.link].body])
                for visual in _visuals_of(task, placed.asset)
            ]
        self._find_subject(task)
        self.planes = [plane.pose for plane in sim.core.blueprint.planes]
        if not sim.core.blueprint.grounds:  # motion shows only against something
            self.planes.append(Pose((0.0, 0.0, min(0.0, self._start[2] - 2 * self.radius))))
        self.has_company = any(not sim.core.blueprint.actors[name].fixed_base for name in others)
        self.eye = EYE * self.radius * (1.9 if self.has_company else 1.15) / np.tan(FIELD_OF_VIEW / 2)

    def subject(self, pos: Array) -> Array:
        """The point to look at, from the (links, 3) positions of one environment."""
        return pos[self._anchor] + self._lift

    def _find_subject(self, task: VecTask) -> None:
        """The robot's parts that can move."""
        sim, links = task.sim, self.robot.rows.asset.links
        first, fixed = first_link(sim, self.robot.name), sim.core.blueprint.actors[self.robot.name].fixed_base
        pos = link_rows(sim, "body_pos")[:, 0].view(-1, 3).cpu().numpy().astype(float)
        quat = link_rows(sim, "body_quat")[:, 0].view(-1, 4).cpu().numpy().astype(float)
        moving = [index for index, link in enumerate(links) if link.body or not fixed] or [0]
        self._anchor = first + moving[0]
        balls = [(pos[first + index], 0.05) for index in moving]
        for visual in (visual for visual in self.visuals[self.robot.name] if visual.link in moving):
            (centre, reach), link = centre_and_reach(visual), first + visual.link
            balls.append(((Pose.of(pos[link], quat[link]) @ visual.shape.pose).apply(centre), reach))
        centres, reaches = np.array([centre for centre, _ in balls]), np.array([reach for _, reach in balls])
        self._start = ((centres - reaches[:, None]).min(0) + (centres + reaches[:, None]).max(0)) / 2
        self._lift = (self._start - pos[self._anchor]) * (0, 0, 1)
        self.radius = float((np.linalg.norm(centres - self.subject(pos), axis=1) + reaches).max())


class Follower:
    """A critically damped filter that also tracks speed, so that a camera neither shakes nor falls behind."""

    def __init__(self, leash: float) -> None:
        self._leash = leash  # it jumps to a subject that is farther away
        self.position, self._velocity = np.full(3, np.inf), np.zeros(3)

    def follow(self, subject: Array, seconds: float) -> Array:
        expected = self.position + self._velocity * seconds
        error, kept = subject - expected, np.exp(-seconds / FOLLOWING_SECONDS)
        if np.linalg.norm(error) < self._leash:
            self.position = expected + (1 - kept**2) * error
            self._velocity = self._velocity + (1 - kept) ** 2 / max(seconds, 1e-6) * error
        elif np.isfinite(subject).all():
            self.position, self._velocity = subject.astype(float), np.zeros(3)
        return np.nan_to_num(self.position, posinf=0)


def _body_colours(asset: Asset, accent: Vector, root_is_fixture: bool) -> list[Vector]:
    depths: list[int] = []
    for body in asset.bodies:
        counts = body.link >= 0 and not (root_is_fixture and body.parent < 0)
        depths.append((depths[body.parent] if body.parent >= 0 else -1) + counts)
    first_limb = int(max(depths) > 1)
    return [FIXTURE if depth < 0 else LIMBS[(first_limb + depth - 1) % 2] if depth else accent for depth in depths]


def _visuals_of(task: VecTask, asset: Asset) -> list[Visual]:
    def holds(loaded: Any) -> bool:
        return any(part is asset for part in (loaded.assets if isinstance(loaded, World) else [loaded]))

    source = next(filter(holds, runtime_of(task).assets.assets.values()), None)
    if source is None:
        return solid_visuals(asset)
    with quiet():  # reading the file again would repeat its warnings
        file = runtime_of(task).assets.file_of(source)
    try:
        if file and is_mjcf(file):
            with quiet():
                return importlib.import_module("vecrl.assets.mjcf.visuals").mjcf_visuals(asset, file)
        if file:
            return urdf_visuals(asset, file)
    except (VecrlError, ImportError) as error:
        logger.warning("Drawing the collision shapes of '%s'. %s", asset.name, error)
    else:
        logger.info("Drawing the collision shapes of '%s', since its file has moved or changed.", asset.name)
    return solid_visuals(asset)
