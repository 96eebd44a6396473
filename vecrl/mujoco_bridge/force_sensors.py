"""MuJoCo's force and torque sensors, in place of those that a task has asked for."""

from typing import Any

import mujoco
import torch

from vecrl.assets.description import Pose
from vecrl.mujoco_bridge.bodies import placed
from vecrl.sim.sim import Sim
from vecrl.support.rotations import Array


def add_force_sensors(spec: Any, sim: Sim, prefixes: dict[str, str]) -> None:
    """Each gets six numbers of `sensordata`. It raises ValueError for one that MuJoCo would read otherwise."""
    for number, (name, frame) in enumerate(sim.core.force_sensors):
        placement = sim.core.blueprint.actors[name]
        links, sites = placement.asset.links, placement.asset.sites
        site = sites[frame - len(links)] if frame >= len(links) else None
        body = spec.body(prefixes.get(name, "") + links[site.link if site else frame].name)
        if body is None or not placement.gravity:
            raise ValueError(f"it has no force sensor for '{name}', which is a marker or has no gravity")
        mount = body.add_site(name=f"vecrl_sensor{number}", **placed(site.pose if site else Pose()))
        for kind in (mujoco.mjtSensor.mjSENS_FORCE, mujoco.mjtSensor.mjSENS_TORQUE):
            spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=mount.name)


def write_force_sensors(sim: Sim, readings: Array) -> None:
    """`readings` is their part of `sensordata`, with a row for each environment."""
    for number, (name, frame) in enumerate(sim.core.force_sensors):
        wrench = sim.actor(name).rows.fields["frame_wrench"][:, frame]
        wrench.copy_(torch.from_numpy(readings[:, 6 * number : 6 * number + 6]))
