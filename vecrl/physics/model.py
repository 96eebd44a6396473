"""Flattens a scene into the tables that the kernels loop over, and the first value of every row."""

import functools
import logging
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from vecrl.assets.description import Actuator, Body, Inertial, Joint, Link, Pose, as_vector
from vecrl.assets.terrain import DEPTH
from vecrl.physics.blueprint import Blueprint, Placement
from vecrl.physics.collision_tables import CollisionTables
from vecrl.physics.layout import FIELDS, Layout
from vecrl.physics.link_parts import gyration_of, part_record
from vecrl.physics.mechanism_tables import MechanismTables
from vecrl.physics.records import Record, softness_record
from vecrl.physics.scenery import scenery_of
from vecrl.physics.terrain_grid import terrain_record
from vecrl.support.rotations import quat_from_matrix, quat_multiply

logger = logging.getLogger(__name__)

UNRESISTING = Joint("", "hinge", (0.0, 0.0, 1.0))
# With this many possible contacts between trees, and so few dofs, a factored matrix beats conjugate gradients.
MANY_CONTACTS, FEW_DOFS = 64, 48
HAND_DOFS = 5  # a door or a tray has fewer


class Model:
    def __init__(self, blueprint: Blueprint) -> None:
        self.actors = list(blueprint.actors.values())
        self.dt, self.rules = blueprint.dt, blueprint.rules
        self.trees: list[Record] = []
        self.bodies: list[Record] = []
        self.dofs: list[Record] = []
        self.links: list[Record] = []
        self.parts: list[Record] = []
        self.frames: list[Record] = []
        self.collision = CollisionTables(blueprint)
        self.blueprint = blueprint
        self._values: dict[str, list[Any]] = defaultdict(list)
        self._append(ground_friction=self.collision.ground_friction)
        for actor in self.actors:
            self._add_tree(actor)
        # Trees that touch each other are solved together, as one forest.
        self.forest: Record = {"end_body": len(self.bodies), "end_dof": len(self.dofs), "end_link": len(self.links)}
        self.collision.find_pairs([*self.trees, self.forest])
        self.mechanisms = mechanisms = MechanismTables(blueprint, self.trees, self.bodies)
        for weld in mechanisms.welds:  # a weld's reference needs the whole of a body's acceleration
            for body in {weld["first"]["body"], weld["second"]["body"]} - {-1}:
                self.bodies[body]["tumbles"] = False

        self.floors = [plane.pose for plane in blueprint.planes if plane.pose.rotation[2, 2] > 0.01]
        floor = max((pose.pos[2] for pose in self.floors), default=None)
        self.terrain = terrain_record(blueprint.terrain, floor) if blueprint.terrain else None
        scenery = scenery_of(blueprint)
        self.scenery = terrain_record(scenery, floor) if scenery else None
        lowest = [each.lowest for each in (blueprint.terrain, scenery) if each]
        self.drop = float(min(lowest, default=0.0)) - DEPTH  # the height of the ground where there is none

        self.ball_limits = sum(body["cone_angle"] > 0 for body in self.bodies)
        possible, usual = (count + self.ball_limits for count in self.collision.count_contacts(self.has_mechanisms))
        self.possible_contacts, self.max_contacts = possible, min(blueprint.max_contacts or usual, possible)

        tables = {"tree": self.trees, "body": self.bodies, "link": self.links, "frame": self.frames, "dof": self.dofs}
        tables |= {"drive": mechanisms.drives, "weld": mechanisms.welds, "transmission": mechanisms.transmissions}
        self.joint_dofs = [dof for tree in self.trees for dof in range(tree["first_joint"], tree["end_dof"])]
        counts: Any = {"env": 1, "joint": len(self.joint_dofs)} | {owner: len(table) for owner, table in tables.items()}
        self.layout = Layout(counts)
        self.initial = np.zeros(self.layout.row_count(FIELDS), np.float32)
        rows = self.layout.rows
        for name, values in self._values.items():
            self.initial[rows[name]] = np.ravel(values)
        for index, (actor, tree) in enumerate(zip(self.actors, self.trees, strict=True)):
            if len(actor.asset.bodies) == 1:
                self.bodies[tree["first_body"]]["scale_row"] = rows["scale"].start + index

    @functools.cached_property
    def has_mechanisms(self) -> bool:
        """Whether it gets the solver of `kernels/mechanisms`, which also wins for a hand that holds something."""
        if self.mechanisms.row_lines or self.mechanisms.boxes or self.collision.resists_turning:
            return bool(self.dofs)
        hands = (n for n, actor in enumerate(self.actors) if actor.fixed_base and len(actor.asset.dofs) >= HAND_DOFS)
        return len(self.dofs) <= FEW_DOFS and any(
            self.collision.count_points_with_others(hand) >= MANY_CONTACTS for hand in hands
        )

    def _append(self, **values: Any) -> None:
        for name, value in values.items():
            self._values[name].append(value)

    def _add_tree(self, actor: Placement) -> None:
        asset, gravity = actor.asset, np.array(self.blueprint.gravity)
        tables = {"body": self.bodies, "dof": self.dofs, "link": self.links, "frame": self.frames}
        tree: Record = {f"first_{name}": len(table) for name, table in tables.items()}
        inertials = [body.inertial for body in asset.bodies]
        if not actor.fixed_base and inertials[0].mass == 0:
            inertials[0] = _stand_in_root(actor)
        falls = actor.gravity and actor.collide and not actor.fixed_base and self.blueprint.grounds
        if falls and not any(link.shapes for link in asset.links):
            logger.warning("Actor '%s' has no collision shape, so it falls through the ground.", actor.name)
        for body, inertial in zip(asset.bodies, inertials, strict=True):
            self._add_body(actor, body, inertial, tree)
        for index, link in enumerate(asset.links):
            self._add_link(actor, link, inertials[link.body] if asset.bodies[link.body].link == index else None, tree)
            self.parts.append(part_record(asset, index, tree["first_link"]))
        mounts = [(index, Pose()) for index in range(len(asset.links))] + [(s.link, s.pose) for s in asset.sites]
        for index, pose in mounts:
            mount = _mounted(tree["first_body"] + asset.links[index].body, asset.links[index].pose @ pose)
            self.frames.append(mount | {"frame": tree["first_frame"] + index})

        strength = np.linalg.norm(gravity)
        self._append(root_pos=actor.pose.pos, root_quat=actor.pose.quat, gravity=gravity * actor.gravity)
        self._append(last_root_quat=actor.pose.quat, was_placed=1.0, scale=1.0)
        for actuator in (actuator for actuator in asset.actuators if actuator.drive):
            self._append(controls=np.clip(0.0, *actuator.range))
        tree |= {f"end_{name}": len(table) for name, table in tables.items()}
        tree["first_joint"] = len(self.dofs) - len(asset.dofs)
        tree["down"] = gravity / strength if strength else (0.0, 0.0, -1.0)
        self.trees.append(tree)

    def _add_body(self, actor: Placement, body: Body, inertial: Inertial, tree: Record) -> None:
        first_dof, joint = len(self.dofs), body.joint
        if joint:
            for dof in joint.dofs:
                self._add_dof(dof, [actuator for actuator in actor.asset.actuators if actuator.dof == dof.name])
        elif not actor.fixed_base:
            self._add_free_joint(actor.asset.free_joint or UNRESISTING)
        self._append(gyration=gyration_of(inertial))
        self.bodies.append(
            {
                "tree": len(self.trees),
                "parent": tree["first_body"] + body.parent if body.parent >= 0 else -1,
                "link": tree["first_link"] + body.link if body.link >= 0 else -1,
                "link_pos": actor.asset.links[body.link].pose.pos,
                "first_dof": first_dof,
                "end_dof": len(self.dofs),
                "has_hinge": joint is not None and joint.kind == "hinge",
                "pos": body.pose.pos,
                "quat": body.pose.quat,
                "half_turned_quat": quat_multiply(body.pose.quat, (*(joint.axis if joint else (0, 0, 0)), 0.0)),
                "cone_angle": (joint.upper or 0.0) if joint and joint.kind == "ball" else 0.0,
                "gravity_compensation": body.gravity_compensation,
                "softness_scale": body.softness_scale,
            }
        )
        is_lone = len(actor.asset.bodies) == 1 and not actor.fixed_base
        if is_lone and not (actor.asset.free_joint or UNRESISTING).armature:
            self.bodies[-1] |= _tumbling(inertial)

    def _add_free_joint(self, joint: Joint) -> None:
        """Six dofs along the world's axes."""
        resistance = {name: getattr(joint, name) for name in ("damping", "friction", "armature")}
        hinge = replace(UNRESISTING, friction_softness=joint.friction_softness, **resistance)
        for kind in (replace(hinge, kind="slide"), hinge):
            for axis in np.eye(3):
                self._add_dof(replace(kind, axis=as_vector(axis)), [], resists=any(resistance.values()))

    def _add_dof(self, joint: Joint, actuators: list[Actuator], resists: bool = True) -> None:
        servo = next((actuator for actuator in actuators if actuator.stiffness), None)
        motor = next((actuator for actuator in actuators if not actuator.stiffness), None)
        friction = softness_record(joint.friction_softness, self.blueprint.least_time_constant)
        self.dofs.append(
            {
                "is_rotational": joint.kind != "slide",
                "axis": joint.axis,
                "resists": resists,
                "reference": joint.reference or 0.0,
                "stiffness": joint.stiffness,
                "spring_position": joint.spring_position,
                "target_range": servo.range if servo else (-np.inf, np.inf),
                "margin": joint.margin,
                "limit": softness_record(joint.limit_softness, self.blueprint.least_time_constant),
                "friction_weight": friction["low"] / (1 - friction["low"]),
                "friction_damping": friction["damping"],
            }
        )
        self._append(
            dof_pos=joint.start,
            last_dof_pos=joint.start,
            dof_targets=servo.offset if servo else 0.0,
            added_force=np.clip(motor.offset, *motor.range) if motor else 0.0,
            dof_pos_limits=joint.range,
            dof_vel_limits=joint.velocity_limit or np.inf,
            dof_effort_limits=np.inf if joint.effort_limit is None else joint.effort_limit,
            drive_stiffness=sum(actuator.stiffness for actuator in actuators),
            drive_damping=sum(actuator.damping for actuator in actuators),
            drive_strength=1.0,
            drive_corner_speed=np.inf,
            armature=joint.armature,
            joint_damping=joint.damping,
            joint_friction=joint.friction,
        )

    def _add_link(self, actor: Placement, link: Link, carried: Inertial | None, tree: Record) -> None:
        """`carried` is its body's inertial, unless the link is merged into another."""
        body, inertial, is_merged = tree["first_body"] + link.body, carried or Inertial(), carried is None
        self._append(mass=inertial.mass, com=inertial.com, friction=actor.friction * link.friction)
        self._append(restitution=actor.restitution)
        self.collision.add_link(actor, link, len(self.trees), body, len(self.links))
        weighing = {"weighed_apart": bool(link.weighed_at), "weighed_at": link.pose.apply(link.weighed_at or (0, 0, 0))}
        force_point = link.pose.rotation @ (link.own_com if is_merged and link.own_com else np.zeros(3))
        frame = tree["first_frame"] + len(self.links) - tree["first_link"]
        self.links.append(_mounted(body, link.pose) | weighing | {"force_point": force_point, "frame": frame})


def _mounted(body: int, pose: Pose) -> Record:
    return {"body": body, "pos": pose.pos, "quat": pose.quat}


def _tumbling(inertial: Inertial) -> Record:
    moments, axes = np.linalg.eigh(inertial.inertia)
    if moments[0] <= 0:
        return {}  # `Core` refuses it
    axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
    return {"tumbles": True, "principal_axes": quat_from_matrix(axes), "moments": moments / moments[1]}


def _stand_in_root(actor: Placement) -> Inertial:
    """A free root with no mass could spin about its child's joint at no cost, which has no solution."""
    mass = 1e-4 * sum(body.inertial.mass for body in actor.asset.bodies)
    if mass:
        logger.warning("Actor '%s': its free root link has no mass; giving it %.2g kg.", actor.name, mass)
    return Inertial.of(mass, np.zeros(3), 0.01 * mass * np.eye(3))
