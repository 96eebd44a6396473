"""Everything that a scene says, checked but not yet turned into tables."""

import copy
from dataclasses import dataclass, field, replace

from vecrl.assets.description import Asset, Pose, Surface, Vector
from vecrl.assets.terrain import Terrain
from vecrl.assets.world import Ground, Rules

LinkKey = tuple[str, str]  # an actor's name, and a link's
GROUND: LinkKey = ("", "")


@dataclass(frozen=True)
class Placement:
    """An asset as one actor of a scene."""

    name: str
    asset: Asset
    pose: Pose
    fixed_base: bool
    gravity: bool
    collide: bool
    self_collision: bool
    friction: float
    restitution: float = 0.0
    # Each of these that is given replaces what its shapes say.
    torsional_friction: float | None = None
    rolling_friction: float | None = None
    contact_time: float | None = None

    def changed(self, surface: Surface) -> Surface:
        if self.contact_time is not None:
            ratio = surface.softness.solref[1] if surface.softness.solref[0] > 0 else 1.0
            surface = replace(surface, softness=replace(surface.softness, solref=(self.contact_time, ratio)))
        if self.torsional_friction is None and self.rolling_friction is None:
            return surface
        torsional, rolling = self.torsional_friction, self.rolling_friction
        torsional = surface.torsional_friction * (surface.turning_axes > 0) if torsional is None else torsional
        rolling = surface.rolling_friction * (surface.turning_axes > 1) if rolling is None else rolling
        axes = 3 if rolling else 1 if torsional else 0
        turning = replace(surface, turning_axes=axes, torsional_friction=torsional, rolling_friction=rolling)
        return replace(turning, frictionless=surface.frictionless and not axes)


@dataclass
class Blueprint:
    dt: float
    gravity: Vector
    max_contacts: int | None
    rules: Rules = field(default_factory=Rules)
    planes: list[Ground] = field(default_factory=list)
    terrain: Terrain | None = None
    actors: dict[str, Placement] = field(default_factory=dict)
    excluded: set[frozenset[LinkKey]] = field(default_factory=set)
    # What came from the scene's MJCF file. That file's contact rules hold among these, and not for later additions.
    file_actors: set[str] = field(default_factory=set)
    file_grounds: set[str] = field(default_factory=set)
    # With this, vecrl departs from MuJoCo only where that would blow up or let a body pass through a wall.
    follows_mujoco: bool = False
    slowest_tumble: float = 0.0  # rad in a step, above which a lone body keeps its momentum

    def copy(self) -> "Blueprint":
        """One that later additions to the scene leave alone."""
        return Blueprint(**{name: copy.copy(value) for name, value in vars(self).items()})

    @property
    def least_time_constant(self) -> float:
        """A constraint that is faster than two steps would be unstable."""
        return 2 * self.dt if self.rules.stable_softness else 0.0

    @property
    def stable_share(self) -> float:
        """Of its inertia, up to which a joint's spring is explicit. One joint is stable up to 4; a chain, less."""
        return 1.5 if self.follows_mujoco else 0.5

    @property
    def armature_share(self) -> float:
        """The same, of its armature alone. That is coupled to nothing, so even a chain is stable up to 4."""
        return 3.5 if self.follows_mujoco else self.stable_share

    @property
    def grounds(self) -> list[Ground]:
        """The planes, and then the terrain."""
        return [*self.planes, *([self.terrain.ground] if self.terrain else [])]
