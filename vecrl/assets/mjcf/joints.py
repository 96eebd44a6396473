"""Joints, and the actuators that drive them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mujoco import mjtBias, mjtJoint, mjtTrn, mju_quat2Vel

from vecrl.assets.description import Actuator, Joint, as_vector
from vecrl.assets.mjcf.compiling import name_of
from vecrl.assets.mjcf.shapes import softness_of
from vecrl.assets.mjcf.support import disabled
from vecrl.errors import VecrlError


def joint_of(model: Any, index: int) -> Joint:
    """A free joint comes back as a hinge, of which only the damping, armature and friction mean anything."""
    kind, dof, position = mjtJoint(model.jnt_type[index]), model.jnt_dofadr[index], model.jnt_qposadr[index]
    scalar = kind in (mjtJoint.mjJNT_HINGE, mjtJoint.mjJNT_SLIDE)
    limited = model.jnt_limited[index] and not disabled(model, "LIMIT", "CONSTRAINT")
    lower, upper = model.jnt_range[index].tolist() if limited else (None, None)
    gear_squared = np.square(model.actuator_gear[:, 0]) * (model.actuator_trnid[:, 0] == index)
    damping = model.dof_damping[dof] + gear_squared @ model.actuator_damping
    return Joint(
        name=name_of(model, "joint", index),
        kind="ball" if kind == mjtJoint.mjJNT_BALL else "slide" if kind == mjtJoint.mjJNT_SLIDE else "hinge",
        axis=as_vector(model.jnt_axis[index]),
        lower=lower if scalar else None,
        upper=upper,
        effort_limit=_effort_limit(model, index),
        damping=0.0 if disabled(model, "DAMPER") else float(damping),
        friction=0.0 if disabled(model, "FRICTIONLOSS", "CONSTRAINT") else float(model.dof_frictionloss[dof]),
        armature=float(model.dof_armature[dof] + gear_squared @ model.actuator_armature),
        stiffness=0.0 if disabled(model, "SPRING") else float(model.jnt_stiffness[index]),
        spring_position=float(model.qpos_spring[position]) if scalar else 0.0,
        reference=float(model.qpos0[position]) if scalar else 0.0,
        margin=float(model.jnt_margin[index]),
        limit_softness=softness_of(model.jnt_solref[index], model.jnt_solimp[index]),
        friction_softness=softness_of(model.dof_solref[dof], model.dof_solimp[dof]),
    )


def keyframes_of(model: Any, root: int) -> tuple[tuple[str, tuple[float, ...]], ...]:
    keyframes = []
    for key, qpos in enumerate(model.key_qpos):
        positions, turn = [], np.zeros(3)
        for joint in np.flatnonzero(model.body_rootid[model.jnt_bodyid] == root):
            start = model.jnt_qposadr[joint]
            if model.jnt_type[joint] == mjtJoint.mjJNT_BALL:
                mju_quat2Vel(turn, qpos[start : start + 4], 1)
                positions += turn.tolist()
            elif model.jnt_type[joint] != mjtJoint.mjJNT_FREE:
                positions.append(float(qpos[start]))
        keyframes.append((name_of(model, "key", key), tuple(positions)))
    return tuple(keyframes)


def actuators_of(model: Any, root: int, path: Path) -> tuple[Actuator, ...]:
    """Those of one tree, in the file's order. A dof has one drive, which takes one target and one force."""
    actuators: list[Actuator] = []
    for index in np.flatnonzero(model.body_rootid[model.jnt_bodyid[model.actuator_trnid[:, 0]]] == root).tolist():
        try:
            actuator = _actuator(model, index)
            if any(
                other.dof == actuator.dof and bool(other.stiffness) == bool(actuator.stiffness) for other in actuators
            ):
                raise VecrlError("another actuator drives the same joint. Keep one with kp and one without, at most")
        except VecrlError as error:
            raise VecrlError(f"{path}, actuator '{name_of(model, 'actuator', index)}': {error}.") from None
        actuators.append(actuator)
    return tuple(actuators)


def _actuator(model: Any, index: int) -> Actuator:
    joint = model.actuator_trnid[index, 0]
    dofs = joint_of(model, joint).dofs
    gears = model.actuator_gear[index, : len(dofs)]
    in_parent = len(dofs) > 1 and model.actuator_trntype[index] == mjtTrn.mjTRN_JOINTINPARENT
    if model.jnt_type[joint] == mjtJoint.mjJNT_FREE or in_parent or np.count_nonzero(gears) != 1:
        raise VecrlError(
            "it must drive a hinge, a slide, or one of a ball joint's own axes, through a gear that is not 0"
        )
    gear, gain = float(gears.sum()), float(model.actuator_gainprm[index, 0])
    bias, by_position, by_speed = _bias(model, index)
    if by_position > 0 or by_speed > 0:
        raise VecrlError("its kp and kv must not be negative")
    limited = model.actuator_ctrllimited[index] and not disabled(model, "CLAMPCTRL")
    lower, upper = model.actuator_ctrlrange[index].tolist() if limited else (-np.inf, np.inf)
    if model.actuator_forcelimited[index]:
        forces = model.actuator_forcerange[index]
        if not (by_position or by_speed):  # a motor's force limit is one more limit on its control
            limited = limited or gain != 0
            lower, upper = np.clip([lower, upper], *sorted((forces - bias) / (gain or 1))).tolist()
        elif forces.sum() or len(dofs) > 1 or np.count_nonzero(model.actuator_trnid[:, 0] == joint) > 1:
            raise VecrlError("its forcerange must be even, and it must be the only actuator on a hinge or a slide")
    actuator = Actuator(
        name=name_of(model, "actuator", index),
        dof=dofs[int(np.argmax(np.abs(gears)))].name,
        scale=gear * gain,
        offset=gear * bias,
        control_range=(lower, upper) if limited else None,
        stiffness=abs(by_position) * gear**2,
        damping=abs(by_speed) * gear**2,
    )
    if not actuator.stiffness:
        return actuator
    return replace(actuator, scale=actuator.scale / actuator.stiffness, offset=actuator.offset / actuator.stiffness)


def _bias(model: Any, index: int) -> list[float]:
    affine = model.actuator_biastype[index] == mjtBias.mjBIAS_AFFINE
    return model.actuator_biasprm[index, :3].tolist() if affine else [0.0] * 3


def _effort_limit(model: Any, joint: int) -> float | None:
    """The most that the joint's actuators can give together, or its own limit if that is less."""
    efforts, gears = [], 3 if model.jnt_type[joint] == mjtJoint.mjJNT_BALL else 1
    for index in np.flatnonzero(model.actuator_trnid[:, 0] == joint).tolist():
        bias, by_position, by_speed = _bias(model, index)
        force = np.abs(model.actuator_forcerange[index]).max() if model.actuator_forcelimited[index] else np.inf
        if model.actuator_ctrllimited[index] and not (by_position or by_speed or disabled(model, "CLAMPCTRL")):
            force = min(force, np.abs(model.actuator_gainprm[index, 0] * model.actuator_ctrlrange[index] + bias).max())
        efforts.append(force * (np.abs(model.actuator_gear[index, :gears]).max() or 1))
    limit = min(sum(efforts) or np.inf, model.jnt_actfrcrange[joint, 1] if model.jnt_actfrclimited[joint] else np.inf)
    return float(limit) if limit < np.inf else None
