"""A compiled model as a world of assets, or as one asset."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from mujoco import mjtIntegrator, mjtJoint

from vecrl.assets import inertia
from vecrl.assets.description import Asset, Body, Inertial, Link, Pose, Shape, Site, as_vector
from vecrl.assets.hulls import report_shortfalls
from vecrl.assets.mjcf.actuators import actuators_of, as_motor
from vecrl.assets.mjcf.compiling import compile_file, name_of
from vecrl.assets.mjcf.joints import joint_of, keyframes_of
from vecrl.assets.mjcf.mechanisms import couplings_of, fluid_of, tendons_of, welds_of, without_neighbours
from vecrl.assets.mjcf.shapes import GROUND_TYPES, contact_rules, ground_of, pose_of, shapes_of
from vecrl.assets.mjcf.support import colliding_geoms, disabled, refuse_unsupported, report_stand_ins
from vecrl.assets.options import ReadOptions
from vecrl.assets.solids import Solids
from vecrl.assets.world import Rules, World
from vecrl.errors import VecrlError, abridged
from vecrl.support.rotations import quat_from_axis_angle

logger = logging.getLogger(__name__)


def read_world(path: Path, options: ReadOptions, with_options: bool = True) -> World:
    spec, model = compile_file(path, options)
    refuse_unsupported(model, path)
    report_stand_ins(model, path, with_options)
    colliding, is_ground = colliding_geoms(model), np.isin(model.geom_type, GROUND_TYPES)
    solid = colliding & ~is_ground
    roots = np.flatnonzero(model.body_parentid == 0)[0 if (solid & (model.geom_bodyid == 0)).any() else 1 :]
    solids = Solids(options.collision)
    assets = tuple(_Tree(model, root, solid, solids).asset(path) for root in roots.tolist())
    if not assets:
        raise VecrlError(f"{path} has no <body>. Give the file that holds the robot, or one that includes it.")
    solids.report(path)
    report_shortfalls(path, assets)
    return World(
        dt=float(model.opt.timestep),
        gravity=as_vector(model.opt.gravity * (not disabled(model, "GRAVITY"))),
        rules=_rules(model),
        grounds=tuple(ground_of(model, geom) for geom in np.flatnonzero(colliding & is_ground).tolist()),
        assets=assets,
        names_integrator=_names_integrator(spec),
    )


def read_asset(path: Path, options: ReadOptions) -> Asset:
    """The file's one robot, to go in a scene that has its own ground and rules."""
    world = read_world(path, options, with_options=False)
    moving = [asset for asset in world.assets if asset.joints or not asset.anchored] or world.assets
    if options.brings_drives and any(asset.joints for asset in moving):  # a task's robot, among props
        moving = [max(moving, key=lambda asset: (len(asset.actuators), len(asset.joints)))]
    if len(moving) != 1:
        names = abridged(asset.name for asset in moving)
        raise VecrlError(f"{path} must hold one tree of bodies, and it has: {names}. Use vecrl.Scene.from_mjcf.")
    others = [ground.name for ground in world.grounds] + [a.name for a in world.assets if a is not moving[0]]
    left_out = f"<option> and {abridged(others)}" if others else "<option>"
    logger.warning("%s: taking '%s' without the file's %s; Scene.from_mjcf takes all.", path, moving[0].name, left_out)
    asset = without_neighbours(moving[0], world.assets)
    asset = _with_ground_pairs_as_surfaces(asset, {ground.name for ground in world.grounds})
    if options.brings_drives:
        asset = replace(asset, actuators=tuple(map(as_motor, asset.actuators)))
    return replace(asset, as_written=not options.label)


def _with_ground_pairs_as_surfaces(asset: Asset, grounds: set[str]) -> Asset:
    """Files often give a foot its friction in a <pair> with the floor. It should hold on any other ground too."""
    assert asset.contact_rules
    surfaces = {
        shape: surface
        for first, second, surface in asset.contact_rules.shape_pairs
        for shape, ground in ((first, second), (second, first))
        if ground in grounds
    }

    def resurfaced(shape: Shape) -> Shape:
        if shape.name not in surfaces:
            return shape
        own = shape.surface
        surface = replace(surfaces[shape.name], contype=own.contype, conaffinity=own.conaffinity)
        return replace(shape, surface=replace(surface, priority=max(own.priority, 1)))

    return replace(
        asset, links=tuple(replace(link, shapes=tuple(map(resurfaced, link.shapes))) for link in asset.links)
    )


def _names_integrator(spec: Any) -> bool:
    """MuJoCo sets a bit for each option that a file states, but gives the bits no names."""
    only_that = mujoco.MjSpec.from_string('<mujoco><option integrator="Euler"/></mujoco>')
    return bool(spec.authored.option & only_that.authored.option)


def _rules(model: Any) -> Rules:
    option = model.opt
    rules = Rules(
        cone="elliptic" if option.cone == mujoco.mjtCone.mjCONE_ELLIPTIC else "pyramidal",
        impedance_ratio=float(option.impratio),
        friction_mixing=mujoco.mjtFricMix(option.fricmix).name.removeprefix("mjFRICMIX_").lower(),
        stable_softness=not disabled(model, "REFSAFE"),
    )
    if option.integrator == mjtIntegrator.mjINT_DISCRETE:
        return rules
    if mjtIntegrator(option.integrator) in (mjtIntegrator.mjINT_IMPLICIT, mjtIntegrator.mjINT_IMPLICITFAST):
        return replace(rules, joint_damping="after_solve", drive_damping="after_solve")
    joint_damping: Any = "explicit" if disabled(model, "EULERDAMP") else "after_solve"
    return replace(rules, joint_damping=joint_damping, drive_damping="explicit")


class _Tree:
    """Each of MuJoCo's bodies becomes a link. Each joint starts a body, so a link with three has two massless ones."""

    def __init__(self, model: Any, root: int, solid_geoms: Any, solids: Solids) -> None:
        self.model, self.root = model, root
        self.members = np.flatnonzero(model.body_rootid == root).tolist()
        self.solid_geoms, self.solids = solid_geoms, solids
        self.has_passive_forces = not (disabled(model, "SPRING") and disabled(model, "DAMPER"))
        self.free = model.body_jntnum[root] > 0 and model.jnt_type[model.body_jntadr[root]] == mjtJoint.mjJNT_FREE
        self.bodies = [Body(link=-1, parent=-1, pose=Pose(), joint=None, inertial=Inertial())]
        self.links: list[Link] = []
        for member in self.members:
            self._add_link(member)

    def asset(self, path: Path) -> Asset:
        model, root = self.model, self.root
        sites = [
            Site(model.site(site).name, self.members.index(body), pose_of(model.site_pos[site], model.site_quat[site]))
            for site, body in enumerate(model.site_bodyid.tolist())
            if body in self.members and model.site(site).name
        ]
        return Asset(
            name=name_of(model, "body", root),
            bodies=tuple(self.bodies),
            links=tuple(self.links),
            pose=pose_of(model.body_pos[root], model.body_quat[root]),
            anchored=not self.free,
            free_joint=joint_of(model, model.body_jntadr[root]) if self.free else None,
            sites=tuple(sites),
            actuators=actuators_of(model, root, path),
            keyframes=keyframes_of(model, root),
            contact_rules=contact_rules(model),
            welds=welds_of(model, root),
            couplings=couplings_of(model, root),
            tendons=tendons_of(model, root),
            fluid=fluid_of(model, self.members) if self.has_passive_forces else None,
        )

    def _add_link(self, member: int) -> None:
        model, above = self.model, -1
        body, pose = 0, Pose()
        if member != self.root:
            above = self.members.index(model.body_parentid[member])
            body = self.links[above].body
            pose = self.links[above].pose @ pose_of(model.body_pos[member], model.body_quat[member])
        joints = [] if self.free and member == self.root else np.flatnonzero(model.jnt_bodyid == member).tolist()
        for joint in joints:
            body, pose = self._add_joint(joint, body, pose)

        mass = Inertial.of(model.body_mass[member], np.zeros(3), np.diag(model.body_inertia[member]))
        mass = inertia.moved(mass, pose_of(model.body_ipos[member], model.body_iquat[member]))
        carrier = self.bodies[body]
        if carrier.link < 0:
            self.bodies[body] = replace(
                carrier,
                link=len(self.links),
                inertial=mass,
                gravity_compensation=float(model.body_gravcomp[member]) if self.has_passive_forces else 0.0,
                # MuJoCo weighs a lone body on slides as if it could move along all three axes.
                softness_scale=3 / len(joints) if model.body_simple[member] == 2 else 1.0,
            )
        else:
            in_carrier = Pose.of(np.subtract(pose.pos, self.links[carrier.link].pose.pos), pose.quat)
            merged = inertia.combined([carrier.inertial, inertia.moved(mass, in_carrier)])
            self.bodies[body] = replace(carrier, inertial=merged)
        geoms = np.flatnonzero(self.solid_geoms & (model.geom_bodyid == member)).tolist()
        self.links.append(
            Link(
                name=name_of(model, "body", member),
                body=body,
                pose=pose,
                shapes=tuple(shape for geom in geoms for shape in shapes_of(model, geom, self.solids)),
                sensed_by=-1 if joints else above,
                weighed_at=mass.com if np.count_nonzero(model.body_weldid == model.body_weldid[member]) > 1 else None,
                own_com=mass.com if mass.mass else None,
                parent=above,
                own_inertial=mass if mass.mass and carrier.link >= 0 else None,
            )
        )

    def _add_joint(self, index: int, parent: int, link_pose: Pose) -> tuple[int, Pose]:
        """Takes the link's pose in `parent` before this joint acts. Returns the new body, and the link's pose in it."""
        joint = joint_of(self.model, index)
        anchor = self.model.jnt_pos[index]
        # The file draws the link with the joint at its reference, and a body's pose has it at zero.
        back = -joint.start
        if joint.kind == "slide":
            at_zero = Pose.of(anchor + np.multiply(joint.axis, back), (0, 0, 0, 1))
        else:
            at_zero = Pose.of(anchor, quat_from_axis_angle(joint.axis, back))
        self.bodies.append(Body(link=-1, parent=parent, pose=link_pose @ at_zero, joint=joint, inertial=Inertial()))
        return len(self.bodies) - 1, Pose.of(-anchor, (0, 0, 0, 1))
