"""Turns an MJCF file's controls into the targets and forces of its drives."""

from collections.abc import Mapping, Sequence

import torch

from vecrl.assets.description import Actuator
from vecrl.sim.selection import constant
from vecrl.sim.writes import Transaction, Values, Write


def stage_controls(
    call: Transaction,
    actuators: Sequence[Actuator],
    dof_names: list[str],
    fields: Mapping[str, torch.Tensor],
    controls: Values,
) -> None:
    names, everyone = [actuator.name for actuator in actuators], tuple(range(len(actuators)))
    for given in call.parse("controls", fields["dof_targets"], controls, everyone, names):
        device = given.value.device
        chosen = [actuators[column] for column in given.columns]
        numbers = tuple(zip(*((actuator.scale, actuator.offset, *actuator.range) for actuator in chosen), strict=True))
        scale, offset, lower, upper = constant(numbers, torch.float32, device)
        values = torch.clamp(given.value * scale + offset, lower, upper)
        for field, takes_targets in (("dof_targets", True), ("added_force", False)):
            places = tuple(i for i, actuator in enumerate(chosen) if bool(actuator.stiffness) == takes_targets)
            if places:
                dofs = tuple(dof_names.index(chosen[place].dof) for place in places)
                part = values if len(places) == len(chosen) else values[..., constant(places, torch.int64, device)]
                call.add(Write(given.what, fields[field], dofs, part))
