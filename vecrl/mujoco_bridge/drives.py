"""The simulator's drives, as forces that MuJoCo can apply.

vecrl finds a drive's force together with the acceleration. Here the step is repeated until the two agree.
Arrays have a row for each environment, and a column for each joint of any actor.
"""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from vecrl.sim.core import Core
from vecrl.support.rotations import Array


class Drives:
    """`dofs` are the joints' places in MuJoCo's qvel.

    Damping at the speed that ends the step is that much more inertia, and with it few steps need repeating.
    So each model gets `armature`, which `needed` makes up for.
    """

    def __init__(self, core: Core, dofs: list[int]) -> None:
        self._core, self._blueprint, self._dofs = core, core.blueprint, dofs
        records = [core.model.dofs[dof] for dof in core.model.joint_dofs]
        self._springs = np.array([record["stiffness"] for record in records])
        self._target_limits = np.reshape([record["target_range"] for record in records], (-1, 2)).T
        self._applied = np.zeros((core.num_envs, len(dofs)))

    def of_joints(self, field: str) -> Array:
        return self._core.table.fields[field].cpu().numpy()[:, self._core.model.joint_dofs].astype(float)

    def read(self) -> None:
        """From the task's simulator: all but the position targets, which may arrive between physics steps."""
        read, strength = self.of_joints, self.of_joints("drive_strength")
        self._stiffness, self._drive_damping = read("drive_stiffness") * strength, read("drive_damping") * strength
        self._force = strength * read("added_force") + self._drive_damping * read("dof_velocity_targets")
        self._effort = read("dof_effort_limits") * np.minimum(strength, 1)
        self._speed_limit, self._corner = read("dof_vel_limits"), read("drive_corner_speed")
        self._own_armature, self._joint_damping = read("armature"), read("joint_damping")
        self._inertia = 1 / read("dof_inverse_weight")
        usual = self._damping(self._inertia)
        self._depends_on_pose = not np.array_equal(self._damping(self._own_armature), usual)
        self.armature = self._blueprint.dt * usual[1]

    def prepare(self, model: Any, env: int) -> None:
        """Call after `mj_setConst`, since the constraints' softness ignores implicit damping."""
        dt, rules = self._blueprint.dt, self._blueprint.rules
        # A stiff spring on a joint without a drive gets the damping that the kernel's `stiff_joints` gives it.
        added = np.maximum(self._springs * dt - self._room(self._inertia[env], env), 0) * (self._stiffness[env] == 0)
        model.dof_damping[self._dofs] += added
        model.dof_armature[self._dofs] += dt * added * (rules.joint_damping == "explicit") + self.armature[env]
        model.dof_armature += dt * model.dof_damping * (rules.joint_damping == "in_solve")

    def begin(self, targets: Array, position: Array, speed: Array, pivots: Array | None) -> None:
        """Call before each physics step."""
        inertia = self._inertia if pivots is None else np.maximum(np.minimum(pivots, self._inertia), self._own_armature)
        added, self._implicit = self._damping(inertia)
        spring = self._stiffness * (np.clip(targets, *self._target_limits) - position)
        self._wanted, self._speed = spring - (self._drive_damping + added) * speed + self._force, speed
        with np.errstate(invalid="ignore", divide="ignore"):
            fading = 1 - (np.abs(speed) - self._corner) / (self._speed_limit - self._corner)
            is_fading = (self._corner < self._speed_limit) & (np.abs(speed) > self._corner)
            driving = np.where(is_fading, np.where(fading > 0, fading * self._effort, 0), self._effort)
        self._limits = -np.where(speed < 0, driving, self._effort), np.where(speed < 0, self._effort, driving)

    def needed(self, acceleration: Array) -> Array:
        """The force for MuJoCo, if the last one gave that acceleration. It includes what `armature` takes."""
        dt, held_back = self._blueprint.dt, self.armature * acceleration
        torque = np.clip(self._wanted - dt * self._implicit * acceleration, *self._limits)
        least, most = (
            self._applied - held_back + (self._inertia + self.armature) * ((top - self._speed) / dt - acceleration)
            for top in (-self._speed_limit, self._speed_limit)
        )
        return np.clip(torque, np.minimum(least, 0), np.maximum(most, 0)) + held_back

    def apply(self, envs: Any, forces: Array) -> None:
        self._applied[envs] = forces[envs]

    def pivots(self, models: Sequence[Any], data: Any, qpos: Array) -> Array | None:
        """Those of the articulated-body algorithm, if they matter: the diagonal of MuJoCo's factorised mass matrix."""
        if not self._depends_on_pose:
            return None
        pivots = np.empty(self._applied.shape)
        for env, model in enumerate(models):
            prepared, data.qpos = model.dof_armature.copy(), qpos[env]
            model.dof_armature[self._dofs] = self._own_armature[env]
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_makeM, mujoco.mj_factorM):
                stage(model, data)
            pivots[env], model.dof_armature = 1 / data.qLDiagInv[self._dofs], prepared
        return pivots

    def _room(self, inertia: Array, envs: Any = slice(None)) -> Array:
        """How much explicit damping, or stiffness times the step, a joint can bear."""
        shares = self._blueprint.stable_share * inertia, self._blueprint.armature_share * self._own_armature[envs]
        return np.maximum(*shares) / self._blueprint.dt + self._joint_damping[envs]

    def _damping(self, inertia: Array) -> tuple[Array, Array]:
        """How much the kernel's `stiff_joints` adds to a drive's, and how much is then implicit."""
        dt, is_explicit = self._blueprint.dt, self._blueprint.rules.drive_damping == "explicit"
        stiffness, damping, room = self._stiffness, self._drive_damping, self._room(inertia)
        is_stiff = stiffness * dt + damping * (2 if is_explicit else -1) > room
        added = np.maximum(stiffness * dt - damping - room, 0)
        return added, (damping + added) * (is_stiff | (not is_explicit))
