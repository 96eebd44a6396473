"""The checkpoint file: safetensors, with one JSON document in its metadata. Opening one runs no code."""

import contextlib
import functools
import hashlib
import json
import os
import re
import zlib
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from vecrl.assets.description import Asset
from vecrl.assets.loading import Model
from vecrl.assets.soundness import check_asset
from vecrl.assets.world import World
from vecrl.config.convert import Range, convert, plain
from vecrl.config.settings import Finite, NonNegative
from vecrl.errors import VecrlError
from vecrl.runs.locations import with_paths, without_paths
from vecrl.runs.migration import from_format_1
from vecrl.support.files import patiently

FORMAT_VERSION = 2
TENSOR = "$tensor"
BULK_FILE = "bulk.tensors"  # beside the checkpoints

Tally = Annotated[int, Range(at_least=0, at_most=2**53)]


class DamagedCheckpointError(VecrlError):
    """Another checkpoint of the same run may be whole."""


@dataclass(frozen=True)
class TaskLayout:
    """What the networks were trained to see and do."""

    observations: dict[str, list[tuple[str, int, int]]]  # per group: (term, size, history)
    num_actions: int
    dof_names: dict[str, list[str]]  # per actor


@dataclass(frozen=True)
class TeacherLayout:
    """What a student needs to rebuild its teacher's actor."""

    train: dict[str, Any]  # its settings
    observations: list[tuple[str, int, int]]
    own_actor: bool


@dataclass(frozen=True)
class LearnerRecord:
    """What a learner needs, other than tensors and settings."""

    own_actor: bool = False  # whether it came from create_learner_network
    teacher: TeacherLayout | None = None


@dataclass(frozen=True)
class Stepping:
    """How the task's step was run, for the record."""

    device: str  # "cpu" or "cuda"
    mode: str  # "python", "compiled", or "graph" once that is replayed


@dataclass(frozen=True)
class Sources:
    """Hashes of what the task's files said, by which an edit is noticed."""

    code: dict[str, str]  # by definition
    yaml: dict[str, str]  # by dotted key
    robot_yamls: dict[str, dict[str, str]]  # by path, and then by key


@dataclass(frozen=True)
class Header:
    vecrl_version: str
    task: str  # the class's name
    task_file: str | None  # for the message that asks for it; None for a built-in task, and empty for a notebook's
    settings: dict[str, Any]
    layout: TaskLayout
    files: dict[str, str]  # for each file that the task loaded, the hash of its model
    models: dict[str, Model]  # by that hash
    terrain_hash: str | None  # empty if there was no terrain, and None if that is not known
    stepping: Stepping | None
    iteration: Tally
    env_steps: Tally
    seconds: NonNegative
    reward_weights: dict[str, Finite]
    learner: LearnerRecord
    sources: Sources | None = None
    # Only older checkpoints fill these. The first has the task's plain values, which are now under carried/.
    curriculum: dict[str, Any] = field(default_factory=dict)
    recent_episodes: list[tuple[float, float, float]] = field(default_factory=list)

    @property
    def assets(self) -> dict[str, Model]:
        return {file: self.models[digest] for file, digest in self.files.items()}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: Header
    # Under learner/ and teacher/, and under task/, statistics/, carried/ and scene/, which come again under rank_N/.
    tensors: dict[str, torch.Tensor]


def hash_of(model: Model) -> str:
    tables: dict[str, torch.Tensor] = {}
    text = json.dumps(_arrays_into(tables, model, "")).encode()
    return hashlib.sha256(b"".join([text, *(table.numpy().tobytes() for table in tables.values())])).hexdigest()


def write_checkpoint(checkpoint: Checkpoint, bulk: dict[str, torch.Tensor]) -> None:
    """`bulk` replaces that of the run's earlier checkpoints."""
    path = checkpoint.path
    path.parent.mkdir(exist_ok=True)
    header, tensors = without_paths(plain(replace(checkpoint.header, models={})), path), dict(checkpoint.tensors)
    header["models"] = _arrays_into(tensors, checkpoint.header.models, "models")
    _write_whole(path, tensors, {"format_version": str(FORMAT_VERSION), "vecrl": json.dumps(header)})
    if bulk:
        _write_whole(path.with_name(BULK_FILE), bulk, {"checkpoint": path.name})


def _write_whole(path: Path, tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> None:
    """The file appears whole or not at all."""
    copies = {k: v.detach().to("cpu", memory_format=torch.contiguous_format, copy=True) for k, v in tensors.items()}
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.write(safetensors.torch.save(copies, metadata | {"crc32": _checksum(copies)}))
            file.flush()
            os.fsync(file.fileno())
        patiently(lambda: partial.replace(path))
    finally:
        partial.unlink(missing_ok=True)


def read_checkpoint(path: Path) -> Checkpoint:
    remedy = "Give a run folder, or a .safetensors file from its checkpoints folder."
    try:
        path.open("rb").close()  # safetensors would call any refusal a missing file
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            version = metadata.get("format_version", "")
            if "vecrl" not in metadata or not re.fullmatch("[1-9][0-9]{0,8}", version):
                raise DamagedCheckpointError(f"{path} was not written by vecrl. {remedy}")
            if int(version) > FORMAT_VERSION:
                raise VecrlError(
                    f"{path} has format {version}, and this vecrl reads up to {FORMAT_VERSION}. Upgrade it."
                )
            tensors = _tensors_of(file)
    except PermissionError as error:
        raise VecrlError(f"Cannot read {path}: {error.strerror}.") from None
    except (safetensors.SafetensorError, OSError, RuntimeError, ValueError) as error:
        raise DamagedCheckpointError(f"{path} is cut off, or is not a checkpoint ({error}). {remedy}") from None
    try:
        checksum = _checksum(tensors)
        stored = json.loads(metadata["vecrl"], object_hook=functools.partial(_array_from, tensors))
        header = convert(Header, from_format_1(stored) if version == "1" else with_paths(stored, path), "header")
        _check(header, tensors)
        if metadata.get("crc32", checksum) != checksum:
            raise VecrlError("its tensors do not match their checksum")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, VecrlError) as error:
        raise DamagedCheckpointError(f"{path} is damaged ({error}). Use another checkpoint of the run.") from None
    return Checkpoint(path, header, tensors)


def read_bulk(checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    """Only a run's latest checkpoint has any. A file that is damaged gives none."""
    path = checkpoint.path.with_name(BULK_FILE)
    with contextlib.suppress(safetensors.SafetensorError, OSError), safetensors.safe_open(path, "pt") as file:
        if (metadata := file.metadata() or {}).get("checkpoint") == checkpoint.path.name:
            tensors = _tensors_of(file)
            return tensors if metadata.get("crc32") == _checksum(tensors) else {}
    return {}


def _tensors_of(file: Any) -> dict[str, torch.Tensor]:
    """Copies, since a tensor that is mapped to a file would crash the process if that were overwritten."""
    return {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].view(-1).view(torch.uint8).numpy().data, checksum)
    return str(checksum)


def _arrays_into(tensors: dict[str, torch.Tensor], value: Any, name: str) -> Any:
    """Returns plain data, with the name of a tensor for each table of numbers, such as a height field or a hull."""
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, dict):
        return {key: _arrays_into(tensors, item, f"{name}/{key}") for key, item in value.items()}
    if not isinstance(value, tuple):
        return plain(value)
    if value and all(
        isinstance(row, tuple) and len(row) == len(value[0]) and {*map(type, row)} == {float} for row in value
    ):
        tensors[name] = torch.from_numpy(np.array(value))
        return {TENSOR: name}
    return [_arrays_into(tensors, item, f"{name}/{index}") for index, item in enumerate(value)]


def _array_from(tensors: dict[str, torch.Tensor], entry: dict[str, Any]) -> Any:
    return tensors.pop(entry[TENSOR]).tolist() if entry.keys() == {TENSOR} else entry


def _check(header: Header, tensors: dict[str, torch.Tensor]) -> None:
    for loaded in header.assets.values():
        for asset in loaded.assets if isinstance(loaded, World) else [loaded]:
            if isinstance(asset, Asset):
                check_asset(asset)
    for name, tensor in tensors.items():
        if name.startswith(("learner/", "teacher/", "statistics/memory", "task/observations/")) and not (
            tensor.dtype in (torch.float32, torch.int64) and tensor.isfinite().all()
        ):
            raise VecrlError(f"{name} does not hold finite numbers")
