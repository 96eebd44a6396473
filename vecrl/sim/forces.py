"""External forces on links: along the world's axes or the link's own, at its centre of mass or at a point."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from vecrl.errors import VecrlError
from vecrl.sim.selection import constant
from vecrl.sim.writes import Transaction, Values, Write

FORCE_IS_LOCAL, TORQUE_IS_LOCAL, HAS_POINT = range(3)  # in `force_placing`


def stage_body_forces(
    call: Transaction,
    fields: Mapping[str, torch.Tensor],
    columns: tuple[int, ...],
    names: Sequence[str],
    given: Mapping[str, Values | None],
    local: bool,
) -> None:
    """`given` has the forces, the torques and the points."""
    forces = call.stage("forces", fields["external_force"], given["forces"], columns, names)
    torques = call.stage("torques", fields["external_torque"], given["torques"], columns, names)
    points = call.parse("points", fields["force_point"], given["points"], columns, names)
    pushed = {column for write in forces for column in write.columns}
    for column in (column for write in points for column in write.columns if column not in pushed):
        raise VecrlError(f"{call.what}: '{names[column]}' has a point, but no force. Give both in one call.")

    def mark(writes: list[Write], flag: int, value: bool) -> None:
        number = constant(float(value), torch.float32, fields["force_placing"].device)
        for write in writes:
            call.add(replace(write, target=fields["force_placing"][..., flag], value=number))

    mark(forces, FORCE_IS_LOCAL, local)
    mark(torques, TORQUE_IS_LOCAL, local)
    mark(forces, HAS_POINT, False)
    mark(points, HAS_POINT, True)
    for write in points:
        call.add(write if local else replace(write, value=_on_link(call, fields, write)))
    call.stage_vector("forces", fields["has_external_force"][:, None], 1.0)
    if local or points:
        call.stage_vector("forces", fields["has_placed_forces"][:, None], 1.0)


def _on_link(call: Transaction, fields: Mapping[str, torch.Tensor], points: Write) -> torch.Tensor:
    """Takes points of the world into their links' frames."""
    pos, quat = (call.current(replace(points, target=fields[name])) for name in ("body_pos", "body_quat"))
    arm = points.value - pos
    turned = 2 * torch.linalg.cross(arm, quat[..., :3])
    return arm + quat[..., 3:] * turned + torch.linalg.cross(turned, quat[..., :3])
