"""The lengths along which tendons, equalities and actuators act, and the tree that each is listed in."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from mujoco import mjtJoint, mjtWrap

from vecrl.assets.description import Anchor, Pose, Transmission
from vecrl.assets.mjcf.compiling import name_of
from vecrl.assets.mjcf.shapes import pose_of


def anchor_on(model: Any, body: int, pose: Pose) -> Anchor:
    return Anchor(name_of(model, "body", body) if body else None, pose)


def site_anchor(model: Any, site: int) -> Anchor:
    return anchor_on(model, model.site_bodyid[site], pose_of(model.site_pos[site], model.site_quat[site]))


def joint_transmission(model: Any, joint: int, gear: Iterable[float] = (1.0,)) -> Transmission:
    name = name_of(model, "joint", joint)
    dofs = [f"{name}_{axis}" for axis in "xyz"] if model.jnt_type[joint] == mjtJoint.mjJNT_BALL else [name]
    return Transmission(tuple((dof, float(weight)) for dof, weight in zip(dofs, gear, strict=False) if weight))


def tendon_transmission(model: Any, tendon: int) -> Transmission:
    dofs, stretches, share, last = [], [], 1.0, None
    for kind, target, number in _path(model, tendon):
        if kind == mjtWrap.mjWRAP_JOINT:
            dofs.append((name_of(model, "joint", target), number))
        elif kind == mjtWrap.mjWRAP_PULLEY:
            share, last = 1 / number, None
        else:
            anchor = site_anchor(model, target)
            if last:
                stretches.append((last, anchor, share))
            last = anchor
    return Transmission(tuple(dofs), tuple(stretches))


def tendon_bodies(model: Any, tendon: int) -> list[int]:
    carriers = {int(mjtWrap.mjWRAP_JOINT): model.jnt_bodyid, int(mjtWrap.mjWRAP_SITE): model.site_bodyid}
    return [carriers[kind][target] for kind, target, _ in _path(model, tendon) if kind in carriers]


def owner_of(model: Any, bodies: Iterable[int]) -> int | None:
    """The root of the first of these bodies that a joint can move."""
    for body in bodies:
        above = body
        while above and not model.body_jntnum[above]:
            above = model.body_parentid[above]
        if above:
            return int(model.body_rootid[body])
    return None


def _path(model: Any, tendon: int) -> list[tuple[int, int, float]]:
    wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
    return [(int(model.wrap_type[wrap]), int(model.wrap_objid[wrap]), float(model.wrap_prm[wrap])) for wrap in wraps]
