"""The description of one environment, which a `Sim` repeats."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vecrl.assets import terrain
from vecrl.assets.description import Asset, Pose, Quaternion, Surface, Vector, as_vector
from vecrl.assets.loading import load_world, locate
from vecrl.assets.meshes import Mesh, read_triangles
from vecrl.assets.world import Ground
from vecrl.errors import VecrlError, suggest
from vecrl.physics.blueprint import GROUND, Blueprint, LinkKey, Placement
from vecrl.support import checks

Patterns = str | Sequence[str]

# In an MJCF scene, a lone body takes Euler's step until it turns by this much in one, in radians.
EULER_BY_DEFAULT, ASKED_FOR_EULER = 0.09, 0.5


class Scene:
    """A time step, gravity, grounds, and named actors.

    `max_contacts` caps the contact points of one environment. The default has room for every shape on the ground, and
    for a crowd of contacts between bodies.
    """

    __slots__ = ("blueprint",)

    def __init__(self, dt: float = 0.005, gravity: Vector = (0.0, 0.0, -9.81), max_contacts: int | None = None) -> None:
        self.blueprint = Blueprint(
            checks.number("Scene: dt", dt, above=0),
            as_vector(checks.vector("Scene: gravity", gravity, 3)),
            None if max_contacts is None else checks.integer("max_contacts", max_contacts, at_least=1),
        )

    @classmethod
    def from_mjcf(
        cls, path: str | os.PathLike[str], *, dt: float | None = None, max_contacts: int | None = None
    ) -> "Scene":
        """Follows the file's options and contact rules. Each tree of bodies is an actor, named after its root."""
        world = load_world(path)
        scene = cls(world.dt if dt is None else dt, world.gravity, max_contacts)
        blueprint = scene.blueprint
        blueprint.rules, blueprint.follows_mujoco = world.rules, True
        flies = any(asset.drives or asset.fluid for asset in world.assets)  # and so turns fast in ordinary use
        blueprint.slowest_tumble = ASKED_FOR_EULER if world.names_integrator or flies else EULER_BY_DEFAULT
        for ground in world.grounds:
            if ground.heights:
                heights = np.array(ground.heights)
                blueprint.terrain = terrain.from_heights(ground, heights, ground.cell_size, max_slope=math.inf)
            else:
                blueprint.planes.append(ground)
        for asset in world.assets:
            scene.add_actor(asset.name, asset)
        blueprint.file_actors, blueprint.file_grounds = set(blueprint.actors), {ground.name for ground in world.grounds}
        return scene

    @property
    def dt(self) -> float:
        return self.blueprint.dt

    @property
    def gravity(self) -> Vector:
        return self.blueprint.gravity

    def add_ground(self, friction: float = 1.0) -> None:
        """Fills all space below z = 0. A contact's friction is the product of the ground's and the link's."""
        if any(plane.pose == Pose() for plane in self.blueprint.planes):
            raise VecrlError("add_ground: the scene has a ground already. Call it once.")
        self.blueprint.planes.append(Ground("", _surface("add_ground", friction)))

    def add_height_field(
        self,
        heights: ArrayLike,
        cell_size: float,
        pos: Vector = (0.0, 0.0, 0.0),
        *,
        max_slope: float = 0.75,
        friction: float = 1.0,
    ) -> None:
        """Adds solid ground through `heights[i, j]`, with i along x and j along y, centred on `pos`.

        Where neighbours differ by more than `max_slope` times `cell_size`, a vertical step stands half way between.
        """
        what = "add_height_field"
        self._check_no_terrain(what)
        samples = checks.array(f"{what}: heights", heights)
        if samples.ndim != 2 or min(samples.shape) < 2:
            raise VecrlError(f"{what}: heights has shape {samples.shape}. It must be a grid of at least 2 by 2.")
        size = checks.number(f"{what}: cell_size", cell_size, above=0)
        no_steps = isinstance(max_slope, float) and max_slope == math.inf
        slope = max_slope if no_steps else checks.number(f"{what}: max_slope", max_slope, at_least=0)
        ground = Ground("", _surface(what, friction), checked_pose(what, pos, Pose().quat))
        self.blueprint.terrain = terrain.from_heights(ground, samples, (size, size), slope)

    def add_ground_mesh(
        self,
        mesh: str | os.PathLike[str] | tuple[ArrayLike, ArrayLike],
        pos: Vector = (0.0, 0.0, 0.0),
        quat: Quaternion = (0.0, 0.0, 0.0, 1.0),
        *,
        scale: float = 1.0,
        friction: float = 1.0,
    ) -> None:
        """Adds the solid ground under a triangle mesh of any shape: a file, or (vertices, faces)."""
        what = "add_ground_mesh"
        self._check_no_terrain(what)
        pose, size = checked_pose(what, pos, quat), checks.number(f"{what}: scale", scale, above=0)
        ground = Ground("", _surface(what, friction))
        if isinstance(mesh, str | os.PathLike):
            corners = read_triangles(locate(what, mesh)).reshape(-1, 3)
            source, given = str(mesh), Mesh(corners, np.arange(len(corners)).reshape(-1, 3))
        else:
            source, given = what, _mesh(what, mesh)
        self.blueprint.terrain = terrain.from_mesh(ground, given, size, pose, source)

    def add_actor(
        self,
        name: str,
        asset: Asset,
        pos: Vector | None = None,
        quat: Quaternion | None = None,
        *,
        fixed_base: bool | None = None,
        gravity: bool = True,
        collide: bool = True,
        self_collision: bool | None = None,
        friction: float = 1.0,
        restitution: float = 0.0,
        torsional_friction: float | None = None,
        rolling_friction: float | None = None,
        contact_time: float | None = None,
    ) -> None:
        """Puts `asset` in every environment. A reset returns it to `pos` and `quat`, which is (x, y, z, w).

        What is left out follows an MJCF file. Any other asset is at the origin and has no self-collision. It is free,
        unless its root link is named `world`.

        `restitution` is the share of an impact's speed that comes back; the larger of two holds. Torsional and rolling
        friction are lengths: the most torque, over the normal force. `contact_time` is the time constant with which
        its contacts push out, in seconds.
        """
        what = f"add_actor({name!r})"
        if not isinstance(name, str) or not name or name in self.blueprint.actors:
            raise VecrlError(f"{what}: the name must be text that no other actor has.")
        if not isinstance(asset, Asset):
            raise VecrlError(f"{what}: {asset!r} is not an asset. Pass vecrl.load_asset(path) or vecrl.box(...).")
        pose = checked_pose(what, asset.pose.pos if pos is None else pos, asset.pose.quat if quat is None else quat)
        fixed = asset.anchored if fixed_base is None else checks.flag(f"{what}: fixed_base", fixed_base)
        if not fixed and asset.bodies[0].link < 0:
            raise VecrlError(f"{what}: joints hold '{asset.name}' to the world, so it cannot be free. Omit fixed_base.")
        if not fixed and not any(body.inertial.mass for body in asset.bodies):
            raise VecrlError(f"{what}: '{asset.name}' has no mass. Give it an <inertial>, or pass fixed_base=True.")
        if checks.flag(f"{what}: collide", collide) is False and self_collision:
            raise VecrlError(f"{what}: collide=False turns off self-collision too. Use scene.exclude_contacts.")
        surface = {"torsional_friction": torsional_friction, "rolling_friction": rolling_friction}
        given = {key: checks.number(f"{what}: {key}", x, at_least=0) for key, x in surface.items() if x is not None}
        if contact_time is not None:
            given["contact_time"] = checks.number(f"{what}: contact_time", contact_time, above=0)
        if checks.number(f"{what}: restitution", restitution, at_least=0) > 1:
            raise VecrlError(f"{what}: restitution must be at most 1, not {restitution:g}.")
        if restitution:
            given["restitution"] = float(restitution)
        if given and not (collide and any(link.shapes for link in asset.links)):
            raise VecrlError(f"{what}: it touches nothing, so {next(iter(given))} cannot act. Leave that out.")
        touches_itself = asset.contact_rules is not None if self_collision is None else self_collision
        self.blueprint.actors[name] = Placement(
            name,
            asset,
            pose,
            fixed,
            checks.flag(f"{what}: gravity", gravity),
            collide,
            checks.flag(f"{what}: self_collision", touches_itself),
            checks.number(f"{what}: friction", friction, at_least=0),
            **given,
        )

    def exclude_contacts(
        self, actor: str, other: str, *, bodies: Patterns = ".*", other_bodies: Patterns = ".*"
    ) -> None:
        """Lets the matching links of two actors pass through each other. `other` may be `actor`, or "ground"."""
        own = self._links("exclude_contacts: bodies", actor, bodies)
        if other == "ground" and other not in self.blueprint.actors:
            if other_bodies != ".*":
                raise VecrlError("exclude_contacts: the ground has no links. Leave other_bodies out.")
            others = [GROUND]
        else:
            others = self._links("exclude_contacts: other_bodies", other, other_bodies)
        self.blueprint.excluded |= set(map(frozenset, itertools.product(own, others)))

    def _links(self, what: str, actor: str, patterns: Patterns) -> list[LinkKey]:
        actors = self.blueprint.actors
        if not isinstance(actor, str) or actor not in actors:
            raise VecrlError(f"exclude_contacts: there is no actor {actor!r} yet. {suggest(actor, actors)}")
        names = [link.name for link in actors[actor].asset.links]
        each = patterns if isinstance(patterns, list | tuple) else [patterns]
        return [(actor, names[index]) for pattern in each for index in checks.matching(what, pattern, names)]

    def _check_no_terrain(self, what: str) -> None:
        if self.blueprint.terrain:
            raise VecrlError(f"{what}: the scene has a height field or a ground mesh already. Join them into one.")


def chosen_scene(given: Scene, returned: Any) -> Scene:
    """`given` holds a task's settings, and they must act on whatever scene its `create_scene` returned."""
    if returned is None or returned is given:
        return given
    if not isinstance(returned, Scene):
        raise VecrlError(f"create_scene returned {returned!r}. Return a vecrl.Scene, or nothing.")
    if given.blueprint.actors or given.blueprint.grounds:
        raise VecrlError("create_scene filled the scene that it was given, but returned another. Fill that one.")
    if returned.dt != given.dt:
        raise VecrlError(
            f"create_scene returned a scene with dt={returned.dt:g}, but sim.dt is {given.dt:g}. "
            f"Set sim.dt={returned.dt:g}, or pass dt=scene.dt to follow the setting."
        )
    if given.gravity != Scene().gravity:
        returned.blueprint.gravity = given.gravity
    returned.blueprint.max_contacts = given.blueprint.max_contacts or returned.blueprint.max_contacts
    return returned


def _surface(what: str, friction: float) -> Surface:
    return Surface(friction=checks.number(f"{what}: friction", friction, at_least=0))


def checked_pose(what: str, pos: Vector, quat: Quaternion) -> Pose:
    rotation = checks.vector(f"{what}: quat", quat, 4)
    length = math.hypot(*rotation)
    if length == 0:
        raise VecrlError(f"{what}: quat is zero. No rotation is (0, 0, 0, 1).")
    return Pose.of(checks.vector(f"{what}: pos", pos, 3), [part / length for part in rotation])


def _are_integers(part: Any) -> bool:
    """Millions of indices need not become floats to be checked."""
    return isinstance(part, np.ndarray) and part.dtype.kind in "iu"


def _mesh(what: str, mesh: Any) -> Mesh:
    parts = mesh if isinstance(mesh, tuple | list) else ()
    arrays = [
        part if _are_integers(part) else checks.array(f"{what}: mesh[{index}]", part)
        for index, part in enumerate(parts[:2])
    ]
    if len(parts) != 2 or any(array.ndim != 2 or array.shape[1] != 3 or not len(array) for array in arrays):
        raise VecrlError(f"{what}: mesh must be a path, or (vertices, faces), each of shape (count, 3).")
    vertices, faces = arrays
    if (not _are_integers(faces) and (faces % 1).any()) or faces.min() < 0 or faces.max() >= len(vertices):
        raise VecrlError(f"{what}: faces must be whole numbers from 0 to {len(vertices) - 1}.")
    return Mesh(vertices, faces if _are_integers(faces) else faces.astype(int))
