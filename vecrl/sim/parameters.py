"""The rules for the parameters of an actor's links. Each function takes staged writes, and refuses a wrong one."""

from collections.abc import Mapping

import torch

from vecrl.errors import VecrlError, abridged
from vecrl.sim.rows import ActorRows
from vecrl.sim.selection import constant
from vecrl.sim.writes import Transaction, Values, Write


def check_friction(rows: ActorRows, writes: list[Write]) -> None:
    links, slippery = rows.asset.links, rows.core.model.collision.frictionless_links
    for write in writes:
        solid = [link for link in write.columns if links[link].shapes]
        if solid and all(rows.tree["first_link"] + link in slippery for link in solid):
            names = abridged([links[link].name for link in solid])
            raise VecrlError(f"{write.what} cannot act on {names}: the MJCF file says condim 1. Make that 3.")


def check_restitution(call: Transaction, rows: ActorRows, writes: list[Write]) -> None:
    links, collides = rows.asset.links, rows.core.blueprint.actors[rows.name].collide
    for write in writes:
        if not (collides and any(links[link].shapes for link in write.columns)):
            names = abridged([links[link].name for link in write.columns])
            raise VecrlError(f"{write.what} cannot act on {names}, which can touch nothing.")
        call.forbid(write, ~((write.value >= 0) & (write.value <= 1)), "must be from 0 to 1.")


def check_inertial(call: Transaction, rows: ActorRows, write: Write, is_mass: bool, names_no_link: bool) -> None:
    """Of `mass` or `com`, which only the link that carries a merged body has."""
    links, bodies = rows.asset.links, rows.asset.bodies
    carriers = {body.link: body for body in bodies if body.link >= 0}
    if names_no_link and write.value.ndim < write.target.ndim - 1:
        write.columns = tuple(carriers)  # one value for all means all that can have it

    def where(flags: list[bool]) -> torch.Tensor:
        return constant(tuple(flags), torch.bool, rows.core.device).view(-1, *[1] * (write.target.ndim - 2))

    merged = [column not in carriers for column in write.columns]
    if any(merged):
        link = links[write.columns[merged.index(True)]]
        carrier = links[bodies[link.body].link].name
        rule = f"must be zero for merged links such as '{link.name}'. Set it on '{carrier}', which carries it."
        call.forbid(write, (write.value != 0) & where(merged), rule)
    if is_mass:
        massive = [column in carriers and carriers[column].inertial.mass > 0 for column in write.columns]
        call.forbid(write, (write.value == 0) & where(massive), "must be above zero for a body with mass.")


def stage_scale(call: Transaction, rows: ActorRows, scale: Values) -> None:
    what = f"{call.what}: scale"
    if len(rows.asset.bodies) > 1:
        raise VecrlError(f"{what} is for an actor of one body, and '{rows.name}' has joints.")
    if rows.tree["first_body"] in rows.core.model.mechanisms.mounted_bodies:
        raise VecrlError(f"{what} cannot act on '{rows.name}', since a weld, a tendon, a drive or a fluid acts on it.")
    if isinstance(scale, Mapping):
        raise VecrlError(f"{what} must be one number, or one per environment.")
    for write in call.stage_vector("scale", rows.fields["scale"][:, None], scale):
        call.forbid(write, ~((write.value > 0) & write.value.isfinite()), "must be finite, and above zero.")
