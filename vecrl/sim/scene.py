"""The description of one environment, which a `Sim` repeats."""

import math

from vecrl import checks
from vecrl.assets.description import Asset, Pose, Quaternion, Vector, as_vector
from vecrl.errors import VecrlError
from vecrl.physics.model import Model, Placement


class Scene:
    """A time step, gravity, an optional ground, and named actors.

    `max_contacts` caps the contact points of one environment. By default there is room for all that can occur.
    """

    __slots__ = ("_actors", "_dt", "_gravity", "_ground_friction", "_max_contacts")

    def __init__(self, dt: float = 0.005, gravity: Vector = (0.0, 0.0, -9.81), max_contacts: int | None = None) -> None:
        self._dt = checks.number("Scene: dt", dt, above=0)
        self._gravity = as_vector(checks.vector("Scene: gravity", gravity, 3))
        self._max_contacts = None if max_contacts is None else checks.integer("max_contacts", max_contacts, at_least=1)
        self._ground_friction: float | None = None
        self._actors: dict[str, Placement] = {}

    @property
    def dt(self) -> float:
        return self._dt

    @property
    def gravity(self) -> Vector:
        return self._gravity

    def add_ground(self, friction: float = 1.0) -> None:
        """Fills all space below z = 0. A contact's friction is the product of the ground's and the link's."""
        if self._ground_friction is not None:
            raise VecrlError("add_ground: the scene has a ground already. Call it once.")
        self._ground_friction = checks.number("add_ground: friction", friction, at_least=0)

    def add_actor(
        self,
        name: str,
        asset: Asset,
        pos: Vector = (0.0, 0.0, 0.0),
        quat: Quaternion = (0.0, 0.0, 0.0, 1.0),
        *,
        fixed_base: bool = False,
        gravity: bool = True,
        collide: bool = True,
        self_collision: bool = False,
        friction: float = 1.0,
    ) -> None:
        """Puts `asset` in every environment. A reset returns it to `pos` and `quat`, which is (x, y, z, w)."""
        what = f"add_actor({name!r})"
        if not isinstance(name, str) or not name or name in self._actors:
            raise VecrlError(f"{what}: the name must be text that no other actor has.")
        if not isinstance(asset, Asset):
            raise VecrlError(f"{what}: {asset!r} is not an asset. Pass vecrl.load_asset(path) or vecrl.box(...).")
        if checks.flag(f"{what}: self_collision", self_collision):
            raise VecrlError(f"{what}: self-collision is not supported; shapes touch only the ground. Leave it off.")
        rotation = checks.vector(f"{what}: quat", quat, 4)
        length = math.hypot(*rotation)
        if length == 0:
            raise VecrlError(f"{what}: quat is zero. No rotation is (0, 0, 0, 1).")
        if not checks.flag(f"{what}: fixed_base", fixed_base) and not any(body.inertial.mass for body in asset.bodies):
            raise VecrlError(f"{what}: '{asset.name}' has no mass. Give it an <inertial>, or pass fixed_base=True.")
        self._actors[name] = Placement(
            name,
            asset,
            Pose.of(checks.vector(f"{what}: pos", pos, 3), [part / length for part in rotation]),
            fixed_base,
            checks.flag(f"{what}: gravity", gravity),
            checks.flag(f"{what}: collide", collide),
            checks.number(f"{what}: friction", friction, at_least=0),
        )

    def _compile(self) -> Model:
        if not self._actors:
            raise VecrlError("The scene has no actors. Call scene.add_actor(name, asset).")
        return Model(list(self._actors.values()), self._dt, self._gravity, self._ground_friction, self._max_contacts)
