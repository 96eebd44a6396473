"""Models that vecrl is judged against. MuJoCo reads each file itself, so none of vecrl's readers is in them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from vecrl.assets.loading import load_asset
from vecrl.sim.scene import ASKED_FOR_EULER, Scene
from vecrl.sim.sim import Sim


@dataclass(frozen=True)
class Twin:
    """One URDF in both engines."""

    urdf: Path
    dt: float = 0.005
    fixed_base: bool = False
    height: float = 0.0  # of a fixed base
    ground: bool = True
    friction: float = 1.0
    stiffness: float = 0.0
    damping: float = 0.0
    armature: float = 0.0
    follows_mujoco: bool = False  # also where vecrl does better: a tumbling body, and a light link under a heavy one

    def vecrl_sim(self, num_envs: int) -> Sim:
        scene = Scene(dt=self.dt)
        if self.follows_mujoco:
            scene.blueprint.follows_mujoco, scene.blueprint.slowest_tumble = True, ASKED_FOR_EULER
        if self.ground:
            scene.add_ground(friction=self.friction)
        scene.add_actor("robot", load_asset(self.urdf), pos=(0, 0, self.height), fixed_base=self.fixed_base)
        sim = Sim(scene, num_envs, "cpu")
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


def mjcf_model(path: Path) -> Any:
    """With the stand-ins that vecrl reports: Euler for RK4, and Newton's method for any solver."""
    model = mujoco.MjModel.from_xml_path(str(path))
    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    return model
