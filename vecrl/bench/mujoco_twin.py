"""One robot in both vecrl and MuJoCo. MuJoCo reads the URDF itself, so nothing of vecrl's is in its half."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch

import vecrl
from vecrl.support.rotations import Array


@dataclass(frozen=True)
class Twin:
    urdf: Path
    dt: float = 0.005
    fixed_base: bool = False
    height: float = 0.0  # of a fixed base
    ground: bool = True
    friction: float = 1.0
    stiffness: float = 0.0
    damping: float = 0.0
    armature: float = 0.0

    def vecrl_sim(self, num_envs: int, num_threads: int | None = None) -> vecrl.Sim:
        scene = vecrl.Scene(dt=self.dt)
        if self.ground:
            scene.add_ground(friction=self.friction)
        scene.add_actor("robot", vecrl.load_asset(self.urdf), pos=(0, 0, self.height), fixed_base=self.fixed_base)
        sim = vecrl.Sim(scene, num_envs, "cpu", num_threads)
        sim.actor("robot").set_drive(stiffness=self.stiffness, damping=self.damping, speed_limit=np.inf)  # as MuJoCo
        sim.actor("robot").set_parameters(armature=self.armature)
        return sim

    def mujoco_model(self) -> Any:
        """Its controls are the drives' targets. It matches vecrl unless a drive with damping is at its limit."""
        text = re.sub(r"<visual\b.*?</visual>", "", self.urdf.read_text(encoding="utf-8"), flags=re.DOTALL)
        spec = mujoco.MjSpec.from_string(text)
        spec.meshdir, spec.strippath = str(self.urdf.parent), False
        spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE  # no <inertial>, no mass
        spec.option.timestep = self.dt
        spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP
        for joint in spec.joints:
            joint.armature = self.armature
            drive = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            drive.biastype = mujoco.mjtBias.mjBIAS_AFFINE
            drive.gainprm[0], drive.biasprm[:3] = self.stiffness, (0, -self.stiffness, -self.damping)
        root = spec.worldbody.first_body()
        root.pos = (0, 0, self.height)
        if not self.fixed_base:
            root.add_freejoint()
        for geom in spec.geoms:
            geom.contype, geom.conaffinity, geom.friction[0] = 1, 0, self.friction
        if self.ground:
            ground = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), contype=0, conaffinity=1)
            ground.friction[0] = self.friction
        model = spec.compile()
        # Damping inside the solve is this much more inertia. It comes after compiling, to leave the weights alone.
        joints = slice(0 if self.fixed_base else 6, None)
        model.dof_armature[joints] += self.dt * (model.dof_damping[joints] + self.damping)
        return model


def set_state(robot: vecrl.Actor, qpos: Array, qvel: Array) -> None:
    """Takes MuJoCo's rows, whose quaternions have w first and whose angular velocities are in the root's frame."""
    joints = len(robot.dof_names)
    robot.set_dof_state(pos=qpos[:, qpos.shape[1] - joints :], vel=qvel[:, qvel.shape[1] - joints :])
    if qpos.shape[1] > joints:
        spin = np.zeros((len(qpos), 3))
        for world, local, quat in zip(spin, qvel[:, 3:6], qpos[:, 3:7], strict=True):
            mujoco.mju_rotVecQuat(world, local, quat)
        robot.set_root_state(pos=qpos[:, :3], quat=qpos[:, [4, 5, 6, 3]], lin_vel=qvel[:, :3], ang_vel=spin)


def get_state(robot: vecrl.Actor, fixed_base: bool) -> tuple[Array, Array]:
    """Returns (qpos, qvel) as MuJoCo orders them."""
    positions = [] if fixed_base else [robot.root_pos, robot.root_quat[:, [3, 0, 1, 2]]]
    velocities = [] if fixed_base else [robot.root_lin_vel, robot.root_ang_vel_local]
    qpos, qvel = torch.cat([*positions, robot.dof_pos], 1), torch.cat([*velocities, robot.dof_vel], 1)
    return qpos.cpu().double().numpy(), qvel.cpu().double().numpy()
