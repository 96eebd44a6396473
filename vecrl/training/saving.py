"""A training's state, to and from a checkpoint."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import vecrl
from vecrl.config.convert import plain
from vecrl.env.loader import file_of_class, is_built_in
from vecrl.env.task import runtime_of
from vecrl.errors import VecrlError
from vecrl.learn.learner import Tensors, section
from vecrl.learn.networks import SHAPING
from vecrl.runs.checkpoint import Checkpoint, Header, LearnerRecord, Stepping, read_bulk, write_checkpoint
from vecrl.runs.loader import POLICY_STATE, SavedRun, check_layout, layout_of, terrain_hash, unfit_networks
from vecrl.runs.migration import by_hash
from vecrl.runs.python_state import python_values
from vecrl.training.training import Training

logger = logging.getLogger(__name__)


def save(training: Training, path: Path) -> None:
    """Every rank must call it."""
    parts = {"learner": training.learner.state_dict()}
    episodes = training.life_table.state_dict() | training.learner.episode_state()
    own = {"task": training.task.state_dict(), "statistics": episodes}
    on_host = {part: {name: tensor.cpu() for name, tensor in state.items()} for part, state in own.items()}
    for rank, theirs in enumerate(training.peers.gather(on_host)):
        parts |= {_rank_prefix(rank) + part: state for part, state in theirs.items()}
    if training.peers.rank == 0:
        _write(training, path, parts, training.learner.bulk())


def rescue(training: Training, path: Path) -> bool:
    """After a failure, saves the last whole iteration's learning. The environments may be in mid-step."""
    learned = {} if path.exists() else training.last_sound_state()
    if learned:
        _write(training, path, {"learner": learned}, {})
    return bool(learned)


def restore(training: Training, saved: SavedRun, overridden: Collection[str]) -> None:
    """What training has adapted carries on, except where a key of `overridden` sets it anew."""
    task, learner, checkpoint, header = training.task, training.learner, saved.checkpoint, saved.header
    check_layout(checkpoint, task)
    before, now = saved.settings(), task.settings
    for name in (*SHAPING, "initial_noise"):
        if getattr(before.train, name) != getattr(now.train, name):
            raise VecrlError(f"train.{name} is part of the saved networks, so a resumed run cannot change it.")
    try:
        learner.load_state_dict(section(checkpoint.tensors, "learner"))
        for name, tensor in read_bulk(checkpoint).items():
            learner.bulk()[name].copy_(tensor)
    except (RuntimeError, KeyError):
        raise unfit_networks(checkpoint, task) from None
    learner.adapt_to_settings(before.train, "train.learning_rate" in overridden)
    for name, weight in header.reward_weights.items():
        if f"rewards.{name}" not in overridden and before.rewards.get(name) == now.rewards.get(name):
            task.reward_weights[name] = weight
    saved.restore_curriculum(task, overridden)
    training.iteration, training.env_steps, training.seconds = header.iteration, header.env_steps, header.seconds
    training.life_table.load_history(section(checkpoint.tensors, "statistics"))
    runtime_of(task).faults.steps.fill_(header.iteration * before.train.rollout_steps)

    # Saved state holds the gains and masses that `setup` chose, and would undo a change to the task's settings.
    known = header.settings.get("task", {}).keys() | {key.split(".")[1] for key in overridden if key[:5] == "task."}
    is_same_scene = (
        set(header.models.values()) == set(runtime_of(task).assets.assets.values())
        and header.terrain_hash in (None, terrain_hash(task))
        and _conditions(plain(before), known) == _conditions(training.first_settings, known)
    )
    if not section(checkpoint.tensors, "task"):
        logger.warning("This checkpoint was saved after a failure, so the environments start afresh.")
    elif not is_same_scene:
        logger.warning(
            "The number of environments, their settings, a robot or the terrain changed, so they start afresh."
        )
    else:
        _restore_environments(training, checkpoint)


def _restore_environments(training: Training, checkpoint: Checkpoint) -> None:
    prefix = _rank_prefix(training.peers.rank)
    if not (state := section(checkpoint.tensors, f"{prefix}task")):
        return  # the run had fewer ranks
    if not training.teacher:  # a student that is fine-tuned has none any more
        state.pop(f"state/{POLICY_STATE}", None)
    training.learner.observe(training.task.load_state_dict(state))
    stored, live = section(checkpoint.tensors, f"{prefix}statistics"), training.learner.episode_state()
    try:
        training.life_table.load_episodes(stored, training.task.progress_buf)
        for name, tensor in live.items():
            tensor.copy_(stored[name].view_as(tensor))
    except (KeyError, RuntimeError):
        raise VecrlError(f"{checkpoint.path} is damaged: its statistics are not whole. Use another one.") from None


def _write(training: Training, path: Path, parts: dict[str, Tensors], bulk: Tensors) -> None:
    task, teacher, assets = training.task, training.teacher, runtime_of(training.task).assets.assets
    files = by_hash(plain(assets))["files"]
    header = Header(
        vecrl_version=vecrl.__version__,
        task=type(task).__name__,
        task_file=None if is_built_in(type(task)) else str(file_of_class(type(task)) or ""),
        settings=training.first_settings,
        layout=layout_of(task),
        files=files,
        models={digest: assets[file] for file, digest in files.items()},
        terrain_hash=terrain_hash(task),
        stepping=Stepping(task.device.type, "graph" if training.collect.is_replayed else "python"),
        iteration=training.iteration,
        env_steps=training.env_steps,
        seconds=training.seconds,
        reward_weights=task.reward_weights.copy(),
        curriculum={k: v for k, v in python_values(task).items() if v != training.first_values.get(k)},
        recent_episodes=[],
        learner=LearnerRecord(training.learner.has_own_actor, teacher.layout if teacher else None),
    )
    parts = parts | {"teacher": teacher.tensors if teacher else {}}
    tensors = {f"{part}/{name}": tensor for part, state in parts.items() for name, tensor in state.items()}
    write_checkpoint(Checkpoint(path, header, tensors), bulk)


def _conditions(settings: dict[str, Any], task_keys: Collection[str]) -> list[Any]:
    """What the environments' state depends on. A task's setting that is newer than a checkpoint has no say."""
    of_task = {key: value for key, value in settings["task"].items() if key in task_keys}
    return [settings["env"]["num_envs"], settings["sim"], settings["randomize"], of_task]


def _rank_prefix(rank: int) -> str:
    return f"rank_{rank}/" if rank else ""
