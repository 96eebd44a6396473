"""What MuJoCo is told in each step beside forces: the controls of drives, their activations, and mocap poses."""

from typing import Any

import mujoco
import numpy as np
import torch

from vecrl.deploy.recording import as_array
from vecrl.mujoco_bridge.model import Member
from vecrl.mujoco_bridge.state import W_FIRST
from vecrl.sim.actor import Actor
from vecrl.sim.sim import Sim

_PARTS = ("CTRL", "QFRC_APPLIED", "MOCAP_POS", "MOCAP_QUAT")  # in MuJoCo's order
CONTROL_SPEC = sum(getattr(mujoco.mjtState, f"mjSTATE_{part}").value for part in _PARTS)


class Inputs:
    """Arrays have a row for each environment. `activations` is that part of MuJoCo's state."""

    def __init__(self, sim: Sim, model: Any, members: list[Member], activations: Any) -> None:
        self._model, self._activations = model, activations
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
        self.mocaps = [sim.actor(model.body(body).name) for body in np.flatnonzero(model.body_mocapid >= 0)]
        self._controls, self._poses = np.zeros((sim.num_envs, model.nu)), np.zeros((sim.num_envs, 0))

    def read(self) -> None:
        """From the task's simulator."""
        for actor, actuators in self._actuators.items():
            self.set_controls(actor, as_array(actor.rows.fields["controls"]))
            places = self._model.actuator_actadr[actuators]
            self._activations[:, places[places >= 0]] = as_array(actor.rows.fields["activations"])[:, places >= 0]
        if self.mocaps:
            places, turns = (
                [each.root_pos for each in self.mocaps],
                [each.root_quat[:, W_FIRST] for each in self.mocaps],
            )
            self._poses = as_array(torch.cat([*places, *turns], dim=1))

    def write(self) -> None:
        """To the task's simulator."""
        for actor, actuators in self._actuators.items():
            places, field = self._model.actuator_actadr[actuators], actor.rows.fields["activations"]
            values = np.zeros(field.shape)
            values[:, places >= 0] = self._activations[:, places[places >= 0]]
            field.copy_(torch.from_numpy(values))

    def set_controls(self, actor: Actor, controls: Any) -> None:
        self._controls[:, self._actuators[actor]] = controls

    def beside(self, forces: Any) -> Any:
        """All of `CONTROL_SPEC`."""
        return np.hstack([self._controls, forces, self._poses])
