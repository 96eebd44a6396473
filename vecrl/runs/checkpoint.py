"""The checkpoint file: safetensors, with one JSON document in its metadata. Opening one runs no code."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from vecrl.assets.description import Asset
from vecrl.assets.world import World
from vecrl.config.convert import convert, plain
from vecrl.errors import RunError, VecrlError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TaskLayout:
    """What the networks were trained to see and do."""

    observations: dict[str, list[tuple[str, int, int]]]  # per group: (term, size, history)
    num_actions: int
    dof_names: dict[str, list[str]]  # per actor


@dataclass(frozen=True)
class Header:
    vecrl_version: str
    task: str  # the class's name
    task_file: str | None  # for the message that asks for it; None for a built-in task
    settings: dict[str, Any]
    layout: TaskLayout
    assets: dict[str, Asset | World]
    iteration: int
    env_steps: int
    seconds: float
    reward_weights: dict[str, float]
    curriculum: dict[str, Any]  # the task's plain Python values that training has changed
    recent_episodes: list[list[float]]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: Header
    tensors: dict[str, torch.Tensor]  # under learner/, task/ and statistics/


def write_checkpoint(checkpoint: Checkpoint) -> None:
    """The file appears whole or not at all."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in checkpoint.tensors.items()}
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
        partial.unlink(missing_ok=True)
        raise RunError(f"Cannot write {checkpoint.path}: {error.strerror}. Earlier checkpoints are whole.") from None


def read_checkpoint(path: Path) -> Checkpoint:
    remedy = "Give a run folder, or a .safetensors file from its checkpoints folder."
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            version = metadata.get("format_version", "")
            if "vecrl" not in metadata or not version.isdecimal():
                raise VecrlError(f"{path} was not written by vecrl. {remedy}")
            if int(version) > FORMAT_VERSION:
                raise VecrlError(
                    f"{path} has format {version}, and this vecrl reads up to {FORMAT_VERSION}. Upgrade it."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, OSError) as error:
        raise VecrlError(f"{path} is cut off, or is not a checkpoint ({error}). {remedy}") from None
    try:
        return Checkpoint(path, convert(Header, json.loads(metadata["vecrl"]), "header"), tensors)
    except (ValueError, VecrlError) as error:
        raise VecrlError(f"{path} is damaged ({error}). Use another checkpoint of the run.") from None
