"""metrics.jsonl and TensorBoard."""

import json
import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)


def to_json(record: Mapping[str, Any]) -> str:
    """One line of strict JSON, in which a mean of no samples is null."""

    def clean(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: clean(item) for name, item in value.items()}
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(clean(record))


class _Board:
    """Writes one event for an iteration. Torch's writer makes one for each number, at a twentieth of a run's time."""

    def __init__(self, folder: Path, first_iteration: int) -> None:
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._event, self._writer = Event, EventFileWriter(str(folder), flush_secs=10)
        # A resumed run repeats some iterations, and this has TensorBoard drop their old numbers.
        start = SessionLog(status=SessionLog.START)
        self._writer.add_event(Event(wall_time=time.time(), step=first_iteration, session_log=start))

    def write(self, scalars: Mapping[str, float], iteration: int) -> None:
        event = self._event(wall_time=time.time(), step=iteration)
        for tag, value in scalars.items():
            if math.isfinite(value):
                event.summary.value.add(tag=tag, simple_value=value)
        self._writer.add_event(event)

    def close(self) -> None:
        self._writer.close()


class RunLog:
    def __init__(self, folder: Path, completed_iterations: int) -> None:
        self._path = folder / "metrics.jsonl"
        self.returns: dict[int, float] = {}  # the mean return of each iteration that has one
        self._drop_after(completed_iterations)
        self._board = None
        try:
            self._board = _Board(folder, completed_iterations + 1)
        except ImportError:
            logger.warning("Writing metrics.jsonl only. For TensorBoard events too: pip install tensorboard")

    def write(self, record: Mapping[str, Any]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(to_json(record) + "\n")
        self._remember(record)
        if self._board:
            scalars = {f"train/{name}": value for name, value in record.items() if not isinstance(value, Mapping)}
            for group, values in record.items():
                if isinstance(values, Mapping):
                    scalars |= {f"{group}/{name}": value for name, value in values.items()}
            self._board.write(scalars, record["iteration"])

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _remember(self, record: Mapping[str, Any]) -> None:
        if record["mean_return"] is not None and math.isfinite(record["mean_return"]):
            self.returns[record["iteration"]] = record["mean_return"]

    def _drop_after(self, iteration: int) -> None:
        """A resumed run repeats the iterations since its checkpoint, and each must have one line."""
        if not self._path.exists():
            return
        with self._path.open("rb+") as file:
            kept = 0
            for line in file:
                try:
                    if (record := json.loads(line))["iteration"] > iteration:
                        break
                    self._remember(record)
                except (ValueError, KeyError, TypeError):  # cut off by a crash
                    break
                kept += len(line)
            file.truncate(kept)
