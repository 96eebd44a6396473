"""What the drives are told: targets, at once or after a delay, and an MJCF file's controls."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from vecrl.assets.description import Actuator
from vecrl.errors import VecrlError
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
    drives = [actuator.name for actuator in actuators if actuator.drive]
    for given in call.parse("controls", fields["dof_targets"], controls, everyone, names):
        device = given.value.device
        chosen = [actuators[column] for column in given.columns]
        numbers = tuple(zip(*((actuator.scale, actuator.offset, *actuator.range) for actuator in chosen), strict=True))
        scale, offset, lower, upper = constant(numbers, torch.float32, device)
        values = torch.clamp(given.value * scale + offset, lower, upper)
        for field in ("dof_targets", "added_force", "controls"):
            places = tuple(i for i, actuator in enumerate(chosen) if _field_of(actuator) == field)
            if places:
                columns = tuple(
                    drives.index(chosen[place].name) if field == "controls" else dof_names.index(chosen[place].dof)
                    for place in places
                )
                part = values if len(places) == len(chosen) else values[..., constant(places, torch.int64, device)]
                write = Write(given.what, fields[field], columns, part)
                if field == "dof_targets":
                    stage_targets(call, fields, [write])
                else:
                    call.add(write)


def _field_of(actuator: Actuator) -> str:
    return "controls" if actuator.drive else "dof_targets" if actuator.stiffness else "added_force"


def stage_targets(
    call: Transaction,
    fields: Mapping[str, torch.Tensor],
    writes: Sequence[Write],
    delay: Values | None = None,
    dt: float = 1.0,
) -> None:
    """`writes` are to `dof_targets`. With a delay, the kernel makes them once it has counted down `target_wait`."""
    if isinstance(delay, Mapping):
        raise VecrlError(f"{call.what}: delay must be one number, or one per environment. For some joints, use dofs=.")
    steps = constant(0.0, torch.float32, fields["target_wait"].device)
    for seconds in call.parse("delay", fields["target_wait"], delay, (0,), ()):
        call.forbid_negative([seconds])
        steps = (seconds.value / dt).round()
    for write in writes:
        call.add(replace(write, target=fields["target_wait"], value=steps))
        if delay is None:
            call.add(write)
        else:
            call.add(replace(write, target=fields["waiting_targets"]))
            call.add(replace(write, value=torch.where(steps == 0, write.value, call.current(write))))
