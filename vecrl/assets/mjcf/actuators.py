"""Actuators: as a joint's own drive where that can stand for them, and otherwise as drives of their own."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mujoco import mjtBias, mjtDyn, mjtGain, mjtJoint, mjtTrn

from vecrl.assets.description import Actuator, Drive, Transmission, as_vector
from vecrl.assets.mjcf.compiling import name_of
from vecrl.assets.mjcf.support import disabled
from vecrl.assets.mjcf.transmissions import (
    joint_transmission,
    owner_of,
    site_anchor,
    tendon_bodies,
    tendon_transmission,
)
from vecrl.errors import VecrlError

ON_JOINTS = (int(mjtTrn.mjTRN_JOINT), int(mjtTrn.mjTRN_JOINTINPARENT))


def actuators_on(model: Any, joint: int) -> Any:
    """A mask."""
    return np.isin(model.actuator_trntype, ON_JOINTS) & (model.actuator_trnid[:, 0] == joint)


def actuators_of(model: Any, root: int, path: Path) -> tuple[Actuator, ...]:
    """Those of one tree, in the file's order."""
    actuators = []
    for index in range(model.nactuator):
        try:
            if (owner := owner_of(model, _bodies(model, index))) is None:
                raise VecrlError("it acts on nothing that can move. Remove it")
            if owner == root:
                actuators.append((_on_dof if _fits_a_dof(model, index) else _with_drive)(model, index))
        except VecrlError as error:
            raise VecrlError(f"{path}, actuator '{name_of(model, 'actuator', index)}': {error}.") from None
    return tuple(actuators)


def as_motor(actuator: Actuator) -> Actuator:
    """If it has a drive on one dof, a plain motor in its place, which does nothing until it is told to."""
    if actuator.drive and len(dofs := actuator.drive.transmission.dofs) == 1:
        return Actuator(actuator.name, *dofs[0])
    return actuator


def effort_limit(model: Any, joint: int) -> float | None:
    """The most that the joint's actuators can give together, or its own limit if that is less."""
    efforts, gears = [], 3 if model.jnt_type[joint] == mjtJoint.mjJNT_BALL else 1
    for index in np.flatnonzero(actuators_on(model, joint)).tolist():
        bias, by_position, by_speed = _bias(model, index)
        force = np.abs(model.actuator_forcerange[index]).max() if model.actuator_forcelimited[index] else np.inf
        if _is_direct(model, index) and (controls := _control_range(model, index)) and not (by_position or by_speed):
            force = min(force, np.abs(model.actuator_gainprm[index, 0] * np.array(controls) + bias).max())
        efforts.append(force * (np.abs(model.actuator_gear[index, :gears]).max() or 1))
    limit = min(sum(efforts) or np.inf, model.jnt_actfrcrange[joint, 1] if model.jnt_actfrclimited[joint] else np.inf)
    return float(limit) if limit < np.inf else None


def _bodies(model: Any, index: int) -> list[int]:
    kind, target = model.actuator_trntype[index], model.actuator_trnid[index, 0]
    if kind == mjtTrn.mjTRN_TENDON:
        return tendon_bodies(model, target)
    return [(model.jnt_bodyid if kind in ON_JOINTS else model.site_bodyid)[target]]


def _transmission(model: Any, index: int) -> Transmission:
    kind, target, gear = model.actuator_trntype[index], model.actuator_trnid[index, 0], model.actuator_gear[index]
    if kind == mjtTrn.mjTRN_TENDON:
        return tendon_transmission(model, target).times(float(gear[0]))
    if kind == mjtTrn.mjTRN_SITE:
        return Transmission(site=site_anchor(model, target), gear=tuple(gear.tolist()))
    if model.jnt_type[target] == mjtJoint.mjJNT_FREE:
        raise VecrlError("vecrl does not drive a free joint. Put the actuator on a site of that body")
    if model.jnt_type[target] == mjtJoint.mjJNT_BALL and kind == mjtTrn.mjTRN_JOINTINPARENT:
        raise VecrlError("vecrl does not drive a ball joint by jointinparent. Use joint")
    if not (transmission := joint_transmission(model, target, gear)).dofs:
        raise VecrlError("its gear is 0. Give it another")
    return transmission


def _is_direct(model: Any, index: int) -> bool:
    """Whether its force follows its control at once, by a fixed factor."""
    is_fixed = model.actuator_gaintype[index] == mjtGain.mjGAIN_FIXED
    return bool(is_fixed and model.actuator_dyntype[index] == mjtDyn.mjDYN_NONE)


def _fits_a_dof(model: Any, index: int) -> bool:
    """A dof's drive takes one target and one force, and has one even limit."""
    if not _is_simple(model, index):
        return False
    earlier = np.flatnonzero(actuators_on(model, model.actuator_trnid[index, 0])[:index]).tolist()
    return all(_place(model, other) != _place(model, index) for other in earlier if _is_simple(model, other))


def _place(model: Any, index: int) -> tuple[str, bool]:
    """Its dof, and whether it sets that one's target."""
    return _transmission(model, index).dofs[0][0], bool(_bias(model, index)[1])


def _is_simple(model: Any, index: int) -> bool:
    joint, (_, by_position, by_speed) = model.actuator_trnid[index, 0], _bias(model, index)
    if model.actuator_trntype[index] not in ON_JOINTS or not _is_direct(model, index) or max(by_position, by_speed) > 0:
        return False
    if model.actuator_forcelimited[index] and (by_position or by_speed):
        is_alone = model.jnt_type[joint] != mjtJoint.mjJNT_BALL and actuators_on(model, joint).sum() == 1
        if model.actuator_forcerange[index].sum() or not is_alone:
            return False
    return len(_transmission(model, index).dofs) == 1


def _on_dof(model: Any, index: int) -> Actuator:
    ((dof, gear),), gain = _transmission(model, index).dofs, float(model.actuator_gainprm[index, 0])
    bias, by_position, by_speed = _bias(model, index)
    controls = _control_range(model, index)
    if model.actuator_forcelimited[index] and gain and not (by_position or by_speed):
        # A motor's force limit is one more limit on its control.
        bounds = sorted((model.actuator_forcerange[index] - bias) / gain)
        controls = tuple(np.clip(controls or (-np.inf, np.inf), *bounds).tolist())
    actuator = Actuator(
        name=name_of(model, "actuator", index),
        dof=dof,
        scale=gear * gain,
        offset=gear * bias,
        control_range=controls,
        stiffness=abs(by_position) * gear**2,
        damping=abs(by_speed) * gear**2,
    )
    if not actuator.stiffness:
        return actuator
    return replace(actuator, scale=actuator.scale / actuator.stiffness, offset=actuator.offset / actuator.stiffness)


def _with_drive(model: Any, index: int) -> Actuator:
    is_affine = model.actuator_gaintype[index] == mjtGain.mjGAIN_AFFINE
    dynamics: Any = mjtDyn(model.actuator_dyntype[index]).name.removeprefix("mjDYN_").lower()
    drive = Drive(
        transmission=_transmission(model, index),
        gain=as_vector(model.actuator_gainprm[index, :3] * [1, is_affine, is_affine]),
        bias=as_vector(_bias(model, index)),
        force_range=_force_range(model, index),
        dynamics=dynamics,
        time_constant=float(model.actuator_dynprm[index, 0]),
        activation_range=tuple(model.actuator_actrange[index].tolist()) if model.actuator_actlimited[index] else None,
        acts_early=bool(model.actuator_actearly[index]),
    )
    return Actuator(name_of(model, "actuator", index), "", 1.0, control_range=_control_range(model, index), drive=drive)


def _force_range(model: Any, index: int) -> tuple[float, float] | None:
    """Its own, within that of the tendon or the joint that it alone drives."""
    target, gear = model.actuator_trnid[index, 0], model.actuator_gear[index, 0]
    ranges = [model.actuator_forcerange[index]] if model.actuator_forcelimited[index] else []
    if model.actuator_trntype[index] == mjtTrn.mjTRN_TENDON and model.tendon_actfrclimited[target]:
        ranges.insert(0, model.tendon_actfrcrange[target])
    for joint in _joints_with_limits(model, index):
        if actuators_on(model, joint).sum() > 1 or not actuators_on(model, joint)[index]:
            name = name_of(model, "joint", joint)
            raise VecrlError(f"vecrl cannot hold it to the actuatorfrcrange of '{name}'. Give it a forcerange instead")
        ranges.append(np.sort(model.jnt_actfrcrange[joint] / gear))
    lower, upper = -np.inf, np.inf
    for bounds in ranges:
        lower, upper = np.clip([lower, upper], *bounds).tolist()
    return (lower, upper) if ranges else None


def _joints_with_limits(model: Any, index: int) -> list[int]:
    """Those on which it can act, and whose actuatorfrcrange might then bind."""
    transmission, joints = _transmission(model, index), np.flatnonzero(model.jnt_actfrclimited).tolist()
    if not transmission.anchors:
        weights = dict(transmission.dofs)
        most = np.abs(model.actuator_forcerange[index]).max() if model.actuator_forcelimited[index] else np.inf
        return [
            joint
            for joint in joints
            if (weight := weights.get(name_of(model, "joint", joint)))
            and (actuators_on(model, joint).any() or abs(weight) * most > model.jnt_actfrcrange[joint, 1])
        ]
    chains = [_chain(model, body) for body in _bodies(model, index)]
    shared = set.intersection(*chains) if transmission.stretches else set()
    return [joint for joint in joints if model.jnt_bodyid[joint] in set.union(*chains) - shared]


def _chain(model: Any, body: int) -> set[int]:
    return {body, *_chain(model, model.body_parentid[body])} if body else set()


def _control_range(model: Any, index: int) -> tuple[float, float] | None:
    is_limited = model.actuator_ctrllimited[index] and not disabled(model, "CLAMPCTRL")
    return tuple(model.actuator_ctrlrange[index].tolist()) if is_limited else None


def _bias(model: Any, index: int) -> list[float]:
    affine = model.actuator_biastype[index] == mjtBias.mjBIAS_AFFINE
    return model.actuator_biasprm[index, :3].tolist() if affine else [0.0] * 3
