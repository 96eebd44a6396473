"""MuJoCo's sensors for the forces that the simulator reports: of contacts, and between a link and its parent."""

from typing import Any

import mujoco
import numpy as np
import torch

from vecrl.assets.description import Pose
from vecrl.mujoco_bridge.bodies import placed
from vecrl.mujoco_bridge.contacts import Contacts
from vecrl.mujoco_bridge.members import Member, UnsupportedError
from vecrl.sim.sim import Sim
from vecrl.support.rotations import Array

NET_FORCE = (2, 3, 1)  # a contact sensor's data, reduction and count
GEOM = mujoco.mjtObj.mjOBJ_GEOM


def requests_of(sim: Sim) -> tuple[int, ...]:
    """It changes when the task asks for a reading that needs another sensor."""
    return (len(sim.core.force_sensors),)


def average_into(field: torch.Tensor, mean: Array, share: float) -> None:
    """`mean` is over that share of the control step's physics steps so far."""
    field.lerp_(torch.from_numpy(mean).to(field), share)


class Sensors:
    """Adds them to `spec`. The contact sensors come first in `sensordata`."""

    def __init__(self, spec: Any, sim: Sim, members: list[Member], contacts: Contacts) -> None:
        self._sim, self.requests = sim, requests_of(sim)
        geoms = [(name, member.first_link + link) for member in members for name, link in member.geoms]
        for name, _ in geoms:
            spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=NET_FORCE, reftype=GEOM, refname=name)
        # Each tensor of forces, and the link in it to which each of its sensors adds.
        self._sums = [(sim.core.table.fields["contact_force"], [link for _, link in geoms])]
        self._add_force_sensors(spec, {member.actor.name: member.prefix for member in members})

    def write(self, mean: Array, last: Array, share: float) -> None:
        """Both are `sensordata`, with a row for each environment: its mean over some steps, and its last."""
        start = 0
        for field, links in self._sums:
            total, end = np.zeros(field.shape), start + 3 * len(links)
            np.add.at(total, (slice(None), links), mean[:, start:end].reshape(len(mean), -1, 3))
            average_into(field, total, share)
            start = end
        for number, (name, frame) in enumerate(self._sim.core.force_sensors):
            wrench = self._sim.actor(name).rows.fields["frame_wrench"][:, frame]
            wrench.copy_(torch.from_numpy(last[:, start + 6 * number :][:, :6]))

    def _add_force_sensors(self, spec: Any, prefixes: dict[str, str]) -> None:
        for number, (name, frame) in enumerate(self._sim.core.force_sensors):
            placement = self._sim.core.blueprint.actors[name]
            links, sites = placement.asset.links, placement.asset.sites
            site = sites[frame - len(links)] if frame >= len(links) else None
            body = spec.body(prefixes.get(name, "") + links[site.link if site else frame].name)
            if body is None or not placement.gravity:
                raise UnsupportedError(f"it has a force sensor on '{name}', which is a marker or has no gravity")
            mount = body.add_site(name=f"vecrl_sensor{number}", **placed(site.pose if site else Pose()))
            for kind in (mujoco.mjtSensor.mjSENS_FORCE, mujoco.mjtSensor.mjSENS_TORQUE):
                spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=mount.name)
