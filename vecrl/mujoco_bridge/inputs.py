"""What MuJoCo is told in each step beside joint forces: controls, activations, forces on bodies, and mocap poses."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from vecrl.mujoco_bridge.members import Member
from vecrl.mujoco_bridge.state import W_FIRST, as_array
from vecrl.sim.forces import FORCE_IS_LOCAL, HAS_POINT, TORQUE_IS_LOCAL
from vecrl.sim.sim import Sim
from vecrl.support.rotations import Array

_PARTS = ("CTRL", "QFRC_APPLIED", "XFRC_APPLIED", "MOCAP_POS", "MOCAP_QUAT")  # in MuJoCo's order
CONTROL_SPEC = sum(getattr(mujoco.mjtState, f"mjSTATE_{part}").value for part in _PARTS)


class Inputs:
    """Arrays have a row for each environment. `activations` is that part of MuJoCo's state."""

    def __init__(self, sim: Sim, model: Any, members: list[Member], activations: Array) -> None:
        self._sim, self._model, self._members, self._activations = sim, model, members, activations
        self._actuators = {
            member.actor: np.array(
                [
                    model.actuator(member.prefix + each.name).id
                    for each in member.placement.asset.actuators
                    if each.drive
                ],
                int,
            )
            for member in members
        }
        self._controls, self._wrenches = np.zeros((sim.num_envs, model.nu)), np.zeros((sim.num_envs, model.nbody, 6))
        mocaps = np.flatnonzero(model.body_mocapid >= 0)
        self._places = np.tile(model.body_pos[mocaps], (sim.num_envs, 1, 1))
        self._turns = np.tile(model.body_quat[mocaps], (sim.num_envs, 1, 1))
        self.pushes_bodies = False

    def read(self) -> None:
        """From the task's simulator."""
        for actor, actuators in self._actuators.items():
            self._controls[:, actuators] = as_array(actor.rows.fields["controls"])
            places = self._model.actuator_actadr[actuators]
            self._activations[:, places[places >= 0]] = as_array(actor.rows.fields["activations"])[:, places >= 0]
        for member in self._members:
            if member.mount and not member.actor.rows.root_is_jointed:
                mocap = self._model.body(member.mount).mocapid[0]
                self._places[:, mocap] = as_array(member.actor.root_pos)
                self._turns[:, mocap] = as_array(member.actor.root_quat)[:, W_FIRST]
        fields, self._wrenches[:] = self._sim.core.table.fields, 0
        self.pushes_bodies = bool(fields["external_force"].any() or fields["external_torque"].any())

    def read_body_forces(self, models: Sequence[Any]) -> None:
        """They turn with their links, so the simulator must have this physics step's poses."""
        self._wrenches[:] = 0
        for member in self._members:
            fields = member.actor.rows.fields
            loaded = ((fields["external_force"] != 0) | (fields["external_torque"] != 0)).any(2).any(0)
            for link in loaded.nonzero()[:, 0].tolist():
                self._add_wrench(models, member, link)

    def write(self) -> None:
        """To the task's simulator."""
        for actor, actuators in self._actuators.items():
            places, field = self._model.actuator_actadr[actuators], actor.rows.fields["activations"]
            values = np.zeros(field.shape)
            values[:, places >= 0] = self._activations[:, places[places >= 0]]
            field.copy_(torch.from_numpy(values))

    def beside(self, forces: Array) -> Array:
        """All of `CONTROL_SPEC`."""
        parts = self._controls, forces, self._wrenches, self._places, self._turns
        return np.hstack([part.reshape(len(forces), -1) for part in parts])

    def _add_wrench(self, models: Sequence[Any], member: Member, link: int) -> None:
        """MuJoCo takes it at the centre of mass of the body that carries the link."""
        fields, asset = member.actor.rows.fields, member.placement.asset
        own, carrier = asset.links[link], asset.bodies[asset.links[link].body].link
        if (body := member.body_id(self._model, carrier)) <= 0:
            return  # it is a part of the world

        def of(field: str, index: int = link) -> Array:
            return as_array(fields[field][:, index]).astype(float)

        axes, placing = Rotation.from_quat(of("body_quat")), of("force_placing")[..., None] > 0
        force, torque = (
            np.where(placing[:, flag], axes.apply(of(field)), of(field))
            for field, flag in (("external_force", FORCE_IS_LOCAL), ("external_torque", TORQUE_IS_LOCAL))
        )
        com = of("com") if link == carrier else np.array(own.own_com or (0, 0, 0))
        point = np.where(placing[:, HAS_POINT], of("force_point"), com * as_array(fields["scale"])[:, None])
        centre = Rotation.from_quat(of("body_quat", carrier)).apply([model.body_ipos[body] for model in models])
        arm = of("body_pos") + axes.apply(point) - of("body_pos", carrier) - centre
        self._wrenches[:, body] += np.hstack([force, torque + np.cross(arm, force)])
