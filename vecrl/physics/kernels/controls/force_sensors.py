"""The force and torque that each link got from its parent in the last step, as in MuJoCo's `mj_rnePostConstraint`.

That is what accelerated the link and all below it, less what contacts, welds and external forces gave them. Each
frame's rows first gather those terms, along the world's axes and about the origin of the frame's body.
"""

import warp as wp

from vecrl.physics.records import MECHANISMS

from ..algebra import Spatial, Symmetric, Vec3, add, cross3, mul, splat, sub, transposed, zero3, zero6
from ..contact_cost import point_on_other
from ..data import Table, Workspace, read3, write
from ..lanes import any_positive, compiled_with, real
from ..mechanisms.lines import arm_of, quat_of
from ..mechanisms.tendons import row_force
from ..mechanisms.turning import contact_wrench
from ..quaternions import Quat, compose, splat_quat, to_matrix
from ..rnea import body_inertia, centre_of_mass, external_wrench, inertial_force, rigid_inertia
from ..scales import arm_to
from ..spatial import force_from
from ..tables import Model, Tree


@wp.func
def read_wrench(model: Model, table: Table, frame: int) -> Spatial:
    row = model.row.frame_wrench + 6 * frame
    return Spatial(read3(table, row + 3), read3(table, row))


@wp.func
def write_wrench(model: Model, table: Table, frame: int, wrench: Spatial) -> None:
    row = model.row.frame_wrench + 6 * frame
    write(table, row, wrench.linear)
    write(table, row + 3, wrench.angular)


@wp.func
def add_to_link(model: Model, table: Table, link: int, wrench: Spatial) -> None:
    frame = model.links[link].frame
    write_wrench(model, table, frame, read_wrench(model, table, frame) + wrench)


@wp.func
def begin_with_contacts(model: Model, table: Table, work: Workspace, contacts: int) -> None:
    """It needs the contacts and the origins that the last step left."""
    for frame in range(model.frames.shape[0]):
        write_wrench(model, table, frame, zero6())
    for slot in range(contacts):
        link = work.contacts[slot].link
        other_link = work.contacts[slot].other_link
        if link >= 0:
            wrench = contact_wrench(model, work, slot)
            add_to_link(model, table, link, force_from(wrench, work.contacts[slot].point))
            if other_link >= 0:
                other = model.links[other_link].body
                point = point_on_other(work, work.contacts[slot].body, other, work.contacts[slot].point)
                add_to_link(model, table, other_link, force_from(wrench * real(-1.0), point))


@wp.func
def write_force_sensors(model: Model, table: Table, work: Workspace) -> None:
    """Goes on from `begin_with_contacts`, with the frames and the `motion` that `write_accelerometers` had."""
    if compiled_with(MECHANISMS):
        add_welds(model, table, work)
    for link in range(model.links.shape[0]):
        add_inertial_force(model, table, work, link)
        if any_positive(table[model.row.has_external_force]):
            add_to_link(model, table, link, external_wrench(model, table, work, link) * real(-1.0))
    for index in range(model.trees.shape[0]):
        pass_to_parents(model, model.trees[index], table, work)
    for frame in range(model.frames.shape[0] - 1, -1, -1):  # a site comes after its link, whose sum it needs
        mount = model.frames[frame]
        body = mount.body
        wrench = force_from(read_wrench(model, table, mount.frame), arm_to(model, table, work, body, -mount.pos))
        to_local = transposed(to_matrix(compose(work.frame[body].quat, splat_quat(mount.quat))))
        write_wrench(model, table, frame, Spatial(to_local * wrench.angular, to_local * wrench.linear))


@wp.func
def add_welds(model: Model, table: Table, work: Workspace) -> None:
    for index in range(model.mechanisms.welds.shape[0]):
        weld = model.mechanisms.welds[index]
        wrench = Spatial(zero3(), three_forces(work, weld.equality.row))
        if weld.torque_scale != 0.0:
            held = quat_of(work, weld.second)
            turn = compose(Quat(held.vector * -1.0, held.w), quat_of(work, weld.first))
            rows = three_forces(work, weld.equality.row + 3)
            wrench.angular = to_matrix(held) * (rows * turn.w + cross3(turn.vector, rows)) * (0.5 * weld.torque_scale)
        if weld.first.link >= 0:
            add_to_link(model, table, weld.first.link, force_from(wrench * real(-1.0), arm_of(work, weld.first)))
        if weld.second.link >= 0:
            add_to_link(model, table, weld.second.link, force_from(wrench, arm_of(work, weld.second)))


@wp.func
def three_forces(work: Workspace, row: int) -> Vec3:
    return Vec3(row_force(work.rows[row]), row_force(work.rows[row + 1]), row_force(work.rows[row + 2]))


@wp.func
def add_inertial_force(model: Model, table: Table, work: Workspace, link: int) -> None:
    """A body's force goes to the link that carries it, and each merged link takes its own share from there."""
    body = model.links[link].body
    carrier = model.bodies[body].link
    spin = work.frame[body].velocity.angular
    part = model.parts[link]
    if link == carrier:
        add_to_link(model, table, link, inertial_force(body_inertia(model, table, work, body), work.motion[body], spin))
    elif part.mass_share > 0.0:
        mass = table[model.row.mass + carrier] * part.mass_share
        com = centre_of_mass(model, table, work, body) + arm_to(model, table, work, body, part.offset)
        rigid = rigid_inertia(model, table, work, body, mass, com, Symmetric(splat(part.moments), splat(part.products)))
        share = inertial_force(rigid, work.motion[body], spin)
        add_to_link(model, table, link, share)
        add_to_link(model, table, carrier, share * real(-1.0))


@wp.func
def pass_to_parents(model: Model, tree: Tree, table: Table, work: Workspace) -> None:
    for link in range(tree.end_link - 1, tree.first_link, -1):
        parent = model.parts[link].parent
        frame = model.links[link].frame
        wrench = read_wrench(model, table, frame)
        body = int(model.links[link].body)
        while body > model.links[parent].body:
            wrench = force_from(wrench, work.offset[body])
            body = model.bodies[body].parent
        add_to_link(model, table, parent, wrench)
