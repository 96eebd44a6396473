"""When a legged robot has fallen."""

import math
import re

import torch

from vecrl.sim.actor import Actor

FALLEN_TILT = math.radians(60)
FALLEN_HEIGHT = 0.3  # of the standing height
ROUNDING = 0.01  # N


class Trunk:
    """A trunk that `is_solid` is down when it touches anything but the robot's own limbs. Any other, when it is low."""

    def __init__(self, robot: Actor, is_solid: bool) -> None:
        self._robot, link = robot, re.escape(robot.body_names[0])
        touches_itself = robot.rows.core.blueprint.actors[robot.name].self_collision
        self._force = robot.contact_sensor(link) if is_solid else None
        self._knocks = robot.contact_sensor(link, robot) if is_solid and touches_itself else 0.0

    def falls(self, height: torch.Tensor) -> dict[str, torch.Tensor]:
        """For `compute_terminations`. `height` is the trunk's above the ground, as a share of its standing height."""
        if self._force is None:
            down = height < FALLEN_HEIGHT
        else:
            down = (self._force - self._knocks)[:, 0].square().sum(1) > ROUNDING**2
        return {"trunk_contact": down, "tilted": self._robot.gravity_local[:, 2] > -math.cos(FALLEN_TILT)}
