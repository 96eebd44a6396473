"""Flattens a scene's actors into the tables that the kernels loop over, and the first value of every row."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vecrl.assets.description import Asset, Body, Inertial, Joint, Pose, Shape, Vector, as_vector
from vecrl.errors import VecrlError
from vecrl.physics.layout import FIELDS, Layout
from vecrl.rotations import quat_multiply

logger = logging.getLogger(__name__)

SPHERE, CAPSULE, BOX, CYLINDER = range(4)
SHAPE_CODES = {"sphere": SPHERE, "capsule": CAPSULE, "box": BOX, "cylinder": CYLINDER}
GROUND_CONTACTS = {"sphere": 1, "capsule": 2, "box": 4, "cylinder": 4}
# A free root has six dofs along the world's axes, each with no limit, damping or drive.
FREE_JOINT = [Joint("", "slide", as_vector(axis)) for axis in np.eye(3)]
FREE_JOINT += [replace(joint, kind="hinge") for joint in FREE_JOINT]

Record = dict[str, Any]


@dataclass(frozen=True)
class Placement:
    """An asset as one actor of a scene."""

    name: str
    asset: Asset
    pose: Pose
    fixed_base: bool
    gravity: bool
    collide: bool
    friction: float


class Model:
    """The records here become the structs of `kernels/data.py`, field for field."""

    def __init__(
        self,
        actors: Sequence[Placement],
        dt: float,
        gravity: Vector,
        ground_friction: float | None,
        max_contacts: int | None,
    ) -> None:
        self.actors = actors
        self.dt = dt
        self.trees: list[Record] = []
        self.bodies: list[Record] = []
        self.dofs: list[Record] = []
        self.links: list[Record] = []
        self.shapes: list[Record] = []
        self.possible_contacts = 0
        self._values: dict[str, list[Any]] = defaultdict(list)
        self._append(ground_friction=ground_friction or 0.0)
        for actor in actors:
            self._add_tree(actor, gravity, touches_ground=ground_friction is not None and actor.collide)

        self.max_contacts = min(max_contacts or self.possible_contacts, self.possible_contacts)
        self.layout = Layout(
            {"env": 1, "tree": len(actors), "body": len(self.bodies), "link": len(self.links), "dof": len(self.dofs)}
        )
        self.initial = np.zeros(self.layout.row_count(FIELDS), np.float32)
        rows = self.layout.rows
        for name, values in self._values.items():
            self.initial[rows[name]] = np.ravel(values)

    def _append(self, **values: Any) -> None:
        for name, value in values.items():
            self._values[name].append(value)

    def _add_tree(self, actor: Placement, gravity: Vector, touches_ground: bool) -> None:
        first_body, first_dof, first_link = len(self.bodies), len(self.dofs), len(self.links)
        first_shape = len(self.shapes)
        inertials = [body.inertial for body in actor.asset.bodies]
        if not actor.fixed_base and inertials[0].mass == 0:
            inertials[0] = _stand_in_root(actor)
        for body, inertial in zip(actor.asset.bodies, inertials, strict=True):
            self._add_body(body, inertial, first_body, first_link, free=body.parent < 0 and not actor.fixed_base)
        for index, link in enumerate(actor.asset.links):
            inertial = inertials[link.body] if actor.asset.bodies[link.body].link == index else Inertial()
            self._append(mass=inertial.mass, com=inertial.com, friction=actor.friction)
            if touches_ground and not (actor.fixed_base and link.body == 0):
                if link.collision_meshes:
                    raise VecrlError(
                        f"Actor '{actor.name}': link '{link.name}' collides as the mesh {link.collision_meshes[0]}, "
                        "and meshes are not supported. Use a sphere, capsule, box or cylinder, or no <collision>."
                    )
                for shape in link.shapes:
                    self._add_shape(shape, link.pose @ shape.pose, first_body + link.body, first_link + index)
            self.links.append({"body": first_body + link.body, "pos": link.pose.pos, "quat": link.pose.quat})

        strength = np.linalg.norm(gravity)
        self._append(root_pos=actor.pose.pos, root_quat=actor.pose.quat, gravity=np.multiply(gravity, actor.gravity))
        self.trees.append(
            {
                "first_body": first_body,
                "end_body": len(self.bodies),
                "first_dof": first_dof,
                "first_joint": len(self.dofs) - len(actor.asset.joints),
                "end_dof": len(self.dofs),
                "first_link": first_link,
                "end_link": len(self.links),
                "first_shape": first_shape,
                "end_shape": len(self.shapes),
                "down": np.divide(gravity, strength) if strength else (0.0, 0.0, -1.0),
            }
        )

    def _add_body(self, body: Body, inertial: Inertial, first_body: int, first_link: int, free: bool) -> None:
        first_dof = len(self.dofs)
        for joint in FREE_JOINT if free else filter(None, [body.joint]):
            self._add_dof(joint)
        gyration = np.divide(inertial.inertia, inertial.mass or 1.0)
        self._append(gyration=gyration[(0, 1, 2, 1, 0, 0), (0, 1, 2, 2, 2, 1)])
        axis = body.joint.axis if body.joint else (0.0, 0.0, 0.0)
        self.bodies.append(
            {
                "parent": first_body + body.parent if body.parent >= 0 else -1,
                "link": first_link + body.link,
                "first_dof": first_dof,
                "end_dof": len(self.dofs),
                "pos": body.pose.pos,
                "quat": body.pose.quat,
                "half_turned_quat": quat_multiply(body.pose.quat, (*axis, 0.0)),
            }
        )

    def _add_dof(self, joint: Joint) -> None:
        lower = -np.inf if joint.lower is None else joint.lower
        upper = np.inf if joint.upper is None else joint.upper
        start = np.clip(0.0, lower, upper)
        self.dofs.append({"turns": joint.kind == "hinge", "axis": joint.axis})
        self._append(
            dof_pos=start,
            dof_pos_limits=(lower, upper),
            dof_vel_limits=joint.velocity_limit or np.inf,
            dof_effort_limits=joint.effort_limit or np.inf,
            joint_damping=joint.damping,
            joint_friction=joint.friction,
        )

    def _add_shape(self, shape: Shape, pose: Pose, body: int, link: int) -> None:
        radius, _, half_length = shape.size
        reach = {"box": np.linalg.norm(shape.size), "cylinder": np.hypot(radius, half_length)}
        self.possible_contacts += GROUND_CONTACTS[shape.kind]
        self.shapes.append(
            {
                "kind": SHAPE_CODES[shape.kind],
                "body": body,
                "link": link,
                "pos": pose.pos,
                "axes": pose.rotation.T,
                "size": shape.size,
                # The margin keeps rounding from culling a shape that touches.
                "reach": 1.001 * reach.get(shape.kind, radius + half_length),
            }
        )


def _stand_in_root(actor: Placement) -> Inertial:
    """A free root with no mass could spin about its child's joint at no cost, which has no solution."""
    mass = 1e-4 * sum(body.inertial.mass for body in actor.asset.bodies)
    if mass:
        logger.warning("Actor '%s': its free root link has no mass; giving it %.2g kg.", actor.name, mass)
    return Inertial.of(mass, np.zeros(3), 0.01 * mass * np.eye(3))
