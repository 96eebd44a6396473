"""The actors of a MuJoCo model, and the names of their parts in it."""

from dataclasses import dataclass, field
from typing import Any

import mujoco

from vecrl.mujoco_bridge.bodies import WORLD_LINK
from vecrl.physics.blueprint import Placement
from vecrl.sim.actor import Actor

GROUND_TYPES = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)


class UnsupportedError(Exception):
    """MuJoCo cannot reproduce the scene. The message says why, and calls the task "it"."""


@dataclass
class Member:
    """An actor in the model."""

    actor: Actor
    placement: Placement
    prefix: str  # of its names; empty for an actor of the scene's MJCF file
    geoms: list[tuple[str, int]] = field(default_factory=list)  # each name, and its link
    mount: str = ""  # the mocap body that carries a fixed base

    @property
    def first_link(self) -> int:
        """Among the links of all actors."""
        return self.actor.rows.tree["first_link"]

    def body_id(self, model: Any, link: int) -> int:
        """-1 if MuJoCo has merged it into another."""
        return mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, self.prefix + self.placement.asset.links[link].name)

    def find_geoms(self, spec: Any) -> None:
        """Lists and names those that collide. `spec` does not have the prefix yet."""
        paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
        links = {name: index for index, name in enumerate(self.actor.body_names)} | {WORLD_LINK: 0}
        for index, geom in enumerate(spec.geoms):
            collides = geom.contype or geom.conaffinity or geom.name in paired
            if collides and geom.parent.name in links and geom.type not in GROUND_TYPES:
                geom.name = geom.name or f"vecrl_geom{index}"
                self.geoms.append((self.prefix + geom.name, links[geom.parent.name]))
