"""A training's state, to and from a checkpoint."""

import contextlib
import logging
from collections.abc import Collection
from operator import attrgetter
from pathlib import Path

import torch

import vecrl
from vecrl.assets.clip import Clips
from vecrl.config.convert import plain
from vecrl.env.loader import file_of_class, is_built_in
from vecrl.env.task import runtime_of
from vecrl.errors import VecrlError, abridged, printable
from vecrl.learn.learner import Tensors, section
from vecrl.learn.networks import SHAPING
from vecrl.learn.sac.networks import SAC_SHAPING
from vecrl.runs.checkpoint import (
    BULK_FILE,
    Checkpoint,
    Header,
    LearnerRecord,
    Stepping,
    hash_of,
    read_bulk,
    write_checkpoint,
)
from vecrl.runs.edits import PARAMETER, scene_changes, scene_digests, setting_changes
from vecrl.runs.loader import POLICY_STATE, SavedRun, check_layout, layout_of, terrain_hash, unfit_networks
from vecrl.training.training import Training

logger = logging.getLogger(__name__)

CONDITIONS = ("env.num_envs", "sim.", "randomize.", "observations.")  # beside `task`, what saved environments depend on


def save(training: Training, path: Path) -> None:
    """Every rank must call it."""
    task, parts = training.task, {"learner": training.learner.state_dict()}
    episodes = training.life_table.state_dict() | training.learner.episode_state()
    own = {"task": task.state_dict(), "statistics": episodes, "carried": runtime_of(task).carried.state_dict()}
    own["ranges"] = runtime_of(task).randomizer.ranges.state_dict()
    own["auto_randomize"] = adapter.state if (adapter := training.env.auto_randomize) else {}
    own["scene"] = {name: torch.tensor([*bytes.fromhex(each)]).byte() for name, each in scene_digests(task).items()}
    on_host = {part: {name: tensor.cpu() for name, tensor in state.items()} for part, state in own.items()}
    own_bulk, bulk = {name: tensor.cpu() for name, tensor in training.learner.bulk().items()}, Tensors()
    for rank, (theirs, their_bulk) in enumerate(training.peers.gather((on_host, own_bulk))):
        parts |= {_rank_prefix(rank) + part: state for part, state in theirs.items()}
        bulk |= {_rank_prefix(rank) + name: tensor for name, tensor in their_bulk.items()}
    if training.peers.rank == 0:
        _write(training, path, parts, bulk)


def rescue(training: Training, path: Path) -> bool:
    """After a failure, saves the last whole iteration's learning. The environments may be in mid-step."""
    learned = {} if path.exists() else training.last_sound_state()
    if learned:
        carried = runtime_of(training.task).carried
        try:
            values = {name: tensor.cpu() for name, tensor in carried.state_dict().items()}
        except RuntimeError:  # the GPU has failed
            values = carried.state_dict(reads_tensors=False)
        ranges = runtime_of(training.task).randomizer.ranges.state_dict()
        _write(training, path, {"learner": learned, "carried": values, "ranges": ranges}, _sound_bulk(training))
    return bool(learned)


def _sound_bulk(training: Training) -> Tensors:
    """None if a GPU has failed, or if other ranks hold parts of it."""
    with contextlib.suppress(RuntimeError):
        bulk = {name: tensor.cpu() for name, tensor in training.learner.bulk().items()}
        if training.peers.count == 1 and all(tensor.isfinite().all() for tensor in bulk.values()):
            return bulk
    return {}


def restore(training: Training, saved: SavedRun, overridden: Collection[str]) -> None:
    """What training has adapted carries on, except where a setting is now other than the run's."""
    task, learner, checkpoint, header = training.task, training.learner, saved.checkpoint, saved.header
    check_layout(checkpoint, task)
    before, now = saved.settings(), task.settings
    for name in (*SHAPING, "initial_noise", *(f"sac.{name}" for name in SAC_SHAPING)):
        if attrgetter(name)(before.train) != attrgetter(name)(now.train):
            raise VecrlError(f"train.{name} is part of the saved networks, so a resumed run cannot change it.")
    try:
        learner.load_state_dict(section(checkpoint.tensors, "learner"))
    except (RuntimeError, KeyError):
        raise unfit_networks(checkpoint, task) from None
    training.symmetry.adopt_learned_networks()
    learner.adapt_to_settings(before.train, "train.learning_rate" in overridden)
    training.iteration, training.env_steps, training.seconds = header.iteration, header.env_steps, header.seconds
    training.life_table.load_history(section(checkpoint.tensors, "statistics"))
    runtime_of(task).faults.steps.fill_(header.iteration * before.train.rollout_steps)

    settings = setting_changes(plain(before), training.first_settings)
    has_own = bool(section(checkpoint.tensors, f"{_rank_prefix(training.peers.rank)}task"))
    prefix = _rank_prefix(training.peers.rank) * has_own  # the run may have had fewer ranks
    differences = _changes_of_scene(training, saved, settings, overridden, prefix)
    changes = differences if has_own else []
    saved.restore_reward_weights(task)
    if lost := saved.restore_carried(task, settings, prefix, as_trained=False, same_envs=has_own and not changes):
        raise VecrlError(
            f"Training changed {abridged(lost)}, which no checkpoint can hold, so the run cannot go on as it was. "
            "Create each object in setup, and keep what changes in numbers, containers or tensors. "
            "Or start a new run from this one, with --init_from."
        )
    if of_rewards := [words for key, words in settings.items() if key.startswith("rewards.")]:
        learner.forget_rewards()
    _restore_bulk(training, checkpoint, differences + of_rewards)
    if has_own and not changes:
        _restore_environments(training, checkpoint)
        if adapter := training.env.auto_randomize:
            adapter.load_state_dict(section(checkpoint.tensors, f"{prefix}auto_randomize"))
        return
    if changes:
        logger.warning(
            "The saved environments no longer fit: %s changed, so they start afresh.", printable(", ".join(changes))
        )
    elif not section(checkpoint.tensors, "task"):
        logger.warning("This checkpoint was saved after a failure, so the environments start afresh.")
    if saved.carries_values:
        start_episodes(training)
    if learner.bulk():
        training.refresh_observations(all_are_new=True)


def start_episodes(training: Training) -> None:
    """The first ones were drawn before the task got its curriculum's values. They keep their staggered ages."""
    task = training.task
    ages = task.progress_buf.clone()
    with runtime_of(task).generators.active():
        task.reset()
    task.progress_buf = ages
    training.refresh_observations()


def _changes_of_scene(
    training: Training, saved: SavedRun, settings: dict[str, str], overridden: Collection[str], prefix: str
) -> list[str]:
    """Saved state holds the gains and masses that `setup` chose, and would undo a change to the task's settings."""
    task, header = training.task, saved.header
    # A task's setting that is newer than a checkpoint has no say.
    known = header.settings.get("task", {}).keys() | {key.split(".")[1] for key in overridden if key[:5] == "task."}
    changes = [
        words
        for key, words in settings.items()
        if key.startswith(CONDITIONS) or (key.startswith("task.") and key.split(".")[1] in known)
    ]
    then, now = set(header.models.values()), set(runtime_of(task).assets.assets.values())
    changed = {isinstance(model, Clips) for model in then ^ now}
    changes += ["the clips"] * (True in changed)
    stored = section(saved.checkpoint.tensors, f"{prefix}scene")
    if stored:
        parts = scene_changes(
            {name: each.numpy().tobytes().hex() for name, each in stored.items()}, scene_digests(task)
        )
        return changes + [part for part in parts if not (changes and part.endswith(PARAMETER))]
    changes += ["a robot"] * (False in changed)
    return changes + ["the terrain"] * (not prefix and header.terrain_hash not in (None, terrain_hash(task)))


def _restore_bulk(training: Training, checkpoint: Checkpoint, changes: list[str]) -> None:
    """A replay buffer holds what was seen and earned under the run's settings, so `changes` to them outdate it."""
    peers, live = training.peers, training.learner.bulk()
    if not live:
        return
    prefix, stored = _rank_prefix(peers.rank), peers.from_first({} if peers.rank else read_bulk(checkpoint))
    if changes:
        reason = f"{printable(', '.join(changes))} changed"
    elif any(prefix + name not in stored for name in live):
        reason = f"no whole {BULK_FILE} of this checkpoint lies beside it. A run keeps only that of its latest"
    elif any(stored[prefix + name].shape != tensor.shape for name, tensor in live.items()):
        reason = "its size changed"
    else:
        for name, tensor in live.items():
            tensor.copy_(stored[prefix + name])
        return
    logger.warning("The replay buffer starts empty, since %s.", reason)


def _restore_environments(training: Training, checkpoint: Checkpoint) -> None:
    prefix = _rank_prefix(training.peers.rank)
    state = section(checkpoint.tensors, f"{prefix}task")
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
    hashes = {key: hash_of(model) for key, model in {id(model): model for model in assets.values()}.items()}
    files = {file: hashes[id(model)] for file, model in assets.items()}
    header = Header(
        vecrl_version=vecrl.__version__,
        task=type(task).__name__,
        task_file=None if is_built_in(type(task)) else str(file_of_class(type(task)) or ""),
        settings=training.first_settings,
        layout=layout_of(task),
        files=files,
        models={digest: assets[file] for file, digest in files.items()},
        terrain_hash=terrain_hash(task),
        stepping=Stepping(task.device.type, training.step_mode),
        iteration=training.iteration,
        env_steps=training.env_steps,
        seconds=training.seconds,
        reward_weights=task.reward_weights.copy(),
        learner=LearnerRecord(training.learner.has_own_actor, teacher.layout if teacher else None),
        sources=runtime_of(task).sources,
    )
    parts = parts | {"teacher": teacher.tensors if teacher else {}}
    tensors = {f"{part}/{name}": tensor for part, state in parts.items() for name, tensor in state.items()}
    write_checkpoint(Checkpoint(path, header, tensors), bulk)


def _rank_prefix(rank: int) -> str:
    return f"rank_{rank}/" if rank else ""
