"""metrics.jsonl, TensorBoard, Weights & Biases, and the evaluation with which a run ends."""

import contextlib
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vecrl.errors import VecrlError
from vecrl.support.extras import import_extra
from vecrl.support.files import patiently

LOG_FILE, EVALUATION_FILE, WANDB_ID_FILE = "metrics.jsonl", "evaluation.json", "wandb_id.txt"


def as_json(record: Any) -> Any:
    """A copy that strict JSON can hold, in which a mean of no samples is None."""
    if isinstance(record, Mapping):
        return {name: as_json(item) for name, item in record.items()}
    if isinstance(record, list):
        return [as_json(item) for item in record]
    return None if isinstance(record, float) and not math.isfinite(record) else record


def flattened(record: Mapping[str, Any]) -> dict[str, Any]:
    """Under names such as train/mean_return and metrics/fall_rate."""
    scalars = {f"train/{name}": value for name, value in record.items() if not isinstance(value, Mapping)}
    for group, values in record.items():
        if isinstance(values, Mapping):
            scalars |= {f"{group}/{name}": value for name, value in values.items()}
    return scalars


def read_log(folder: Path) -> list[dict[str, Any]]:
    """The lines of a run's metrics.jsonl, up to any that a crash cut off."""
    lines = []
    with contextlib.suppress(OSError, ValueError), (folder / LOG_FILE).open("rb") as file:
        for line in map(json.loads, file):
            if not (isinstance(line, dict) and all(type(line.get(key)) is int for key in ("iteration", "env_steps"))):
                break
            lines.append(line)
    return lines


def write_evaluation(folder: Path, result: Mapping[str, Any]) -> None:
    (folder / EVALUATION_FILE).write_text(json.dumps(result, indent=1) + "\n", encoding="utf-8")
    figures = {name: result[name] for name in ("mean_return", "mean_length")} | result["metrics"]
    with contextlib.closing(_Board(folder)) as board:
        board.write({f"evaluation/{k}": v for k, v in figures.items() if v is not None}, result["iteration"])


def read_evaluation(folder: Path, iteration: int) -> dict[str, Any] | None:
    """None unless the training ended at that iteration."""
    with contextlib.suppress(OSError, ValueError):
        result = json.loads((folder / EVALUATION_FILE).read_bytes())
        return result if isinstance(result, dict) and result.get("iteration") == iteration else None
    return None


class _WeightsAndBiases:
    """A resumed run goes on under the same id. A plot against `iteration` may repeat those since its checkpoint."""

    def __init__(self, folder: Path, project: str, settings: Mapping[str, Any]) -> None:
        wandb, id_file = import_wandb(), folder / WANDB_ID_FILE
        known = id_file.read_text(encoding="utf-8").strip() if id_file.exists() else None
        where = {"project": project, "group": folder.parent.name, "name": folder.name, "dir": folder}
        options = wandb.Settings(console="off", quiet=True)
        try:
            self._run = wandb.init(**where, id=known, resume=known and "allow", config=settings, settings=options)
        except wandb.Error as error:
            remedy = "Run `wandb login`, set WANDB_MODE=offline, or leave --wandb out."
            raise VecrlError(f"Weights & Biases cannot start: {error} {remedy}") from None
        id_file.write_text(self._run.id, encoding="utf-8")
        self._run.define_metric("*", step_metric="train/iteration")

    def write(self, scalars: Mapping[str, float], _: int) -> None:
        self._run.log(dict(scalars))

    def close(self) -> None:
        self._run.finish(exit_code=int(sys.exception() is not None))


def import_wandb() -> Any:
    return import_extra("wandb", "--wandb", "wandb")


class _Board:
    """Writes one event for an iteration. Torch's writer makes one for each number, at a twentieth of a run's time.

    It writes at once, to a file that stays open: TensorBoard's thread would die of a full disk or a moved folder.
    """

    def __init__(self, folder: Path, first_iteration: int | None = None) -> None:
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        seconds, nanoseconds = divmod(time.time_ns(), 10**9)  # TensorBoard reads the files in the order of their names
        name = f"events.out.tfevents.{seconds}.{nanoseconds:09d}.{os.getpid()}"
        self._event, self._writer = Event, RecordWriter((folder / name).open("wb", buffering=0))
        self._add(Event(file_version="brain.Event:2"))
        if first_iteration:  # a resumed run repeats some iterations, and this has TensorBoard drop their old numbers
            self._add(Event(step=first_iteration, session_log=SessionLog(status=SessionLog.START)))

    def write(self, scalars: Mapping[str, float], iteration: int) -> None:
        event = self._event(step=iteration)
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=value)
        self._add(event)

    def close(self) -> None:
        self._writer.close()

    def _add(self, event: Any) -> None:
        event.wall_time = time.time()
        self._writer.write(event.SerializeToString())


class RunLog:
    def __init__(self, folder: Path, completed_iterations: int) -> None:
        self.folder = folder
        self.returns: dict[int, float] = {}  # the mean return of each iteration that has one
        self._drop_after(completed_iterations)
        (folder / EVALUATION_FILE).unlink(missing_ok=True)  # it would soon be of an older policy
        self._boards: list[_Board | _WeightsAndBiases] = [_Board(folder, completed_iterations + 1)]

    def add_wandb(self, project: str, settings: Mapping[str, Any]) -> None:
        self._boards.append(_WeightsAndBiases(self.folder, project, settings))

    def write(self, record: Mapping[str, Any]) -> None:
        with patiently(lambda: (self.folder / LOG_FILE).open("a", encoding="utf-8")) as file:
            file.write(json.dumps(as_json(record)) + "\n")
        self._remember(record)
        scalars = {name: value for name, value in flattened(record).items() if math.isfinite(value)}
        for board in self._boards:
            board.write(scalars, record["iteration"])

    def close(self) -> None:
        for board in self._boards:
            board.close()

    def _remember(self, record: Mapping[str, Any]) -> None:
        if record.get("mean_return") is not None and math.isfinite(record["mean_return"]):
            self.returns[record["iteration"]] = record["mean_return"]

    def _drop_after(self, iteration: int) -> None:
        """A resumed run repeats the iterations since its checkpoint, and each must have one line."""
        if not (path := self.folder / LOG_FILE).exists():
            return
        kept = list(itertools.takewhile(lambda record: record["iteration"] <= iteration, read_log(self.folder)))
        for record in kept:
            self._remember(record)
        with path.open("rb+") as file:
            file.truncate(sum(len(file.readline()) for _ in kept))
