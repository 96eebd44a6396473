"""MuJoCo has no restitution, but a contact that is damped less than critically bounces."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from vecrl.support.rotations import Array

STIFFNESS = 0.16  # per step squared: a contact then lasts about eight steps, which MuJoCo's integrator resolves


def bouncing_solref(restitution: ArrayLike, dt: float) -> Array:
    """In the direct format: the stiffness and the damping, both negated."""
    rebounds, dampings = _rebounds()
    damping = np.interp(np.asarray(restitution, float), rebounds, dampings)
    return -np.stack(np.broadcast_arrays(STIFFNESS / dt**2, damping / dt), axis=-1)


@functools.cache
def _rebounds() -> tuple[Array, Array]:
    """Drops a point on such a contact. Returns the share of its speed that comes back, for each damping per step."""
    dampings = np.linspace(1, 0, 51)
    depth = np.tile(np.linspace(0.025, 0.975, 20), (len(dampings), 1))  # where in a step it meets the surface
    sinking = np.ones_like(depth)
    for _ in range(100):
        sinking -= np.maximum(STIFFNESS * depth + dampings[:, None] * sinking, 0) * (depth > 0)
        depth += sinking
    return np.maximum.accumulate(-sinking.mean(1)), dampings
