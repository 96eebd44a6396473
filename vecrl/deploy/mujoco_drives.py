"""The simulator's drives, as forces that MuJoCo can apply.

vecrl finds a drive's force together with the acceleration. Here the step is repeated until the two agree.
"""

import copy
from typing import Any

import mujoco
import numpy as np

from vecrl.deploy.recording import as_array
from vecrl.deploy.runner import Drives
from vecrl.mujoco_bridge.state import StateMap
from vecrl.physics.blueprint import Blueprint
from vecrl.sim.actor import Actor


def steady_springs(actor: Actor, blueprint: Blueprint, model: Any, places: StateMap) -> None:
    """Gives a stiff spring on a joint without a drive the damping that the kernel's `stiff_joints` does."""
    dt, springs = blueprint.dt, np.array([dof.stiffness for dof in actor.rows.asset.dofs])
    inertia, armature = 1 / as_array(actor.rows.fields["dof_inverse_weight"][0]), as_array(actor.armature[0])
    room = np.maximum(blueprint.stable_share * inertia, blueprint.armature_share * armature) / dt
    added = np.maximum(springs * dt - model.dof_damping[places.dofs] - room, 0)
    added *= as_array(actor.drive_stiffness[0]) == 0
    model.dof_damping[places.dofs] += added
    model.dof_armature[places.dofs] += dt * added * (blueprint.rules.joint_damping == "explicit")


class ImplicitDrives:
    """Arrays are (environments, joints). It adds `armature` to `model`.

    Damping at the speed that ends the step is that much more inertia, and with it few steps need repeating.
    """

    def __init__(self, law: Drives, robot: Actor, blueprint: Blueprint, model: Any, places: StateMap) -> None:
        self._law, self._blueprint, self._dofs, self._places = law, blueprint, places.dofs, places
        self._own_armature, self._joint_damping = as_array(robot.armature[0]), as_array(robot.joint_damping[0])
        self._inertia = 1 / as_array(robot.rows.fields["dof_inverse_weight"][0])
        self._plain_model, self._data = copy.copy(model), mujoco.MjData(model)
        self._depends_on_pose = not np.array_equal(self._damping(self._own_armature), self._damping(self._inertia))
        self.armature = blueprint.dt * self._damping(self._inertia)[1]
        model.dof_armature[self._dofs] += self.armature
        self._applied = np.zeros(robot.dof_pos.shape)

    def begin(self, outputs: Any, qpos: Any, qvel: Any) -> None:
        self._speed = speed = qvel[:, self._dofs].copy()
        added, self._implicit = self._damping(self._inertia_at(qpos) if self._depends_on_pose else self._inertia)
        self._wanted = self._law.wanted(outputs, self._places.dof_pos(qpos), speed) - added * speed
        self._limits = self._law.limits(speed, zero_at_limit=False)

    def needed(self, acceleration: Any) -> Any:
        """The force for MuJoCo, if the last one gave that acceleration. It includes what `armature` takes."""
        dt, held_back = self._blueprint.dt, self.armature * acceleration
        torque = np.clip(self._wanted - dt * self._implicit * acceleration, *self._limits)
        least, most = (
            self._applied - held_back + (self._inertia + self.armature) * ((top - self._speed) / dt - acceleration)
            for top in (-self._law.speed_limit, self._law.speed_limit)
        )
        return np.clip(torque, np.minimum(least, 0), np.maximum(most, 0)) + held_back

    def apply(self, envs: Any, forces: Any) -> None:
        self._applied[envs] = forces[envs]

    def _damping(self, inertia: Any) -> tuple[Any, Any]:
        """How much the kernel's `stiff_joints` adds to a drive's, and how much is then implicit."""
        law, dt, is_explicit = self._law, self._blueprint.dt, self._blueprint.rules.drive_damping == "explicit"
        shares = self._blueprint.stable_share * inertia, self._blueprint.armature_share * self._own_armature
        room = np.maximum(*shares) / dt + self._joint_damping
        is_stiff = law.stiffness * dt + law.damping * (2 if is_explicit else -1) > room
        added = np.maximum(law.stiffness * dt - law.damping - room, 0)
        return added, (law.damping + added) * (is_stiff | (not is_explicit))

    def _inertia_at(self, qpos: Any) -> Any:
        """The diagonal of MuJoCo's factorised mass matrix holds the pivots of the articulated-body algorithm."""
        pivots = np.empty(self._applied.shape)
        for env, pose in enumerate(qpos):
            self._data.qpos = pose
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_makeM, mujoco.mj_factorM):
                stage(self._plain_model, self._data)
            pivots[env] = 1 / self._data.qLDiagInv[self._dofs]
        return np.maximum(np.minimum(pivots, self._inertia), self._own_armature)
