"""Hands delayed targets to the drives when they are due, as `physics/kernels/delays.py` does in the kernel."""

import numpy as np
import torch

from vecrl.mujoco_bridge.state import as_array
from vecrl.sim.core import Core

QUEUED = -1.0  # the `target_wait` of a joint whose newest target is in the queue


class DelayedTargets:
    """Takes the table's targets. `acting` is (environments, joints), and the queue also has an axis of slots."""

    def __init__(self, core: Core) -> None:
        self._fields, self._joints = fields, joints = core.table.fields, core.model.joint_dofs
        self.acting, newest, wait = (
            as_array(fields[name])[:, joints] for name in ("dof_targets", "waiting_targets", "target_wait")
        )
        self._room = fields["queued_wait"].shape[2]
        self._used = used = int(fields["queued_wait"].flatten(0, 1).any(0).sum())
        waits, values = (as_array(fields[name][..., :used]) for name in ("queued_wait", "queued_targets"))
        # A newer target drops those that it overtakes.
        waits *= (wait[..., None] == QUEUED) | (waits < wait[..., None])
        self._waits = np.concatenate([waits, np.maximum(wait, 0)[..., None]], axis=2)
        self._values = np.concatenate([values, newest[..., None]], axis=2)

    def count_down(self) -> None:
        """Call after each physics step."""
        due = self._waits == 1
        self.acting = np.where(due.any(2), np.where(due, self._values, 0).sum(2), self.acting)
        self._waits = np.maximum(self._waits - 1, 0)

    def write(self) -> None:
        """To the table, whose queue has no gaps."""
        fields, order = self._fields, np.argsort(self._waits == 0, axis=2, kind="stable")
        waits, values = (np.take_along_axis(each, order, axis=2) for each in (self._waits, self._values))
        dropped = torch.from_numpy(waits[..., self._room :].any((1, 2))).to(fields["dropped_targets"])
        fields["dropped_targets"][:, 0] += dropped
        for name, queue in {"queued_wait": waits, "queued_targets": values * (waits > 0)}.items():
            fields[name][..., : self._used + 1].copy_(torch.from_numpy(queue[..., : self._room]))
        for name, value in {"dof_targets": self.acting, "target_wait": np.where(waits[..., 0] > 0, QUEUED, 0)}.items():
            fields[name][:, self._joints] = torch.from_numpy(value).to(fields[name])
