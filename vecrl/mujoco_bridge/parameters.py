"""Gives a MuJoCo model what the task has changed in one environment since the assets' files were read."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from vecrl.assets.description import Body
from vecrl.mujoco_bridge.members import Member, UnsupportedError
from vecrl.mujoco_bridge.state import W_FIRST, StateMap, as_array
from vecrl.physics.layout import PARAMETERS
from vecrl.physics.link_parts import gyration_of
from vecrl.sim.actor import Actor
from vecrl.support.rotations import Array, quat_from_matrix

LIMITS_OF_DRIVES = ("dof_vel_limits", "dof_effort_limits", "drive_corner_speed")  # they are no part of a model
SYMMETRIC = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])  # where each entry of a matrix is in `gyration`
NEXT_TO_NOTHING = 1e-9


def model_inputs(members: list[Member]) -> Array:
    """A row for each environment. Two with the same row can share a model."""
    table = members[0].actor.rows.core.table.fields
    parts = [table[name].flatten(1) for name in PARAMETERS if name not in LIMITS_OF_DRIVES]
    for member in filter(_is_part_of_the_model, members):
        parts += [member.actor.root_pos, member.actor.root_quat]
    return np.hstack([part.cpu().numpy() for part in parts])


def set_parameters(model: Any, members: list[Member], maps: Mapping[Actor, StateMap], env: int) -> None:
    """All but the surfaces. Call `mj_setConst` afterwards."""
    falling = [member.actor.rows.fields["gravity"][env].tolist() for member in members if member.placement.gravity]
    if any(gravity != falling[0] for gravity in falling):
        raise UnsupportedError("its actors differ in gravity")
    model.opt.gravity = falling[0] if falling else model.opt.gravity
    for member in members:
        own = {name: as_array(member.actor.rows.fields[name][env]) for name in PARAMETERS}
        for index, body in enumerate(member.placement.asset.bodies):
            if body.inertial.mass:
                _set_inertia(model, member, body, own["mass"][body.link], own["com"][body.link], own["gyration"][index])
        _set_joints(model, member, maps[member.actor].dofs, own)
        if own["scale"] != 1:
            _scale(model, member, float(own["scale"]))
        if _is_part_of_the_model(member):
            _move_base(model, member, env)


def _is_part_of_the_model(member: Member) -> bool:
    """Whether the place of its base is. So it is for one that the scene's MJCF file fixes to the world."""
    return member.placement.fixed_base and not member.mount and not member.actor.rows.root_is_jointed


def _move_base(model: Any, member: Member, env: int) -> None:
    pos, quat = (as_array(value[env]) for value in (member.actor.root_pos, member.actor.root_quat))
    pose, root = member.placement.pose, member.body_id(model, 0)
    if not np.allclose([*pos, *quat], [*pose.pos, *pose.quat], rtol=0, atol=1e-6):
        if root <= 0:
            raise UnsupportedError(f"it moves '{member.actor.name}', which MuJoCo holds as a part of the world")
        model.body_pos[root], model.body_quat[root] = pos, quat[W_FIRST]


def _set_inertia(model: Any, member: Member, body: Body, mass: float, com: Array, gyration: Array) -> None:
    """MuJoCo's own masses are scaled and shifted. It may have kept a body's merged links apart."""
    links, carrier = member.placement.asset.links, member.body_id(model, body.link)
    parts = {member.body_id(model, at): link for at, link in enumerate(links) if link.body == links[body.link].body}
    ratio, shift = mass / body.inertial.mass, com - np.array(body.inertial.com, np.float32)
    is_reshaped = carrier > 0 and not np.array_equal(gyration, gyration_of(body.inertial).astype(np.float32))
    for index in (index for index in parts if index > 0):
        factor = NEXT_TO_NOTHING if is_reshaped else ratio
        model.body_mass[index] *= factor
        model.body_inertia[index] *= factor
        if shift.any():
            model.body_ipos[index] += shift @ parts[index].pose.rotation
    if is_reshaped:
        moments, axes = np.linalg.eigh(mass * gyration[SYMMETRIC].astype(float))
        axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
        model.body_mass[carrier], model.body_ipos[carrier], model.body_inertia[carrier] = mass, com, moments
        model.body_iquat[carrier] = np.array(quat_from_matrix(axes))[W_FIRST]
    if shift.any() or is_reshaped:
        # MuJoCo keeps a body's bounding boxes in its inertial frame, which has moved.
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE


def _set_joints(model: Any, member: Member, dofs: list[int], own: Mapping[str, Array]) -> None:
    model.dof_armature[dofs], model.dof_damping[dofs] = own["armature"], own["joint_damping"]
    model.dof_frictionloss[dofs] = own["joint_friction"]
    for dof, limits in zip(member.placement.asset.dofs, own["dof_pos_limits"], strict=True):
        if limits.tolist() != np.array(dof.range, np.float32).tolist():
            joint = model.joint(member.prefix + dof.name)
            joint.range, joint.limited = np.clip(limits, -1e6, 1e6), True


def _scale(model: Any, member: Member, scale: float) -> None:
    """Of an actor of one body."""
    bodies = [member.body_id(model, link) for link in range(len(member.placement.asset.links))]
    geoms = [model.geom(name).id for name, _ in member.geoms]
    meshes = {model.geom_dataid[geom] for geom in geoms if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH}
    others = np.delete(np.arange(model.ngeom), geoms)
    others = others[(model.geom_type[others] == mujoco.mjtGeom.mjGEOM_MESH) & (model.geom_contype[others] > 0)]
    if meshes & set(model.geom_dataid[others]):
        raise UnsupportedError(f"it scales '{member.actor.name}', which shares a mesh with another body")
    for mesh in meshes:
        model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]] *= scale
    for lengths in (model.geom_size, model.geom_pos, model.geom_rbound, model.geom_aabb):
        lengths[geoms] *= scale
    kept = [body for body in bodies if body > 0]
    model.body_pos[[body for body in bodies[1:] if body > 0]] *= scale
    model.body_ipos[kept] *= scale
    model.body_inertia[kept] *= scale**2
    model.site_pos[np.isin(model.site_bodyid, kept)] *= scale
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE  # its bounding boxes have the old size
