"""The settings of an arm on a fixed base, and how they follow from its model. A hand's servos are found alike."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from vecrl.assets.description import Asset, Vector, as_vector
from vecrl.assets.geometry import body_poses, link_poses
from vecrl.errors import VecrlError
from vecrl.robots.config import ModelConfig, PerJoint
from vecrl.robots.filler import Filler, within
from vecrl.robots.gripper import Gripper, body_of_dofs, driven_dofs, find_gripper, finger_dofs, tendon_motors
from vecrl.robots.kinematics import Poses, link_motions, lowest_points
from vecrl.robots.limbs import path_to
from vecrl.robots.stance import joint_positions
from vecrl.robots.workspace import Chain, check_workspace, find_home, find_workspace
from vecrl.support import checks
from vecrl.support.rotations import Array

BANDWIDTH = 30.0  # rad/s, of a servo whose gains the file does not give
ROTOR_SHARE = 0.02  # of the largest inertia that any of the joints moves
YIELD = 0.2  # rad or m, at most, by which such a servo gives way before it uses all its effort
GRIP = 150.0  # N for each metre of the opening
GRIP_TIME = 0.05  # s by which fingers lag
GEOMETRY = ("base_drop", "fingers", "hand", "grasp_point")
UPRIGHT, LEAST_GAP = 0.99, 0.01  # a cosine, and m


class NoArmError(VecrlError):
    """The model is another kind of robot."""


@dataclass
class ServoConfig(ModelConfig):
    """A base for a task's `Config`. What is None is found from the model."""

    self_collision: bool = True  # whether the robot's links hit each other
    default_pose: dict[str, float] | None = None  # {pattern: position}
    stiffness: PerJoint | None = None  # N m / rad, or N / m
    damping: PerJoint | None = None  # N m s / rad, or N s / m
    armature: PerJoint | None = None  # kg m^2, or kg


@dataclass
class ArmConfig(ServoConfig):
    """A base for a task's `Config`. `add_arm` fills in what is None."""

    base_drop: float | None = None  # m by which the base is lowered from where its file has it, as from a table
    fingers: str | None = None  # a pattern of the gripper's joints; "" for none
    hand: str | None = None  # the link that carries the fingers or the tool
    grasp_point: Vector | None = None  # m, in that link's frame: between the fingertips, or a tool's tip
    workspace: tuple[Vector, Vector] | None = None  # m; the lowest and the highest corner of the box that goals lie in


def fill_arm(asset: Asset, cfg: ArmConfig) -> tuple[Chain, list[str]]:
    """Returns the arm, and the names of the settings that it filled."""
    fill = Filler(cfg, [dof.name for dof in asset.dofs])
    chain = _find_chain(asset, cfg, fill)
    if cfg.workspace is None:
        fill("workspace", tuple(map(as_vector, find_workspace(chain).round(3) + 0)))
    check_workspace(chain, workspace := np.array(cfg.workspace))
    if not set(chain.dofs) <= fill.given("default_pose").keys():
        fill_pose(asset, fill, find_home(chain, workspace))
    fill_pose(asset, fill, chain.gripper.open_pose)
    fill_gains(asset, fill, joint_positions(asset, cfg.default_pose or {}), chain.gripper)
    return chain, fill.found


def found_geometry(asset: Asset, cfg: ArmConfig) -> list[str]:
    """The settings of the base and the hand that are just as they would be found, and so belong to that model."""
    names = []
    for name in GEOMETRY:
        trial = ArmConfig(**{each: getattr(cfg, each) for each in GEOMETRY if each != name})
        with contextlib.suppress(VecrlError):
            _find_chain(asset, trial, Filler(trial, [dof.name for dof in asset.dofs]))
            names += [name] * (getattr(trial, name) == getattr(cfg, name))
    return names


def _find_chain(asset: Asset, cfg: ArmConfig, fill: Filler) -> Chain:
    joints, links = [dof.name for dof in asset.dofs], [link.name for link in asset.links]
    if not joints or any(joint.kind == "ball" for joint in asset.joints):
        raise NoArmError(f"'{asset.name}' is no arm: it needs joints, and each must be a hinge or a slide.")
    fill.pattern("fingers", finger_dofs(asset))
    fingers = checks.matching("task.fingers", cfg.fingers, joints) if cfg.fingers else []
    own = [dof for dof in range(len(joints)) if dof not in fingers]
    bodies = body_of_dofs(asset)
    if len(own) < 3 or [bodies[dof] for dof in own] != path_to(asset, bodies[own[-1]]):
        raise NoArmError(
            f"'{asset.name}' is no arm: that is one chain of at least 3 joints, and then any fingers. "
            "If it is one, name its gripper's joints with task.fingers=PATTERN."
        )
    gripper = find_gripper(asset, fingers, checks.matching("task.hand", cfg.hand, links)[0] if cfg.hand else None)
    fill("hand", re.escape(links[gripper.hand]))
    fill("grasp_point", as_vector(gripper.grasp_point.round(4) + 0))
    gripper = replace(gripper, grasp_point=np.array(cfg.grasp_point))
    fill("base_drop", round(_gap_under_base(asset), 4))
    base = replace(asset.pose, pos=as_vector(np.subtract(asset.pose.pos, (0, 0, cfg.base_drop or 0))))
    return Chain(replace(asset, pose=base), gripper, own)


def _gap_under_base(asset: Asset) -> float:
    """None for an arm that hangs from a wall or a ceiling."""
    pose = [dof.start for dof in asset.dofs]
    root = Poses(np.array([asset.pose.pos]), Rotation.from_quat([asset.pose.quat]))
    links = link_motions(asset, root, np.array([pose]))
    bottom, first = float(lowest_points(asset, links, [0])[0]), asset.pose @ body_poses(asset, pose)[1]
    is_upright = abs(first.rotation[2] @ asset.dofs[0].axis) > UPRIGHT and links[-1].pos[0, 2] > bottom
    return bottom if is_upright and LEAST_GAP < bottom <= first.pos[2] + LEAST_GAP else 0.0


def fill_pose(asset: Asset, fill: Filler, pose: Iterable[float]) -> None:
    fill("default_pose", {dof.name: within(dof, round(float(q), 3)) for dof, q in zip(asset.dofs, pose, strict=True)})


def fill_gains(asset: Asset, fill: Filler, pose: list[float], gripper: Gripper | None) -> None:
    """A file's own servos are kept, apart from a gripper's, which are often too weak to hold anything."""
    inertias, names = _inertias(asset, pose), [dof.name for dof in asset.dofs]
    is_driven = np.isin(range(len(names)), driven_dofs(asset))
    motors = gripper.motors if gripper else []
    rotors = np.where(np.isin(range(len(names)), motors), inertias, ROTOR_SHARE * inertias.max())
    armature = np.array([dof.armature for dof in asset.dofs])
    armature = np.where(armature > 0, armature, rotors * is_driven)
    stiffness, damping = np.outer([BANDWIDTH**2, 2 * BANDWIDTH], (inertias + armature) * is_driven)
    # A light link would get gains that any touch overcomes.
    firmness = np.array([dof.effort_limit or 0 for dof in asset.dofs]) / YIELD / stiffness.clip(1e-9)
    stiffness, damping = np.array([stiffness, damping]) * firmness.clip(1, None)
    for actuator in (actuator for actuator in asset.actuators if actuator.dof and actuator.stiffness):
        dof = names.index(actuator.dof)
        stiffness[dof], damping[dof] = actuator.stiffness, actuator.damping
        if gripper and not actuator.damping:  # an arm's targets lead by damping / stiffness, so it would hardly move
            critical = 2 * np.sqrt(stiffness[dof] * (inertias[dof] + armature[dof]))
            damping[dof] = max(critical - asset.dofs[dof].damping, 0)
    on_tendons = [dof for dofs in tendon_motors(asset) for dof in dofs]
    stiffness[on_tendons] = damping[on_tendons] = 0  # the file's servo moves them
    if gripper and motors:
        strokes = np.abs(gripper.open_pose - gripper.closed_pose)[motors]
        stiffness[motors] = 2 * GRIP * gripper.opening**2 / len(motors) / strokes**2  # that force, when half shut
        damping[motors] = GRIP_TIME * stiffness[motors]
    for name, values in {"stiffness": stiffness, "damping": damping, "armature": armature}.items():
        fill.per_joint(name, values)


def _inertias(asset: Asset, pose: list[float]) -> Array:
    """What each joint moves: the diagonal of the mass matrix."""
    frames, links, totals = body_poses(asset, pose), link_poses(asset, pose), np.zeros(len(pose))
    for index, body in enumerate(asset.bodies):
        at, (mass, com, tensor) = links[body.link], vars(body.inertial).values()
        for dof, owner in enumerate(body_of_dofs(asset)):
            if owner in path_to(asset, index):
                axis = frames[owner].rotation @ asset.dofs[dof].axis
                lever, own = np.cross(axis, at.apply(com) - frames[owner].pos), axis @ at.rotation
                totals[dof] += mass if asset.dofs[dof].kind == "slide" else mass * lever @ lever + own @ tensor @ own
    return totals
