"""The codes and sizes that the model's tables share with the kernels, and the records of small structs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vecrl.assets.description import Pose, Shape, Softness
from vecrl.support.rotations import Array

Record = dict[str, Any]  # becomes a struct of `kernels/tables.py`, field for field

SPHERE, CAPSULE, BOX, CYLINDER, HULL, PLANE, TERRAIN = range(7)
ELLIPSOID = 7  # only in a search between two shapes. Elsewhere it is a hull that is marked as smooth
SHAPE_CODES = {"sphere": SPHERE, "capsule": CAPSULE, "box": BOX, "cylinder": CYLINDER, "hull": HULL}
PRODUCT, LARGER, GEOMETRIC, SMALLER = range(4)
MIXING_CODES = {"product": PRODUCT, "max": LARGER, "geometric": GEOMETRIC, "min": SMALLER}

JACOBIAN, MASS_MATRIX, BIAS_FORCE = range(3)

# What only some scenes need, as bits. CUDA compiles and runs faster without the rest.
CONTACTS, CONES, PYRAMIDS, COUPLING, HULLS, FREE_ROOTS, BALL_JOINTS, LATE_DAMPING = (1 << bit for bit in range(8))
SCALES = 2 * LATE_DAMPING
ALL_FEATURES = 2 * SCALES - 1
# No kernel has these unless its scene needs them. The first brings another solver: see `kernels/mechanisms`.
MECHANISMS, TURNING = 1 << 16, 1 << 17
# The work arrays of that solver. They lie in one list, whose length depends on the scene.
POOLED = (
    "islands",
    "levers",
    "columns",
    "readings",
    "rows",
    "jacobian",
    "arms",
    "drags",
    "solution",
    "masses",
    "matrix",
)

# The kernel's list of touches: first those of the pair in hand, then samples that are still to be reduced to a few.
TOUCHES_PER_POINT = 3  # a ball in a corner of the terrain
FLAT_TOUCHES = 4  # what samples are reduced to, if they all push one way
BOX_TOUCHES = 8  # between two boxes, in a scene with mechanisms
UNEVEN_TOUCHES = 12  # and on a terrain
TERRAIN_TOUCHES = 8 + UNEVEN_TOUCHES  # a box has its corners too
FIRST_SAMPLE = TERRAIN_TOUCHES
LANE_SAMPLES = 32  # of rims and ridges, beside those of a hull's vertices
# The kernel's list of polygon corners: two patches, and two buffers to clip one by the other.
PATCH_CORNERS = 8
CLIPPED_CORNERS = 2 * PATCH_CORNERS + 1
MAX_CORNERS = 2 * (PATCH_CORNERS + CLIPPED_CORNERS)

ROWS_AT_ONCE = 4  # that a CPU asks its cache for: see `kernels/prefetch.py`

# Under the weight of this many times the mass that sets its softness, a constraint of the default kind yields 1.7 mm.
BEARABLE = 8.0
LEAST_BOUNCE_SPEED = 0.2  # m/s; a slower impact has no restitution, so that a ball comes to rest
LEAST_IMPEDANCE, MOST_IMPEDANCE = 1e-4, 0.9999
LEAST_FRICTION = 1e-5  # of a contact that resists turning, as in MuJoCo


def softness_record(softness: Softness, least_time_constant: float) -> Record:
    low, high, width, midpoint, power = softness.solimp
    low, high, midpoint = np.clip([low, high, midpoint], LEAST_IMPEDANCE, MOST_IMPEDANCE)
    if width <= 1e-15:
        low = high = (low + high) / 2
    if softness.solref[0] > 0:
        time_constant, damping_ratio = max(softness.solref[0], least_time_constant), softness.solref[1]
        stiffness, damping = 1 / (time_constant * damping_ratio) ** 2, 2 / time_constant
    else:  # negative numbers give the two directly
        stiffness, damping = -softness.solref[0], -softness.solref[1]
    power = max(power, 1.0)
    return {
        "stiffness": stiffness / high**2,
        "damping": damping / high,
        "low": low,
        "rise": high - low,
        "inverse_width": 1 / max(width, 1e-15),
        "midpoint": midpoint,
        "power": power,
        "before_midpoint": midpoint ** (1 - power),
        "after_midpoint": (1 - midpoint) ** (1 - power),
    }


def shape_bound(shape: Shape, pose: Pose) -> Record:
    """A capsule around a shape at `pose`. For a sphere or a capsule, it is the shape itself."""
    if shape.kind in ("box", "hull"):
        corners = (
            np.array(shape.vertices)
            if shape.vertices
            else (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1) * shape.size
        )
        axis = pose.rotation[:, np.argmax(shape.size)]
        return _capsule_around(corners @ pose.rotation.T + pose.pos, np.zeros(len(corners)), axis)
    return _bound(np.array(pose.pos), pose.rotation[:, 2] * shape.size[2], shape.size[0])


def joined_bound(bounds: Sequence[Record]) -> Record:
    ends = np.array([bound["pos"] + side * bound["half"] for bound in bounds for side in (-1, 1)])
    axis = np.linalg.svd(ends - ends.mean(0))[2][0]
    return _capsule_around(ends, np.repeat([bound["radius"] for bound in bounds], 2), axis)


def _capsule_around(centres: Array, radii: Array, axis: Array) -> Record:
    middle = (centres.min(0) + centres.max(0)) / 2
    along = (centres - middle) @ axis
    across = np.linalg.norm(centres - middle - np.outer(along, axis), axis=1)
    radius = (across + radii).max()
    in_cap = np.sqrt(np.maximum((radius - radii) ** 2 - across**2, 0))
    low, high = (along + in_cap).min(), (along - in_cap).max()
    return _bound(middle + axis * (low + high) / 2, axis * max(high - low, 0) / 2, radius)


def _bound(pos: Array, half: Array, radius: float) -> Record:
    return {"pos": pos, "half": half, "radius": radius, "reach": radius + np.linalg.norm(half)}
