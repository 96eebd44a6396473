"""Assets that are one solid shape of even density. A `color` is red, green and blue, each from 0 to 1."""

from dataclasses import dataclass, field
from typing import Any

from vecrl.assets.description import Asset, Body, Link, Pose, Shape, ShapeKind, Vector, as_vector
from vecrl.assets.inertia import solid
from vecrl.errors import VecrlError
from vecrl.support import checks


@dataclass(frozen=True, repr=False)
class Primitive(Asset):
    colour: Vector | None = field(default=None, compare=False)


def sphere(radius: float, mass: float, *, color: Vector | None = None) -> Asset:
    radius = checks.number("sphere: radius", radius, above=0)
    return _single_shape("sphere", (radius, radius, 0.0), mass, color)


def box(size: Vector, mass: float, *, color: Vector | None = None) -> Asset:
    """`size` is the full extent along x, y and z."""
    extents = checks.vector("box: size", size, 3, above=0)
    return _single_shape("box", as_vector([extent / 2 for extent in extents]), mass, color)


def capsule(radius: float, length: float, mass: float, *, color: Vector | None = None) -> Asset:
    """`length` runs along z, between the centres of the two caps."""
    return _rod("capsule", radius, length, mass, color)


def cylinder(radius: float, length: float, mass: float, *, color: Vector | None = None) -> Asset:
    """`length` runs along z."""
    return _rod("cylinder", radius, length, mass, color)


def checked_colour(what: str, colour: Any) -> Vector:
    parts = colour.tolist() if hasattr(colour, "tolist") else colour
    is_triple = isinstance(parts, list | tuple) and len(parts) == 3
    if not is_triple or not all(0 <= part <= 1 for part in checks.vector(what, parts, 3)):
        raise VecrlError(f"{what} must be red, green and blue, each from 0 to 1, as in (1, 0.5, 0), not {colour!r}.")
    return as_vector(parts)


def _rod(kind: ShapeKind, radius: float, length: float, mass: float, colour: Vector | None) -> Asset:
    radius = checks.number(f"{kind}: radius", radius, above=0)
    return _single_shape(kind, (radius, radius, checks.number(f"{kind}: length", length, above=0) / 2), mass, colour)


def _single_shape(kind: ShapeKind, size: Vector, mass: float, colour: Vector | None) -> Asset:
    shapes = (Shape(kind, size),)
    inertial = solid(shapes, checks.number(f"{kind}: mass", mass, above=0))
    body = Body(link=0, parent=-1, pose=Pose(), joint=None, inertial=inertial)
    colour = None if colour is None else checked_colour(f"{kind}: color", colour)
    return Primitive(kind, (body,), (Link(kind, body=0, shapes=shapes),), colour=colour)
