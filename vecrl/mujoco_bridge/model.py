"""A task's scene as a MuJoCo model."""

import copy
import logging
from pathlib import Path
from typing import Any

import mujoco

from vecrl.assets.mjcf.compiling import read_named_spec
from vecrl.assets.world import World
from vecrl.env.task import VecTask, runtime_of
from vecrl.mujoco_bridge.bodies import body_name, placed, spec_from_asset, spec_from_file
from vecrl.mujoco_bridge.contacts import Contacts
from vecrl.mujoco_bridge.mechanisms import MechanismWriter
from vecrl.mujoco_bridge.members import Member, UnsupportedError
from vecrl.mujoco_bridge.parameters import set_parameters
from vecrl.mujoco_bridge.sensors import Sensors
from vecrl.mujoco_bridge.state import StateMap
from vecrl.physics.blueprint import Placement

logger = logging.getLogger(__name__)


class Translation:
    """`model` has the parameters of the assets' files, and `model_for` gives it those of an environment."""

    def __init__(self, task: VecTask) -> None:
        self.sim, blueprint = task.sim, task.sim.core.blueprint
        self.members: list[Member] = []
        for name, placement in blueprint.actors.items():
            if name in blueprint.file_actors:
                self.members.append(Member(task.sim.actor(name), placement, ""))
            elif placement.asset.dofs or not placement.fixed_base or placement.collide:
                self.members.append(Member(task.sim.actor(name), placement, f"{len(self.members)}/"))
        try:
            self.model = self._compile(task)
        except (ValueError, KeyError) as error:
            raise UnsupportedError(f"MuJoCo cannot build its scene ({' '.join(str(error).split())})") from None
        self.maps = {member.actor: StateMap(self.model, member.actor, member.prefix) for member in self.members}
        self._data = mujoco.MjData(self.model)

    def model_for(self, env: int) -> Any:
        model, fields = copy.copy(self.model), self.sim.core.table.fields
        set_parameters(model, self.members, self.maps, env)
        self._contacts.set_surfaces(model, *(fields[name][env].cpu().numpy() for name in ("friction", "restitution")))
        mujoco.mj_setConst(model, self._data)
        return model

    def _compile(self, task: VecTask) -> Any:
        blueprint, added = task.sim.core.blueprint, [member for member in self.members if member.prefix]
        spec = _whole_file(task, self.members) if blueprint.file_actors else _empty_world(task, self.members)
        spec.option.timestep, spec.option.gravity = blueprint.dt, blueprint.gravity
        _set_fluid(spec, self.members)
        for member in added:
            _attach(spec, task, member)
        writers = [MechanismWriter(spec, blueprint, member.placement, member.prefix) for member in added]
        for writer in writers:
            writer.add_all()
        self._contacts = Contacts(spec, task.sim, self.members)
        self.sensors = Sensors(spec, task.sim, self.members)
        for body in spec.bodies[1:]:
            body.simple = False  # MuJoCo's shortcut for these holds only while the centre of mass stays put
        model = spec.compile()
        for writer in writers:
            writer.set_polynomials(model)
        return model


def build_model(task: VecTask) -> tuple[Any, list[Member]]:
    """With the parameters of the first environment."""
    translation = Translation(task)
    return translation.model_for(0), translation.members


def _whole_file(task: VecTask, members: list[Member]) -> Any:
    """A scene from an MJCF file keeps the file's own options, its integrator among them."""
    worlds = [loaded for loaded in runtime_of(task).assets.assets.values() if isinstance(loaded, World)]
    path = runtime_of(task).assets.file_of(worlds[-1]) if worlds else None
    if path is None:
        raise UnsupportedError("its MJCF scene has moved or changed since training")
    logger.info("MuJoCo reads %s itself.", path)
    spec, in_file = read_named_spec(path), [member for member in members if not member.prefix]
    drives = {each.name for member in in_file for each in member.placement.asset.actuators if each.drive}
    for actuator in spec.actuators:  # their armature and damping are part of the joints' own
        if actuator.trntype != mujoco.mjtTrn.mjTRN_TENDON:
            actuator.armature = actuator.damping[0] = 0
    # The joints' own drives act in place of the other actuators.
    for element in [*spec.keys, *spec.sensors, *(each for each in spec.actuators if each.name not in drives)]:
        spec.delete(element)
    for member in in_file:
        member.find_geoms(spec)
        root = spec.body(member.actor.body_names[0])
        member.mount = root.name if root is not None and root.mocap else ""
    return spec


def _empty_world(task: VecTask, members: list[Member]) -> Any:
    spec = mujoco.MjSpec()
    spec.option.cone, spec.option.impratio = (
        mujoco.mjtCone.mjCONE_ELLIPTIC,
        task.sim.core.blueprint.rules.impedance_ratio,
    )
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP
    spec.compiler.fusestatic = not any(member.placement.asset.contact_rules for member in members)
    return spec


def _set_fluid(spec: Any, members: list[Member]) -> None:
    """MuJoCo has one for all bodies."""
    moving = [member for member in members if member.actor.dof_names or not member.placement.fixed_base]
    fluids = [member.placement.asset.fluid for member in moving]
    if any(member.prefix for member in moving) and any(fluids):
        kinds = {(fluid.density, fluid.viscosity, fluid.wind) if fluid else None for fluid in fluids}
        if len(kinds) > 1:
            raise UnsupportedError("it has several moving actors, and a fluid that acts on only some of them")
        spec.option.density, spec.option.viscosity, spec.option.wind = next(filter(None, kinds))


def _attach(spec: Any, task: VecTask, member: Member) -> None:
    actor, placement = member.actor, member.placement
    own = _read(task, placement, runtime_of(task).assets.file_of(placement.asset))
    root = own.body(body_name(actor.body_names[0]))
    member.find_geoms(own)
    for kind in ("keys", "sensors", "actuators", "equalities", "tendons"):  # `MechanismWriter` adds those that act
        for element in list(getattr(own, kind)):
            own.delete(element)
    for joint in [joint for joint in root.joints if joint.type == 0]:
        own.delete(joint)
    for pair in [] if placement.self_collision else list(own.pairs):
        own.delete(pair)
    for body in [] if placement.gravity else own.bodies[1:]:
        body.gravcomp = 1
    for geom in own.geoms:  # `Contacts` says which touch
        geom.contype = geom.conaffinity = 0
    root.pos, root.quat, root.mocap = (0, 0, 0), (1, 0, 0, 0), False
    root.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    own.option = spec.option  # or MuJoCo warns that they differ
    if placement.fixed_base:  # each environment may put it elsewhere
        member.mount = f"vecrl_mount{member.prefix}"
        frame = spec.worldbody.add_body(name=member.mount, mocap=True, **placed(placement.pose)).add_frame()
    else:
        root.add_freejoint()
        frame = spec.worldbody.add_frame(**placed(placement.pose))
    frame.attach_body(root, member.prefix, "").name = member.prefix + actor.body_names[0]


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
        raise UnsupportedError(f"'{placement.name}' has several joints on one body, and {reason}")
    sensed = [frame for name, frame in task.sim.core.force_sensors if name == placement.name]
    if set(sensed) - {body.link for body in asset.bodies}:
        raise UnsupportedError(f"'{placement.name}' has a force sensor on a merged link or a site, and {reason}")
    if asset in runtime_of(task).assets.assets.values():
        logger.warning("MuJoCo gets '%s' as vecrl read it, since %s.", placement.name, reason)
    return spec_from_asset(asset)
