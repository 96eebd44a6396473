"""Converts state between actors and MuJoCo's qpos and qvel, with a row for each environment.

MuJoCo's quaternions have w first, a free root's angular velocity is in its own frame, and a ball joint's position is a
quaternion. vecrl has w last, the world's frame, and a rotation vector.
"""

from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from vecrl.assets.mjcf.compiling import name_of
from vecrl.sim.actor import Actor
from vecrl.sim.sim import Sim
from vecrl.support.rotations import Array

W_FIRST, W_LAST = [3, 0, 1, 2], [1, 2, 3, 0]


def as_array(tensor: torch.Tensor) -> Any:
    return tensor.cpu().numpy().copy()


class StateMap:
    """An actor's columns, found by name: `positions` and `dofs` of its joints, and `root_dofs` of a free base."""

    def __init__(self, model: Any, actor: Actor, prefix: str = "") -> None:
        self._actor, self._balls = actor, list[tuple[slice, slice]]()  # each in `dof_pos`, and in qpos
        self.positions, self.dofs = list[int](), list[int]()
        ids = {name_of(model, "joint", index): index for index in range(model.njnt)}
        for joint in actor.rows.asset.joints:
            q, v = model.jnt_qposadr[ids[prefix + joint.name]], model.jnt_dofadr[ids[prefix + joint.name]]
            width = 3 if joint.kind == "ball" else 1
            if joint.kind == "ball":
                self._balls.append((slice(len(self.dofs), len(self.dofs) + 3), slice(q, q + 4)))
            self.positions += range(q, q + width)
            self.dofs += range(v, v + width)
        if not actor.rows.is_fixed:
            bodies = [name_of(model, "body", body) for body in model.jnt_bodyid]
            free = bodies.index(prefix + actor.body_names[0])
            q, v = model.jnt_qposadr[free], model.jnt_dofadr[free]
            self._root_pose, self.root_dofs = slice(q, q + 7), slice(v, v + 6)

    def to_mujoco(self, qpos: Array, qvel: Array) -> None:
        """Fills in the actor's columns."""
        actor = self._actor
        qpos[:, self.positions], qvel[:, self.dofs] = actor.dof_pos.cpu(), actor.dof_vel.cpu()
        for ours, theirs in self._balls:
            qpos[:, theirs] = Rotation.from_rotvec(actor.dof_pos[:, ours].cpu().numpy()).as_quat()[:, W_FIRST]
        if not actor.rows.is_fixed:
            qpos[:, self._root_pose] = np.hstack([actor.root_pos.cpu(), actor.root_quat[:, W_FIRST].cpu()])
            qvel[:, self.root_dofs] = np.hstack([actor.root_lin_vel.cpu(), actor.root_ang_vel_local.cpu()])

    def dof_pos(self, qpos: Array) -> Array:
        positions = qpos[:, self.positions]
        for ours, theirs in self._balls:
            positions[:, ours] = Rotation.from_quat(qpos[:, theirs][:, W_LAST]).as_rotvec()
        return positions

    def from_mujoco(self, qpos: Array, qvel: Array) -> None:
        if self.dofs:
            self._actor.set_dof_state(self.dof_pos(qpos), qvel[:, self.dofs])
        if not self._actor.rows.is_fixed:
            pose, velocity = qpos[:, self._root_pose], qvel[:, self.root_dofs]
            quat = pose[:, 3:][:, W_LAST]
            spin = Rotation.from_quat(quat).apply(velocity[:, 3:])
            self._actor.set_root_state(pose[:, :3], quat, velocity[:, :3], spin)


def get_state(sim: Sim, model: Any, prefix: str = "") -> tuple[Array, Array]:
    """Returns (qpos, qvel)."""
    qpos, qvel = np.zeros((sim.num_envs, model.nq)), np.zeros((sim.num_envs, model.nv))
    for name in sim.actor_names:
        StateMap(model, sim.actor(name), prefix).to_mujoco(qpos, qvel)
    return qpos, qvel


def set_state(sim: Sim, model: Any, qpos: Array, qvel: Array) -> None:
    for name in sim.actor_names:
        StateMap(model, sim.actor(name)).from_mujoco(qpos, qvel)
