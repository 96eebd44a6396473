"""What a scene has beside its actors: grounds, and the rules by which it is stepped. Checkpoints store these too."""

from dataclasses import dataclass, field
from typing import Literal

from vecrl.assets.description import Asset, Pose, Surface, Vector


@dataclass(frozen=True)
class Rules:
    """The defaults are vecrl's own. An MJCF file brings others."""

    cone: Literal["elliptic", "pyramidal"] = "elliptic"
    impedance_ratio: float = 10.0  # of friction to the normal direction
    friction_mixing: Literal["product", "max", "geometric", "min"] = "product"
    # Damping acts on the speed at the end of the step, found in the solve or after it, or on the speed at its start.
    joint_damping: Literal["in_solve", "after_solve", "explicit"] = "in_solve"
    drive_damping: Literal["in_solve", "after_solve", "explicit"] = "in_solve"
    stable_softness: bool = True  # whether a time constant under two steps is raised to that


@dataclass(frozen=True)
class Ground:
    """Solid below the xy plane of `pose`; or, given `heights`, below a height field that is centred there."""

    name: str
    surface: Surface
    pose: Pose = field(default_factory=Pose)
    heights: tuple[tuple[float, ...], ...] = ()
    cell_size: tuple[float, float] = (1.0, 1.0)
    link: str = "world"  # the body of an MJCF file that holds it


@dataclass(frozen=True)
class World:
    """A whole MJCF file."""

    dt: float
    gravity: Vector
    rules: Rules
    grounds: tuple[Ground, ...]
    assets: tuple[Asset, ...]
    # Whether it states <option integrator>. Not compared, so that an old checkpoint's world still equals its file's.
    names_integrator: bool = field(default=True, compare=False)
