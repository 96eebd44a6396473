"""Decides when faults are too many for a run to go on."""

from pathlib import Path

import safetensors.torch

from vecrl.config.settings import TrainSettings
from vecrl.env.faults import Fault
from vecrl.errors import RunError
from vecrl.runs.folders import EVIDENCE_FILE

SUSTAINED = 3  # iterations in a row
FLOOD = 0.01  # of one iteration's steps
REMEDY = "Mend the term; or if the physics blew up, lower sim.dt or the gains, or add armature."


class FaultWatch:
    def __init__(self, settings: TrainSettings) -> None:
        self.first: Fault | None = None
        self._settings = settings
        self._bad_iterations = 0

    def judge(self, count: int, fault: Fault | None, steps: int) -> None:
        """Takes one iteration's faults, before anything is learned from it."""
        self.first = self.first or fault
        limit = self._settings.max_fault_rate
        self._bad_iterations = self._bad_iterations + 1 if count > limit * steps else 0
        flood = count >= self._settings.rollout_steps and count > max(FLOOD, limit) * steps
        if flood or self._bad_iterations >= SUSTAINED:
            raise RunError(
                f"Faults keep coming: {count} in the last {steps:,} steps, and train.max_fault_rate is {limit:g}. "
                f"The first of those: {fault}. {REMEDY}"
            )

    def save_first(self, folder: Path) -> None:
        path = folder / EVIDENCE_FILE
        if self.first and not path.exists():
            path.write_bytes(safetensors.torch.save(self.first.evidence, {"fault": str(self.first)}))
