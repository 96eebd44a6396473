"""The checkpoint file: safetensors, with one JSON document in its metadata. Opening one runs no code."""

import contextlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import safetensors
import safetensors.torch
import torch

from vecrl.assets.description import Asset
from vecrl.assets.soundness import check_asset
from vecrl.assets.world import World
from vecrl.config.convert import Range, convert, plain
from vecrl.config.settings import Finite, NonNegative
from vecrl.errors import RunError, VecrlError
from vecrl.runs.locations import with_paths, without_paths
from vecrl.runs.migration import from_format_1

FORMAT_VERSION = 2
BULK_FILE = "bulk.tensors"  # beside the checkpoints

Tally = Annotated[int, Range(at_least=0, at_most=2**53)]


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
    mode: str  # "python", or "graph" once it is replayed


@dataclass(frozen=True)
class Header:
    vecrl_version: str
    task: str  # the class's name
    task_file: str | None  # for the message that asks for it; None for a built-in task, and empty for a notebook's
    settings: dict[str, Any]
    layout: TaskLayout
    files: dict[str, str]  # for each file that the task loaded, the hash of its model
    models: dict[str, Asset | World]  # by that hash
    terrain_hash: str | None  # empty if there was no terrain, and None if that is not known
    stepping: Stepping | None
    iteration: Tally
    env_steps: Tally
    seconds: NonNegative
    reward_weights: dict[str, Finite]
    curriculum: dict[str, Any]  # the task's plain Python values that training has changed
    recent_episodes: list[tuple[float, float, float]]
    learner: LearnerRecord

    @property
    def assets(self) -> dict[str, Asset | World]:
        return {file: self.models[digest] for file, digest in self.files.items()}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: Header
    # Under learner/, teacher/, task/ and statistics/; the last two again under rank_N/.
    tensors: dict[str, torch.Tensor]


def write_checkpoint(checkpoint: Checkpoint, bulk: dict[str, torch.Tensor]) -> None:
    """`bulk` replaces that of the run's earlier checkpoints."""
    path = checkpoint.path
    try:
        path.parent.mkdir(exist_ok=True)
        header = json.dumps(without_paths(plain(checkpoint.header), path))
        _write_whole(path, checkpoint.tensors, {"format_version": str(FORMAT_VERSION), "vecrl": header})
        if bulk:
            _write_whole(path.with_name(BULK_FILE), bulk, {"checkpoint": path.name})
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}. Earlier checkpoints are whole.") from None


def _write_whole(path: Path, tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> None:
    """The file appears whole or not at all."""
    copies = {k: v.detach().to("cpu", memory_format=torch.contiguous_format, copy=True) for k, v in tensors.items()}
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.write(safetensors.torch.save(copies, metadata))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_checkpoint(path: Path) -> Checkpoint:
    remedy = "Give a run folder, or a .safetensors file from its checkpoints folder."
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            version = metadata.get("format_version", "")
            if "vecrl" not in metadata or not re.fullmatch("[1-9][0-9]{0,8}", version):
                raise VecrlError(f"{path} was not written by vecrl. {remedy}")
            if int(version) > FORMAT_VERSION:
                raise VecrlError(
                    f"{path} has format {version}, and this vecrl reads up to {FORMAT_VERSION}. Upgrade it."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, OSError, RuntimeError, ValueError) as error:
        raise VecrlError(f"{path} is cut off, or is not a checkpoint ({error}). {remedy}") from None
    try:
        stored = convert(dict[str, Any], json.loads(metadata["vecrl"]), "header")
        header = convert(Header, from_format_1(stored) if version == "1" else with_paths(stored, path), "header")
        _check(header, tensors)
    except (ValueError, KeyError, AttributeError, RecursionError, VecrlError) as error:
        raise VecrlError(f"{path} is damaged ({error}). Use another checkpoint of the run.") from None
    return Checkpoint(path, header, tensors)


def read_bulk(checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    """Only a run's latest checkpoint has any."""
    path = checkpoint.path.with_name(BULK_FILE)
    with contextlib.suppress(safetensors.SafetensorError, OSError), safetensors.safe_open(path, "pt") as file:
        if file.metadata() == {"checkpoint": checkpoint.path.name}:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    return {}


def _check(header: Header, tensors: dict[str, torch.Tensor]) -> None:
    for loaded in header.assets.values():
        for asset in loaded.assets if isinstance(loaded, World) else [loaded]:
            check_asset(asset)
    for name, tensor in tensors.items():
        if name.startswith(("learner/", "teacher/", "statistics/memory", "task/observations/")) and not (
            tensor.dtype in (torch.float32, torch.int64) and tensor.isfinite().all()
        ):
            raise VecrlError(f"{name} does not hold finite numbers")
