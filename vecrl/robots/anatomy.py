"""What kind of legged robot a model is, and how large."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vecrl.assets.description import Asset
from vecrl.robots import biped
from vecrl.robots.keyframes import keyframe_that_stands
from vecrl.robots.legs import Leg, dof_of, find_legs, leg_length, own_bodies, standing_pose
from vecrl.robots.sprawl import is_sprawling, sprawled_leg_length, sprawled_pose
from vecrl.robots.statics import GRAVITY
from vecrl.robots.wheels import find_wheels, on_wheels, wheel_at

# The reward weights were tuned on a robot of this size. Others are scaled to it by dynamic similarity.
REFERENCE_MASS, REFERENCE_LENGTH = 15.0, 0.45


@dataclass(frozen=True)
class Anatomy:
    asset: Asset
    legs: list[Leg]
    wheels: list[int]  # dofs
    is_biped: bool

    @classmethod
    def of(cls, asset: Asset, is_biped: bool, feet: list[int] | None, wheels: list[int] | None) -> "Anatomy":
        """`feet` are links and `wheels` are dofs. What is None is found."""
        legs = biped.find_two_legs(asset, feet) if is_biped else find_legs(asset, feet)
        wheels = find_wheels(asset, legs) if wheels is None else wheels
        return cls(asset, on_wheels(asset, legs, wheels), wheels, is_biped)

    @cached_property
    def sprawls(self) -> bool:
        return is_sprawling(self.asset, self.legs)

    @cached_property
    def length(self) -> float:
        """Of a leg, from hip to sole."""
        measure = biped.biped_leg_length if self.is_biped else sprawled_leg_length if self.sprawls else leg_length
        return measure(self.asset, self.legs)

    @property
    def mass(self) -> float:
        return sum(body.inertial.mass for body in self.asset.bodies)

    @property
    def weight_torque(self) -> float:
        return self.mass * GRAVITY * self.length

    @property
    def size(self) -> float:
        return self.length / REFERENCE_LENGTH

    @property
    def strength(self) -> float:
        """Its torques, as a multiple of the reference robot's."""
        return self.mass / REFERENCE_MASS * self.size

    @property
    def leg_dofs(self) -> list[int]:
        """Without the wheels. A waist or a spine that carries several legs is of none."""
        return [dof_of(self.asset, body) for own in own_bodies(self.legs) for body in own]

    @property
    def wheel_radius(self) -> float:
        bodies = [body for body in range(1, len(self.asset.bodies)) if dof_of(self.asset, body) in self.wheels]
        return float(np.mean([wheel_at(self.asset, body).radius for body in bodies]))

    def find_pose(self) -> Sequence[float]:
        """A position for each dof, in which it stands."""
        least_depth = 0.0 if self.sprawls else 0.6 if self.is_biped and not self.wheels else 0.45
        solve = biped.biped_pose if self.is_biped else sprawled_pose if self.sprawls else standing_pose
        return keyframe_that_stands(self.asset, self.legs, self.length, least_depth) or solve(self.asset, self.legs)
