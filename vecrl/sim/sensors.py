"""Contact sensors, which sum the forces on links that are fixed together; IMUs; and force sensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from vecrl.assets.description import Link
from vecrl.errors import VecrlError


class Imu(NamedTuple):
    """Live views. The vectors are (envs, 3), along the frame's own axes."""

    gyro: torch.Tensor
    accelerometer: torch.Tensor  # +9.81 upwards at rest, and zero in free fall
    lin_vel: torch.Tensor
    quat: torch.Tensor  # (envs, 4), in the world


class ForceSensor(NamedTuple):
    """Live views of what a link gets from its parent. Both are (envs, 3), along the frame's own axes."""

    force: torch.Tensor
    torque: torch.Tensor  # about the frame's origin


class ContactSensor:
    def __init__(self, what: str, links: Sequence[Link], matches: Sequence[int], contact_force: torch.Tensor) -> None:
        groups = [_felt_by(what, links, match) for match in matches]
        longest = max(map(len, groups))
        device = contact_force.device
        self._members = torch.tensor([group + group[:1] * (longest - len(group)) for group in groups], device=device)
        counted = [[slot < len(group) for slot in range(longest)] for group in groups]
        self._counted = torch.tensor(counted, dtype=torch.float32, device=device)[:, :, None, None]
        self._source = contact_force.permute(1, 2, 0)  # the order in memory: environments last
        self._sums = self._source.new_zeros(len(groups), *self._source.shape[1:])
        self.force = self._sums.permute(2, 0, 1)
        self.update()

    def update(self) -> None:
        rows = self._source.index_select(0, self._members.view(-1)).unflatten(0, self._members.shape)
        torch.sum(rows.mul_(self._counted), dim=1, out=self._sums)


def _felt_by(what: str, links: Sequence[Link], match: int) -> list[int]:
    below = [match]
    for index, link in enumerate(links):  # parents come first, so one pass finds every descendant
        if link.sensed_by in below:
            below.append(index)
    with_shapes = [index for index in below if links[index].shapes]
    if not with_shapes:
        names = ", ".join(link.name for link in links if link.shapes) or "none"
        raise VecrlError(
            f"{what}: link '{links[match].name}' has no collision shape, on itself or fixed below it, "
            f"so it can feel nothing. Links with shapes: {names}."
        )
    return with_shapes
