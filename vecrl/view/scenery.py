"""What the viewer and the video both draw, and where they look."""

import importlib
import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vecrl.assets.description import Asset, Pose, Vector
from vecrl.assets.loading import is_mjcf
from vecrl.assets.visuals import Visual, solid_visuals, urdf_visuals
from vecrl.assets.world import World
from vecrl.config.settings import CameraSettings
from vecrl.env.parts import robot_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, quiet, suggest
from vecrl.rays.targets import centre_and_reach, first_link, link_rows
from vecrl.sim.actor import Actor
from vecrl.support.rotations import Array

logger = logging.getLogger(__name__)

TRUNK = (0.95, 0.45, 0.1)
LIMBS = ((0.88, 0.89, 0.9), (0.24, 0.26, 0.3))  # by turns, down each limb
OTHERS = ((0.15, 0.45, 0.9), (0.2, 0.7, 0.4), (0.75, 0.3, 0.7), (0.9, 0.75, 0.15))
FIXTURE = (0.55, 0.57, 0.6)
EYE = np.array([0.62, -0.72, 0.31])  # from the subject, in the world
FOLLOWING_SECONDS = 0.35


class Subject(NamedTuple):
    """A ball around the parts of an actor that can move."""

    anchor: int  # the first of them, among all links
    lift: Array  # from there to the ball's centre
    start: Array  # the middle of those parts, when the scenery was made
    radius: float


class Scenery:
    """`visuals` are by actor, and each has a colour. `eye` is where the camera is, from its `target`."""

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
        self._subject = self._find_subject(task, self.robot)
        self.radius = self._subject.radius
        self.planes = [plane.pose for plane in sim.core.blueprint.planes]
        if not sim.core.blueprint.grounds:  # motion shows only against something
            self.planes.append(Pose((0.0, 0.0, min(0.0, self._subject.start[2] - 2 * self.radius))))
        actors, from_file = sim.core.blueprint.actors, sim.core.blueprint.file_actors
        self.has_company = any(not actors[n].fixed_base or (actors[n].collide and n not in from_file) for n in others)
        self._place_camera(task, task.settings.play.camera)

    def subject(self, pos: Array) -> Array:
        """The middle of the robot, from the (links, 3) positions of one environment."""
        return pos[self._subject.anchor] + self._subject.lift

    def target(self, pos: Array) -> Array:
        """The point that the camera looks at, from the same."""
        return self._look_at if self._followed is None else pos[self._followed] + self._look_at

    def _place_camera(self, task: VecTask, camera: CameraSettings) -> None:
        names = task.sim.actor_names
        if camera.actor is not None and camera.actor not in names:
            raise VecrlError(f"play.camera.actor cannot be {camera.actor!r}. {suggest(camera.actor, names)}")
        if camera.actor is not None and not camera.follow and camera.look_at:
            raise VecrlError("play.camera.actor has no effect with follow=false and a look_at. Set it to null.")
        seen = self._find_subject(task, task.sim.actor(camera.actor)) if camera.actor else self._subject
        self._followed = seen.anchor if camera.follow else None
        self._look_at = np.array(camera.look_at or (seen.lift if camera.follow else seen.start), float)
        self.fov, self.is_placed = camera.fov, camera.pos is not None
        self.usual_distance = self.radius * (1.9 if self.has_company else 1.15) / np.tan(camera.fov / 2)
        self.eye = camera.pos - self._look_at if camera.pos else EYE * self.usual_distance
        if np.linalg.norm(self.eye) < 1e-6:
            raise VecrlError("play.camera.pos is the point that the camera looks at. Move it, or play.camera.look_at.")

    def _find_subject(self, task: VecTask, actor: Actor) -> Subject:
        sim, links = task.sim, actor.rows.asset.links
        first, fixed = first_link(sim, actor.name), sim.core.blueprint.actors[actor.name].fixed_base
        pos = link_rows(sim, "body_pos")[:, 0].view(-1, 3).cpu().numpy().astype(float)
        quat = link_rows(sim, "body_quat")[:, 0].view(-1, 4).cpu().numpy().astype(float)
        moving = [index for index, link in enumerate(links) if link.body or not fixed] or [0]
        anchor = first + moving[0]
        balls = [(pos[first + index], 0.05) for index in moving]
        for visual in (visual for visual in self.visuals[actor.name] if visual.link in moving):
            (centre, reach), link = centre_and_reach(visual), first + visual.link
            balls.append(((Pose.of(pos[link], quat[link]) @ visual.shape.pose).apply(centre), reach))
        centres, reaches = np.array([centre for centre, _ in balls]), np.array([reach for _, reach in balls])
        start = ((centres - reaches[:, None]).min(0) + (centres + reaches[:, None]).max(0)) / 2
        lift = (start - pos[anchor]) * (0, 0, 1)
        radius = float((np.linalg.norm(centres - (pos[anchor] + lift), axis=1) + reaches).max())
        return Subject(anchor, lift, start, radius)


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
