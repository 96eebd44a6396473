"""MuJoCo's sensors for the forces that the simulator reports: of contacts, and between a link and its parent."""

import itertools
from typing import Any

import mujoco
import numpy as np
import torch

from vecrl.assets.description import Pose
from vecrl.mujoco_bridge.bodies import placed
from vecrl.mujoco_bridge.members import GROUND_TYPES, Member, UnsupportedError
from vecrl.sim.contact_filters import GROUND
from vecrl.sim.sim import Sim
from vecrl.support.rotations import Array

NET_FORCE = (2, 3, 1)  # a contact sensor's data, reduction and count
GEOM = mujoco.mjtObj.mjOBJ_GEOM


def requests_of(sim: Sim) -> tuple[int, ...]:
    """It changes when the task asks for a reading that needs another sensor."""
    return len(sim.core.force_sensors), len(sim.core.table.contact_filters)


def average_into(field: torch.Tensor, mean: Array, share: float) -> None:
    """`mean` is over that share of the control step's physics steps so far."""
    field.lerp_(torch.from_numpy(mean).to(field), share)


def _sources(spec: Any, geoms: list[tuple[str, int]], wanted: tuple[int, ...]) -> list[tuple[Any, str]]:
    """As few objects as hold just the geoms of those links, since each costs a sensor for every geom it may hit."""
    links, found = dict(geoms), []

    def is_wanted(geom: Any) -> bool:
        return links.get(geom.name, GROUND) in wanted

    def search(body: Any) -> None:
        solid = [geom for geom in body.find_all("geom") if geom.name in links or geom.type in GROUND_TYPES]
        if solid and body is not spec.worldbody and body.joints and all(map(is_wanted, solid)):
            found.append((mujoco.mjtObj.mjOBJ_XBODY, body.name))
            return
        for geom in body.geoms:
            collides = geom.name in links or geom.type in GROUND_TYPES or geom.contype or geom.conaffinity
            if collides and is_wanted(geom):
                geom.name = geom.name or f"vecrl_source{len(found)}"
                found.append((GEOM, geom.name))
        for child in body.bodies:
            search(child)

    search(spec.worldbody)
    return found


class Sensors:
    """Adds them to `spec`. The contact sensors come first in `sensordata`."""

    def __init__(self, spec: Any, sim: Sim, members: list[Member]) -> None:
        self._sim, self.requests = sim, requests_of(sim)
        geoms = [(name, member.first_link + link) for member in members for name, link in member.geoms]
        for name, _ in geoms:
            spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=NET_FORCE, reftype=GEOM, refname=name)
        # Each tensor of forces, and the link in it to which each of its sensors adds.
        self._sums = [(sim.core.table.fields["contact_force"], [link for _, link in geoms])]
        for filtered in sim.core.table.contact_filters:
            sources, links = _sources(spec, geoms, filtered.others), []
            for (name, link), (kind, source) in itertools.product(geoms, sources):
                if link in filtered.links and (kind, source) != (GEOM, name):
                    between = {"objtype": kind, "objname": source, "reftype": GEOM, "refname": name}
                    spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=NET_FORCE, **between)
                    links.append(link - filtered.links.start)
            self._sums.append((filtered.force, links))
        self._add_force_sensors(spec, {member.actor.name: member.prefix for member in members})

    def write(self, mean: Array, last: Array, share: float) -> None:
        """Both are `sensordata`, with a row for each environment: its mean over some steps, and its last."""
        start = 0
        for field, links in self._sums:
            total, end = np.zeros(field.shape), start + 3 * len(links)
            forces = mean[:, start:end].reshape(len(mean), len(links), 3)
            np.add.at(total.swapaxes(0, 1), np.array(links, int), forces.swapaxes(0, 1))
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
