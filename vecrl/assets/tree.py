"""Turns a file's links into an asset: orders them, and merges each fixed link into the body that carries it."""

import logging
from dataclasses import dataclass, field, replace

from vecrl.assets import inertia
from vecrl.assets.description import Asset, Body, Inertial, Joint, Link, Pose, Shape
from vecrl.assets.options import DEFAULT_DENSITY
from vecrl.errors import VecrlError, abridged

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Part:
    """A link as its file gives it, with the joint above it."""

    name: str
    where: str
    inertial: Inertial
    shapes: tuple[Shape, ...]
    pose: Pose = field(default_factory=Pose)  # in the parent's frame
    joint: Joint | None = None  # None when fixed to the parent
    dont_collapse: bool = False
    states_mass: bool = True  # which may be zero
    children: list["Part"] = field(default_factory=list)


def weigh_by_density(root: Part, density: float | None, source: object) -> bool:
    """Gives links the mass of their shapes where the file gives none. Returns whether there were any.

    Without `density`, that is only for a body that would have no mass at all. Files often fix a bare shape to a link
    whose mass includes it.
    """
    weighed: list[str] = []
    firsts = [root]
    for first in firsts:
        body = [first]
        for part in body:
            body += [child for child in part.children if not child.joint]
        firsts += (below := [child for part in body for child in part.children if child.joint])
        is_massless = not any(part.inertial.mass for part in body)
        needs_mass = is_massless and first is not root and not below
        for part in body:
            if part.shapes and (needs_mass or (not part.states_mass and (is_massless or density))):
                part.inertial = inertia.solid(part.shapes, (density or DEFAULT_DENSITY) * inertia.volume(part.shapes))
                weighed.append(f"'{part.name}' ({part.inertial.mass:.4g} kg)")
    if weighed:
        message = "%s: links with no mass get that of their collision shapes, at a density of %g kg/m^3: %s."
        logger.warning(message, source, density or DEFAULT_DENSITY, abridged(weighed, 12))
    elif density:
        logger.warning("%s: density=%g has no effect, since each link with a shape states its mass.", source, density)
    return bool(weighed)


def assemble(name: str, root: Part) -> Asset:
    links: list[Link] = []
    bodies: list[Body] = []
    members: list[list[tuple[Part, Pose]]] = []  # per body: its parts, each with its pose in the body
    pending = [(root, -1)]
    while pending:
        part, above = pending.pop()
        body, pose = (links[above].body, links[above].pose @ part.pose) if above >= 0 else (-1, Pose())
        starts_body = part.joint is not None or above < 0
        if starts_body:
            bodies.append(Body(len(links), body, pose, part.joint, Inertial()))
            members.append([])
            body, pose = len(bodies) - 1, Pose()
        members[body].append((part, pose))
        pending += [(child, len(links)) for child in reversed(part.children)]
        sensed_by = -1 if starts_body or part.dont_collapse else above
        own_com = part.inertial.com if part.inertial.mass else None
        own = part.inertial if own_com and not starts_body else None
        link = Link(part.name, body, pose, part.shapes, sensed_by, own_com=own_com, parent=above, own_inertial=own)
        links.append(link)

    bodies = [replace(body, inertial=_merged_inertial(parts)) for body, parts in zip(bodies, members, strict=True)]
    moved_mass = [body.inertial.mass for body in bodies]
    for index in reversed(range(1, len(bodies))):
        if moved_mass[index] == 0:
            where = members[index][0][0].where
            raise VecrlError(f"{where}: its joint moves no mass. Give the link an <inertial>, or make the joint fixed.")
        moved_mass[bodies[index].parent] += moved_mass[index]
    return Asset(name, tuple(bodies), tuple(links))


def _merged_inertial(parts: list[tuple[Part, Pose]]) -> Inertial:
    merged = inertia.combined([inertia.moved(part.inertial, pose) for part, pose in parts])
    repaired = inertia.repaired(merged)
    if repaired:
        logger.warning("%s: no real body has this inertia; using the nearest possible one.", parts[0][0].where)
    return repaired or merged
