"""Mass properties: of solid shapes, of parts joined together, and the repair of impossible ones."""

from collections.abc import Sequence

import numpy as np

from vecrl.assets.description import Inertial, Pose, Shape
from vecrl.assets.hulls import hull_triangles


def moved(inertial: Inertial, pose: Pose) -> Inertial:
    """Expresses `inertial`, given in a frame at `pose`, in that frame's parent."""
    rotation = pose.rotation
    return Inertial.of(inertial.mass, pose.apply(inertial.com), rotation @ np.array(inertial.inertia) @ rotation.T)


def combined(parts: Sequence[Inertial]) -> Inertial:
    mass = sum(part.mass for part in parts)
    if mass == 0:
        return Inertial()
    com = sum(part.mass * np.array(part.com) for part in parts) / mass
    inertia = np.zeros((3, 3))
    for part in parts:
        arm = np.array(part.com) - com
        inertia += np.array(part.inertia) + part.mass * (arm @ arm * np.eye(3) - np.outer(arm, arm))
    return Inertial.of(mass, com, inertia)


def solid(shapes: Sequence[Shape], mass: float) -> Inertial:
    """Spreads `mass` over the shapes at one density."""
    whole = combined([moved(_at_unit_density(shape), shape.pose) for shape in shapes])
    return Inertial.of(mass, whole.com, np.array(whole.inertia) * mass / whole.mass)


def volume(shapes: Sequence[Shape]) -> float:
    return sum(_at_unit_density(shape).mass for shape in shapes)


def repaired(inertial: Inertial) -> Inertial | None:
    """Returns the nearest inertia that a real body can have, or None if `inertial` is one already.

    Principal moments are possible when none exceeds the sum of the other two.
    """
    moments, axes = np.linalg.eigh(np.array(inertial.inertia))
    # Each column is the moments of a thin rod along one axis. Possible moments are their non-negative sums.
    rods = 1 - np.eye(3)
    if np.linalg.solve(rods, moments).min() >= -1e-6 * np.abs(moments).max():
        return None
    # The moments are sorted, so the nearest point is a flat plate, a rod, or a point mass.
    nearest = np.zeros(3)
    for count in (2, 1):
        amounts = np.linalg.lstsq(rods[:, :count], moments, rcond=None)[0]
        if amounts.min() >= 0:
            nearest = rods[:, :count] @ amounts
            break
    return Inertial.of(inertial.mass, inertial.com, axes @ np.diag(nearest) @ axes.T)


def _at_unit_density(shape: Shape) -> Inertial:
    if shape.kind == "hull":
        return _hull_at_unit_density(shape)
    if shape.kind == "box":
        volume, squares = 8 * float(np.prod(shape.size)), np.square(shape.size)
        return Inertial.of(volume, np.zeros(3), np.diag(volume * (squares.sum() - squares) / 3))
    radius, _, half_length = shape.size
    tube = 2 * np.pi * radius**2 * half_length
    caps = 0.0 if shape.kind == "cylinder" else 4 / 3 * np.pi * radius**3
    along = (tube / 2 + caps * 2 / 5) * radius**2
    across = tube * (radius**2 / 4 + half_length**2 / 3)
    across += caps * (2 / 5 * radius**2 + half_length**2 + 3 / 4 * radius * half_length)
    return Inertial.of(tube + caps, np.zeros(3), np.diag([across, across, along]))


def _hull_at_unit_density(shape: Shape) -> Inertial:
    """Sums the tetrahedra between each face and a point inside."""
    inside = np.mean(shape.vertices, 0)
    corners = hull_triangles(np.array(shape.vertices)) - inside
    volumes, sums = np.abs(np.linalg.det(corners)) / 6, corners.sum(1)
    volume = max(volumes.sum(), 1e-18)  # a flat mesh has none
    com = volumes @ sums / (4 * volume)
    squares = np.einsum("t,tci,tcj->ij", volumes, corners, corners) + np.einsum("t,ti,tj->ij", volumes, sums, sums)
    spread = squares / 20 - volume * np.outer(com, com)
    return Inertial.of(volume, inside + com, np.trace(spread) * np.eye(3) - spread)
