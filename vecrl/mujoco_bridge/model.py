"""A task's scene as a MuJoCo model, with a sensor for the contact force on each shape."""

import itertools
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from vecrl.assets.description import Softness, Surface
from vecrl.assets.mjcf.compiling import read_named_spec
from vecrl.assets.world import World
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.mujoco_bridge.bodies import spec_from_asset, spec_from_file
from vecrl.mujoco_bridge.force_sensors import add_force_sensors
from vecrl.mujoco_bridge.ground import add_height_field
from vecrl.mujoco_bridge.mechanisms import MechanismWriter
from vecrl.mujoco_bridge.state import StateMap
from vecrl.physics.blueprint import Placement
from vecrl.sim.actor import Actor

logger = logging.getLogger(__name__)

NET_FORCE = (2, 3, 1)  # a contact sensor's data, reduction and count
BODY = mujoco.mjtObj.mjOBJ_BODY
GROUND_BIT = 1 << 30  # of contype and conaffinity


def refusal(task: VecTask, what: str) -> VecrlError:
    return VecrlError(f"--engine mujoco cannot reproduce {type(task).__name__}: {what}. Play it with vecrl's engine.")


@dataclass
class Member:
    """An actor in the model."""

    actor: Actor
    placement: Placement
    prefix: str  # of its names
    geoms: list[tuple[str, int]] = field(default_factory=list)  # each name, and its link; in the sensors' order


def build_model(task: VecTask) -> tuple[Any, list[Member]]:
    blueprint = task.sim.core.blueprint
    members: list[Member] = []
    for name, placement in blueprint.actors.items():
        asset = placement.asset
        if placement.self_collision and not asset.contact_rules:
            raise refusal(task, f"'{name}' has self-collision")
        if asset.dofs or not placement.fixed_base or (placement.collide and not blueprint.file_actors):
            members.append(Member(task.sim.actor(name), placement, "" if blueprint.file_actors else f"{len(members)}/"))
    if blueprint.excluded:
        raise refusal(task, "its scene uses exclude_contacts")
    try:
        spec = _whole_file(task, members) if blueprint.file_actors else _assembled(task, members)
        spec.option.timestep, spec.option.gravity = blueprint.dt, blueprint.gravity
        writers = [MechanismWriter(spec, blueprint, member.placement, member.prefix) for member in members]
        for writer in [] if blueprint.file_actors else writers:
            writer.add_all()
        for sensor in list(spec.sensors):
            spec.delete(sensor)
        for geom, _ in (geom for member in members for geom in member.geoms):
            sensor = spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=NET_FORCE)
            sensor.reftype, sensor.refname = mujoco.mjtObj.mjOBJ_GEOM, geom
        add_force_sensors(spec, task.sim, {member.actor.name: member.prefix for member in members})
        model = spec.compile()
        for member in members:
            _set_parameters(model, member)
        for writer in [] if blueprint.file_actors else writers:
            writer.set_polynomials(model)
    except (ValueError, KeyError) as error:
        raise refusal(task, f"MuJoCo cannot build its scene ({' '.join(str(error).split())})") from None
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model, members


def _whole_file(task: VecTask, members: list[Member]) -> Any:
    """A scene from an MJCF file keeps the file's own options, its integrator among them."""
    blueprint = task.sim.core.blueprint
    worlds = [loaded for loaded in runtime_of(task).assets.assets.values() if isinstance(loaded, World)]
    if blueprint.file_actors != blueprint.actors.keys() or {g.name for g in blueprint.grounds} - blueprint.file_grounds:
        raise refusal(task, "it adds actors or grounds to an MJCF scene")
    path = runtime_of(task).assets.file_of(worlds[-1]) if worlds else None
    if path is None:
        raise refusal(task, "its MJCF scene has moved or changed since training")
    logger.info("MuJoCo reads %s itself.", path)
    spec = read_named_spec(path)
    drives = {each.name for member in members for each in member.placement.asset.actuators if each.drive}
    for actuator in spec.actuators:  # their armature and damping are part of the joints' own
        if actuator.trntype != mujoco.mjtTrn.mjTRN_TENDON:
            actuator.armature = actuator.damping[0] = 0
    # The manifest's drives act in place of the other actuators.
    for element in [*spec.keys, *spec.sensors, *(each for each in spec.actuators if each.name not in drives)]:
        spec.delete(element)
    for member in members:
        _name_geoms(spec, member)
        from_file = np.array([link.friction for link in member.placement.asset.links], np.float32)
        if not np.array_equal(member.actor.friction[0].cpu(), from_file):
            raise refusal(task, "it changes a friction of an MJCF scene")
    return spec


def _assembled(task: VecTask, members: list[Member]) -> Any:
    blueprint, spec = task.sim.core.blueprint, mujoco.MjSpec()
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, blueprint.rules.impedance_ratio
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP
    spec.compiler.fusestatic = not any(member.placement.asset.contact_rules for member in members)
    if fluid := next((member.placement.asset.fluid for member in members if member.placement.asset.fluid), None):
        if sum(bool(member.actor.dof_names) or not member.placement.fixed_base for member in members) > 1:
            raise refusal(task, "it has several moving actors, and a fluid that acts on one of them")
        spec.option.density, spec.option.viscosity, spec.option.wind = fluid.density, fluid.viscosity, fluid.wind
    if len({ground.surface.friction for ground in blueprint.grounds}) > 1:
        raise refusal(task, "its grounds differ in friction")
    grounds = [spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1)) for _ in blueprint.planes]
    if terrain := blueprint.terrain:
        if terrain.samples is None:
            raise refusal(task, "its ground is a mesh")
        grounds += add_height_field(spec, terrain.samples, np.array(terrain.ground.pose.pos))
    for geom in grounds:  # MuJoCo takes the larger of two frictions, so each link gets the product
        geom.contype, geom.conaffinity, geom.friction = 0, GROUND_BIT, (0, 0, 0)
    ground_friction = blueprint.grounds[0].surface.friction if grounds else 1.0
    solids = [_attach(spec, task, member, ground_friction) for member in members]
    for one, other in itertools.combinations(solids, 2):
        for (first, a), (second, b) in itertools.product(one, other):
            geoms = spec.geom(first), spec.geom(second)
            _, torsional, rolling = np.maximum(*(geom.friction for geom in geoms))
            friction, condim = (a * b, a * b, torsional, rolling, rolling), max(geom.condim for geom in geoms)
            solref = np.mean([geom.solref for geom in geoms], axis=0)
            spec.add_pair(geomname1=first, geomname2=second, friction=friction, condim=condim, solref=solref)
    return spec


def _attach(spec: Any, task: VecTask, member: Member, ground_friction: float) -> list[tuple[str, float]]:
    """Returns the geoms that collide, each with its friction."""
    actor, placement = member.actor, member.placement
    own = _read(task, placement, runtime_of(task).assets.file_of(placement.asset))
    root = own.body(actor.body_names[0])
    _name_geoms(own, member)
    for kind in ("keys", "sensors", "actuators", "equalities", "tendons"):  # `MechanismWriter` adds those that act
        for element in list(getattr(own, kind)):
            own.delete(element)
    for joint in [joint for joint in root.joints if joint.type == 0]:
        own.delete(joint)
    for pair in [] if placement.self_collision else list(own.pairs):
        own.delete(pair)
    if not placement.fixed_base:
        root.add_freejoint()
    root.pos, root.quat = actor.root_pos[0].tolist(), actor.root_quat[0].roll(1).tolist()
    root.mocap = False
    root.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    for body in [] if placement.gravity else own.bodies[1:]:
        body.gravcomp = 1
    frictions, solids = actor.friction[0].tolist(), []
    for name, link in member.geoms:
        geom = own.geom(name.removeprefix(member.prefix))
        if not placement.self_collision:
            geom.contype = geom.conaffinity = 0
        if placement.collide:
            geom.contype |= GROUND_BIT
            geom.friction[0], geom.condim = frictions[link] * ground_friction, max(geom.condim, 3)
            _set_surface(geom, placement)
            solids.append((name, frictions[link]))
    own.option = spec.option  # or MuJoCo warns that they differ
    spec.worldbody.add_frame().attach_body(root, member.prefix, "")
    return solids


def _set_surface(geom: Any, placement: Placement) -> None:
    """What `add_actor` was told beyond the friction."""
    _, torsional, rolling = geom.friction
    own = Surface(
        softness=Softness(tuple(geom.solref)),
        turning_axes=geom.condim - 3,
        torsional_friction=torsional,
        rolling_friction=rolling,
    )
    surface = placement.changed(own)
    geom.condim, geom.solref = 3 + surface.turning_axes, surface.softness.solref
    geom.friction[1:] = surface.torsional_friction, surface.rolling_friction


def _read(task: VecTask, placement: Placement, path: Path | None) -> Any:
    asset = placement.asset
    reason = "its file has moved or changed since training"
    if not asset.as_written:
        reason = "MuJoCo would read its file otherwise"
    elif path:
        try:
            spec = spec_from_file(path)
            logger.info("MuJoCo reads %s itself.", path)
            return spec
        except ValueError as error:
            reason = f"MuJoCo refuses {path} ({' '.join(str(error).split())})"
    if any(body.link < 0 for body in asset.bodies):
        raise refusal(task, f"'{placement.name}' has several joints on one body, and {reason}")
    sensed = [frame for name, frame in task.sim.core.force_sensors if name == placement.name]
    if set(sensed) - {body.link for body in asset.bodies}:
        raise refusal(task, f"'{placement.name}' has a force sensor on a merged link or a site, and {reason}")
    if asset in runtime_of(task).assets.assets.values():
        logger.warning("MuJoCo gets '%s' as vecrl read it, since %s.", placement.name, reason)
    return spec_from_asset(asset)


def _name_geoms(spec: Any, member: Member) -> None:
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    links = {name: index for index, name in enumerate(member.actor.body_names)}
    for index, geom in enumerate(spec.geoms):
        if geom.parent.name in links and (geom.contype or geom.conaffinity or geom.name in paired):
            if geom.name not in paired:
                geom.name = f"vecrl_geom{index}"
            member.geoms.append((member.prefix + geom.name, links[geom.parent.name]))


def _set_parameters(model: Any, member: Member) -> None:
    """What the task has changed since its file was read."""
    actor, asset = member.actor, member.placement.asset
    for link in asset.links:
        body, index = asset.bodies[link.body], mujoco.mj_name2id(model, BODY, member.prefix + link.name)
        if index >= 0 and body.inertial.mass:  # MuJoCo may have merged it too
            own = model.body(index)
            ratio = float(actor.mass[0, body.link]) / body.inertial.mass
            own.mass, own.inertia = own.mass * ratio, own.inertia * ratio
            shift = actor.com[0, body.link].cpu().numpy() - np.array(body.inertial.com, np.float32)
            shift = shift @ link.pose.rotation
            if shift.any():
                own.ipos, model.body_sameframe[own.id], model.body_simple[own.id] = own.ipos + shift, 0, 0
    dofs = StateMap(model, actor, member.prefix).dofs
    model.dof_armature[dofs], model.dof_damping[dofs] = actor.armature[0].cpu(), actor.joint_damping[0].cpu()
    model.dof_frictionloss[dofs] = actor.joint_friction[0].cpu()
    for index, dof in enumerate(asset.dofs):
        if (limits := actor.dof_pos_limits[0, index].tolist()) != np.array(dof.range, np.float32).tolist():
            joint = model.joint(member.prefix + dof.name)
            joint.range, joint.limited = np.clip(limits, -1e6, 1e6), True
