"""Joints, and their positions in keyframes."""

from typing import Any

import numpy as np
from mujoco import mjtJoint, mju_quat2Vel

from vecrl.assets.description import Joint, as_vector
from vecrl.assets.mjcf.actuators import actuators_on, effort_limit
from vecrl.assets.mjcf.compiling import name_of
from vecrl.assets.mjcf.shapes import softness_of
from vecrl.assets.mjcf.support import disabled


def joint_of(model: Any, index: int) -> Joint:
    """A free joint comes back as a hinge, of which only the damping, armature and friction mean anything."""
    kind, dof, position = mjtJoint(model.jnt_type[index]), model.jnt_dofadr[index], model.jnt_qposadr[index]
    scalar = kind in (mjtJoint.mjJNT_HINGE, mjtJoint.mjJNT_SLIDE)
    limited = model.jnt_limited[index] and not disabled(model, "LIMIT", "CONSTRAINT")
    lower, upper = model.jnt_range[index].tolist() if limited else (None, None)
    gear_squared = np.square(model.actuator_gear[:, 0]) * actuators_on(model, index)
    damping = model.dof_damping[dof] + gear_squared @ model.actuator_damping
    return Joint(
        name=name_of(model, "joint", index),
        kind="ball" if kind == mjtJoint.mjJNT_BALL else "slide" if kind == mjtJoint.mjJNT_SLIDE else "hinge",
        axis=as_vector(model.jnt_axis[index]),
        lower=lower if scalar else None,
        upper=upper,
        effort_limit=effort_limit(model, index),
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
