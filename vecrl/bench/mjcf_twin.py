"""One MJCF file in both vecrl and MuJoCo, and the translation of states between them."""

from pathlib import Path
from typing import Any

import mujoco
import numpy as np

import vecrl
from vecrl.support.rotations import Array


class MjcfTwin:
    def __init__(self, path: Path, num_envs: int = 1, num_threads: int | None = None, device: Any = "cpu") -> None:
        self.sim = vecrl.Sim(vecrl.Scene.from_mjcf(path), num_envs, device, num_threads)
        self.model = model = mujoco_model(path)
        roots = model.body_rootid[model.jnt_bodyid]
        self._trees = [
            (self.sim.actor(model.body(root).name or f"body{root}"), np.flatnonzero(roots == root))
            for root in np.unique(roots)
        ]

    def set_state(self, qpos: Array, qvel: Array) -> None:
        """Takes a row of MuJoCo's for each environment."""
        for actor, joints in self._trees:
            positions, speeds = [], []
            for joint in map(self.model.joint, joints):
                q, v = qpos[:, joint.qposadr[0] :], qvel[:, joint.dofadr[0] :]
                if joint.type == mujoco.mjtJoint.mjJNT_FREE:
                    spin = _each(mujoco.mju_rotVecQuat, v[:, 3:6], q[:, 3:7])
                    actor.set_root_state(q[:, :3], q[:, [4, 5, 6, 3]], v[:, :3], spin)
                elif joint.type == mujoco.mjtJoint.mjJNT_BALL:
                    positions.append(_each(mujoco.mju_quat2Vel, q[:, :4], np.ones(len(q))))
                    speeds.append(v[:, :3])
                else:
                    positions.append(q[:, :1])
                    speeds.append(v[:, :1])
            if positions:
                actor.set_dof_state(np.hstack(positions), np.hstack(speeds))

    def set_controls(self, ctrl: Any) -> None:
        for actor, joints in self._trees:
            if actor.actuator_names:
                actor.set_controls(ctrl[:, np.isin(self.model.actuator_trnid[:, 0], joints)])

    def qvel(self) -> Array:
        parts = []
        for actor, joints in self._trees:
            if self.model.jnt_type[joints[0]] == mujoco.mjtJoint.mjJNT_FREE:
                parts += [actor.root_lin_vel, actor.root_ang_vel_local]
            parts.append(actor.dof_vel)
        return np.hstack([part.double().numpy() for part in parts])

    def body_pos(self) -> Array:
        """Of the bodies of trees that have joints, in MuJoCo's order."""
        return np.hstack([actor.body_pos.double().numpy() for actor, _ in self._trees])


def mujoco_model(path: Path) -> Any:
    """With the stand-ins that vecrl reports: Euler for RK4, and Newton's method for any solver."""
    model = mujoco.MjModel.from_xml_path(str(path))
    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    return model


def gymnasium_model(name: str) -> Path:
    import gymnasium

    return Path(gymnasium.__file__).parent / "envs/mujoco/assets" / f"{name}.xml"


def _each(function: Any, *arguments: Array) -> Array:
    results = np.zeros((len(arguments[0]), 3))
    for result, *row in zip(results, *arguments, strict=True):
        function(result, *row)
    return results
