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

FORMAT_VERSION = 1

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
class Header:
    vecrl_version: str
    task: str  # the class's name
    task_file: str | None  # for the message that asks for it; None for a built-in task
    settings: dict[str, Any]
    layout: TaskLayout
    assets: dict[str, Asset | World]
    iteration: Tally
    env_steps: Tally
    seconds: NonNegative
    reward_weights: dict[str, Finite]
    curriculum: dict[str, Any]  # the task's plain Python values that training has changed
    recent_episodes: list[tuple[float, float, float]]
    own_actor: bool = False  # whether it came from create_learner_network
    teacher: TeacherLayout | None = None


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: Header
    # Under learner/, teacher/, task/ and statistics/; the last two again under rank_N/.
    tensors: dict[str, torch.Tensor]


def write_checkpoint(checkpoint: Checkpoint) -> None:
    """The file appears whole or not at all."""
    tensors = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in checkpoint.tensors.items()
    }
    metadata = {"format_version": str(FORMAT_VERSION), "vecrl": json.dumps(plain(checkpoint.header))}
    partial = checkpoint.path.with_suffix(".partial")
    try:
        partial.parent.mkdir(exist_ok=True)
        with partial.open("wb") as file:
            file.write(safetensors.torch.save(tensors, metadata))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(checkpoint.path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise RunError(f"Cannot write {checkpoint.path}: {error.strerror}. Earlier checkpoints are whole.") from None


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
        header = convert(Header, json.loads(metadata["vecrl"]), "header")
        _check(header, tensors)
    except (ValueError, RecursionError, VecrlError) as error:
        raise VecrlError(f"{path} is damaged ({error}). Use another checkpoint of the run.") from None
    return Checkpoint(path, header, tensors)


def _check(header: Header, tensors: dict[str, torch.Tensor]) -> None:
    for loaded in header.assets.values():
        for asset in loaded.assets if isinstance(loaded, World) else [loaded]:
            check_asset(asset)
    for name, tensor in tensors.items():
        if name.startswith(("learner/", "teacher/", "statistics/memory", "task/observations/")) and not (
            tensor.dtype in (torch.float32, torch.int64) and tensor.isfinite().all()
        ):
            raise VecrlError(f"{name} does not hold finite numbers")
