"""Brings what older releases stored up to date, so that a stored run keeps its meaning when defaults change."""

import hashlib
import json
from typing import Any

# What a run meant by a setting that it did not store, since that setting did not exist yet. Those of `task` are by
# the class that has them.
BEFORE_THEY_EXISTED = {"train": {"keep_checkpoints": None, "symmetry": False}}
TASKS_BEFORE_THEY_EXISTED: dict[str, dict[str, Any]] = {
    "RobotConfig": {"joint_friction": 0.0, "reward_scales": {}, "wheels": ""},
    "Quadruped.Config": {
        **dict.fromkeys(("delay", "delay_spread", "push_speed", "command_standing", "command_spinning"), 0.0),
        **dict.fromkeys(("self_collision", "pause_clock", "gentle_swing"), False),
        **dict.fromkeys(("landing_cost", "stop_cost"), 0.0),
        "corner_speed": 1.0,
        "tracking_width": 0.5,
    },
}


def unstored_settings(task_config: type) -> dict[str, Any]:
    """The layer that goes under a run's stored settings."""
    layers = (TASKS_BEFORE_THEY_EXISTED.get(base.__qualname__, {}) for base in reversed(task_config.__mro__))
    known = getattr(task_config, "__dataclass_fields__", {})
    return BEFORE_THEY_EXISTED | {"task": {key: layer[key] for layer in layers for key in layer if key in known}}


def _by_hash(assets: dict[str, Any]) -> dict[str, Any]:
    """Takes plain models by file. Returns the header's `files` and `models`, which hold each model once."""
    files = {key: hashlib.sha256(json.dumps(model).encode()).hexdigest() for key, model in assets.items()}
    return {"files": files, "models": {files[key]: model for key, model in assets.items()}}


def from_format_1(header: dict[str, Any]) -> dict[str, Any]:
    """The tensors kept their names."""
    header = {**header}
    learner = {"own_actor": header.pop("own_actor", False), "teacher": header.pop("teacher", None)}
    models = _by_hash(header.pop("assets"))
    return header | models | {"learner": learner, "terrain_hash": None, "stepping": None}
