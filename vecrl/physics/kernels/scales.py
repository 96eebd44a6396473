"""The size of an actor of one body, which may differ between environments. The model holds it at a scale of 1."""

import warp as wp

from vecrl.physics.records import SCALES

from .algebra import Vec3, add, mul, splat
from .data import Table, Workspace, read3
from .lanes import Real, compiled_with, real
from .tables import Model


@wp.func
def is_scalable(model: Model, body: int) -> bool:
    return compiled_with(SCALES) and model.bodies[body].scale_row > 0


@wp.func
def scale_of(model: Model, table: Table, body: int) -> Real:
    if is_scalable(model, body):
        row = model.bodies[body].scale_row
        return table[row]
    return real(1.0)


@wp.func
def scaled(model: Model, table: Table, body: int, length: Vec3) -> Vec3:
    if is_scalable(model, body):
        return length * scale_of(model, table, body)
    return length


@wp.func
def arm_to(model: Model, table: Table, work: Workspace, body: int, point: wp.vec3) -> Vec3:
    """From a body's origin to a point of the model on it, along the world's axes."""
    return scaled(model, table, body, work.frame[body].rotation * point)


@wp.func
def local_com(model: Model, table: Table, body: int) -> Vec3:
    link = model.bodies[body].link
    return scaled(model, table, body, splat(model.bodies[body].link_pos) + read3(table, model.row.com + 3 * link))
