"""Assets that are one solid shape of even density."""

from vecrl.assets.description import Asset, Body, Link, Pose, Shape, ShapeKind, Vector, as_vector
from vecrl.assets.inertia import solid
from vecrl.support import checks


def sphere(radius: float, mass: float) -> Asset:
    radius = checks.number("sphere: radius", radius, above=0)
    return _single_shape("sphere", (radius, radius, 0.0), mass)


def box(size: Vector, mass: float) -> Asset:
    """`size` is the full extent along x, y and z."""
    extents = checks.vector("box: size", size, 3, above=0)
    return _single_shape("box", as_vector([extent / 2 for extent in extents]), mass)


def capsule(radius: float, length: float, mass: float) -> Asset:
    """`length` runs along z, between the centres of the two caps."""
    return _rod("capsule", radius, length, mass)


def cylinder(radius: float, length: float, mass: float) -> Asset:
    """`length` runs along z."""
    return _rod("cylinder", radius, length, mass)


def _rod(kind: ShapeKind, radius: float, length: float, mass: float) -> Asset:
    radius = checks.number(f"{kind}: radius", radius, above=0)
    return _single_shape(kind, (radius, radius, checks.number(f"{kind}: length", length, above=0) / 2), mass)


def _single_shape(kind: ShapeKind, size: Vector, mass: float) -> Asset:
    shapes = (Shape(kind, size),)
    inertial = solid(shapes, checks.number(f"{kind}: mass", mass, above=0))
    body = Body(link=0, parent=-1, pose=Pose(), joint=None, inertial=inertial)
    return Asset(kind, (body,), (Link(kind, body=0, shapes=shapes),))
