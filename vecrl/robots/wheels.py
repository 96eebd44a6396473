"""Finds the wheels at the ends of a robot's legs."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from vecrl.assets.description import Asset
from vecrl.assets.geometry import farthest_point
from vecrl.robots.legs import Leg, dof_of, trace
from vecrl.support.rotations import Array

ROUND = 0.9  # the least ratio of a wheel's smallest radius to its largest
LEAST_TURNS = 2  # in the range of its joint; some files give a huge range in place of none


@dataclass(frozen=True)
class Wheel:
    """In the frame of its body."""

    hub: Array  # on the axle, level with the tread
    axle: Array
    radius: float
    is_round: bool


def wheel_at(asset: Asset, body: int) -> Wheel:
    """Measures the shapes of a body about the axis of its joint."""
    axle = np.array(asset.joints[body - 1].axis)
    across = np.linalg.svd(axle[None])[2][1:]
    shapes = [(shape, link.pose @ shape.pose) for link in asset.links if link.body == body for shape in link.shapes]
    angles = np.linspace(0, math.tau, 24, endpoint=False)
    spokes = np.stack([np.cos(angles), np.sin(angles)], axis=1) @ across
    # Leaning to either side finds both edges of a flat tread.
    leaning = [spoke + side * axle for side in (-0.05, 0.05) for spoke in spokes]
    rim = np.array([max((farthest_point(*each, out) for each in shapes), key=out.dot) for out in leaning])
    radii = (rim @ spokes.T).max(0)
    return Wheel(axle * (rim @ axle).mean(), axle, float(radii.mean()), bool(radii.min() > ROUND * radii.max()))


def find_wheels(asset: Asset, legs: list[Leg]) -> list[int]:
    """The dofs that turn a round foot about a level axle, without end."""
    start, dofs = np.array([dof.start for dof in asset.dofs]), []
    for leg in legs:
        joint = asset.joints[leg.bodies[-1] - 1]
        spins = joint.kind == "hinge" and np.ptp(joint.range) > LEAST_TURNS * math.tau and len(leg.bodies) > 1
        if spins and abs(trace(asset, leg, start)[1][-1, 2]) < 0.7 and wheel_at(asset, leg.bodies[-1]).is_round:
            dofs.append(dof_of(asset, leg.bodies[-1]))
    return dofs


def on_wheels(asset: Asset, legs: list[Leg], wheels: Collection[int]) -> list[Leg]:
    """A leg whose last dof is among `wheels` ends at the hub instead, with the wheel as its round foot."""

    def shortened(leg: Leg) -> Leg:
        *above, body = leg.bodies
        if dof_of(asset, body) not in wheels or not above:
            return leg
        wheel = wheel_at(asset, body)
        return Leg(tuple(above), leg.foot, asset.bodies[body].pose.apply(wheel.hub), wheel.radius, has_wheel=True)

    return [shortened(leg) for leg in legs]
