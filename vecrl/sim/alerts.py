"""Reports what the kernel has flagged, without making the host wait for a GPU."""

import logging

import torch

from vecrl.compute.tracing import tracer
from vecrl.errors import RunError
from vecrl.physics.layout import ALERTS, QUEUE_LENGTH
from vecrl.physics.model import Model

logger = logging.getLogger(__name__)


class Alerts:
    def __init__(self, model: Model, memory: torch.Tensor, num_envs: int) -> None:
        first = model.layout.rows[next(iter(ALERTS))].start
        self._model, self._rows = model, memory[first : first + model.layout.row_count(ALERTS), :num_envs]
        self._on_host = torch.zeros(len(self._rows), device="cpu", pin_memory=memory.is_cuda)
        self._worst = self._on_host.numpy()
        self._told_of_overlap = False

    def expect_overlaps(self) -> None:
        """For a task whose starts are known to have some, and cannot be mended."""
        self._told_of_overlap = True

    def collect(self) -> None:
        """Call after a step. A CPU reports at once, and a GPU sends the flags for a later `report` to find."""
        if tracing := tracer():
            tracing.afterwards(self.collect, only_if=self._rows > 0)
        else:
            self._on_host.copy_(self._rows.amax(dim=1), non_blocking=True)
            self.report()

    def report(self, wait: bool = False) -> None:
        if wait:
            self._on_host.copy_(self._rows.amax(dim=1))
        if not self._worst.any():
            return
        contacts, targets, *depths = self._worst.tolist()
        self._rows.zero_()
        self._worst[:] = 0
        model = self._model
        if contacts > 0:
            raise RunError(
                f"An environment had more than max_contacts={model.max_contacts} contacts; some were dropped. "
                f"Raise max_contacts (sim.max_contacts in a task); at most {model.possible_contacts} can occur."
            )
        if targets > 0:
            raise RunError(
                f"set_dof_targets: a joint had more than {QUEUE_LENGTH} delayed targets on their way; some were "
                "dropped. Shorten the delay, or set targets less often."
            )
        depth, name = max(zip(depths, model.blueprint.actors, strict=True))
        if depth > 0 and not self._told_of_overlap:
            self._told_of_overlap = True
            logger.warning(
                "Actor '%s' was placed %.2g m deep in the ground or in another shape, and is being pushed out. "
                "Check where it starts, and what its resets set.",
                name,
                depth,
            )
