"""An actor's welds, couplings, tendons and drives, added to a MuJoCo spec that has its bodies."""

from typing import Any

import mujoco
import numpy as np
from numpy.polynomial import Polynomial

from vecrl.assets.description import Actuator, Anchor, Softness, Tendon, Transmission
from vecrl.mujoco_bridge.bodies import placed
from vecrl.physics.blueprint import Blueprint, Placement
from vecrl.physics.mechanism_tables import rigid_softness


class MechanismWriter:
    """The actor's names in `spec` start with `prefix`."""

    def __init__(self, spec: Any, blueprint: Blueprint, placement: Placement, prefix: str) -> None:
        self._spec, self._blueprint, self._placement, self._prefix = spec, blueprint, placement, prefix

    def add_all(self) -> None:
        asset = self._placement.asset
        for weld in asset.welds:
            kind = mujoco.mjtEq.mjEQ_WELD if weld.torque_scale else mujoco.mjtEq.mjEQ_CONNECT
            equality = self._equality(weld.softness, kind, mujoco.mjtObj.mjOBJ_SITE)
            equality.name1, equality.name2 = self._site(weld.first), self._site(weld.second)
            equality.data[10] = weld.torque_scale
        for index, coupling in enumerate(asset.couplings):
            equality = self._equality(coupling.softness, mujoco.mjtEq.mjEQ_TENDON, mujoco.mjtObj.mjOBJ_TENDON)
            equality.name, equality.name1 = f"{self._prefix}coupling{index}", self._path(coupling.follower).name
            if coupling.leader != Transmission():
                equality.name2 = self._path(coupling.leader).name
        for tendon in asset.tendons:
            self._add_tendon(tendon)
        for actuator in asset.actuators:
            self._add_drive(actuator)

    def set_polynomials(self, model: Any) -> None:
        """MuJoCo measures both lengths from their first values, which are known only once it has compiled."""
        for index, coupling in enumerate(self._placement.asset.couplings):
            own = model.equality(f"{self._prefix}coupling{index}").id
            sides = model.eq_obj1id[own], model.eq_obj2id[own]
            follower, leader = (model.tendon_length0[side] if side >= 0 else 0.0 for side in sides)
            shifted: Any = Polynomial(coupling.polynomial)(Polynomial([leader - coupling.origin, 1])) - follower
            model.eq_data[own, :5] = np.pad(shifted.coef, (0, 5))[:5]

    def _equality(self, softness: Softness, kind: Any, between: Any) -> Any:
        softness = rigid_softness(softness, self._blueprint) or softness
        return self._spec.add_equality(type=kind, objtype=between, solref=softness.solref, solimp=softness.solimp)

    def _site(self, anchor: Anchor) -> str:
        spec, placement = self._spec, self._placement
        body, pose = spec.worldbody, placement.pose @ placement.asset.pose.inverse @ anchor.pose
        if anchor.link is not None:
            body, pose = spec.body(self._prefix + anchor.link), anchor.pose
        return str(body.add_site(name=f"vecrl_site{len(spec.sites)}", **placed(pose)).name)

    def _path(self, transmission: Transmission) -> Any:
        tendon = self._spec.add_tendon(name=f"vecrl_tendon{len(self._spec.tendons)}")
        for dof, weight in transmission.dofs:
            tendon.wrap_joint(self._prefix + dof, weight)
        for index, (first, second, weight) in enumerate(transmission.stretches):
            if index or weight != 1:
                tendon.wrap_pulley(1 / weight)
            tendon.wrap_site(self._site(first))
            tendon.wrap_site(self._site(second))
        return tendon

    def _add_tendon(self, tendon: Tendon) -> None:
        made = self._path(tendon.transmission)
        made.stiffness[0], made.damping[0], made.springlength = tendon.stiffness, tendon.damping, tendon.slack
        made.frictionloss, made.margin, made.range = tendon.friction, tendon.margin, tendon.limits or (0, 0)
        made.solref_limit, made.solimp_limit = tendon.limit_softness.solref, tendon.limit_softness.solimp
        made.solref_friction, made.solimp_friction = tendon.friction_softness.solref, tendon.friction_softness.solimp

    def _add_drive(self, actuator: Actuator) -> None:
        if not (drive := actuator.drive):
            return
        made = self._spec.add_actuator(name=self._prefix + actuator.name, actearly=drive.acts_early)
        made.trntype, made.target, made.gear = self._target(drive.transmission)
        made.gaintype, made.biastype = mujoco.mjtGain.mjGAIN_AFFINE, mujoco.mjtBias.mjBIAS_AFFINE
        made.gainprm[:3], made.biasprm[:3], made.dynprm[0] = drive.gain, drive.bias, drive.time_constant
        made.dyntype = getattr(mujoco.mjtDyn, f"mjDYN_{drive.dynamics.upper()}")
        made.forcerange, made.actrange = drive.force_range or (0, 0), drive.activation_range or (0, 0)

    def _target(self, transmission: Transmission) -> tuple[Any, str, Any]:
        """An actuator's kind of transmission, its target and its gear."""
        if transmission.site:
            return mujoco.mjtTrn.mjTRN_SITE, self._site(transmission.site), transmission.gear
        weights = dict(transmission.dofs)
        for joint in self._placement.asset.joints:
            if weights and weights.keys() <= {dof.name for dof in joint.dofs}:
                gear = [weights.get(dof.name, 0.0) for dof in joint.dofs]
                return mujoco.mjtTrn.mjTRN_JOINT, self._prefix + joint.name, np.pad(gear, (0, 6 - len(gear)))
        factor = transmission.stretches[0][2] if transmission.stretches else 1.0
        return mujoco.mjtTrn.mjTRN_TENDON, self._path(transmission.times(1 / factor)).name, [factor, 0, 0, 0, 0, 0]
