"""Answers the settings of Isaac Gym, legged_gym and rl_games with what takes their place."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vecrl.config.convert import field_types
from vecrl.config.text import located

_NO_MEANING = "has no meaning here, since each environment has coordinates of its own. Remove it."
_FROM_TERMS = "follows from what the task returns and sets. Remove it."
_SENTENCES = {
    "physx": "is not needed: vecrl has one solver, which runs to a tolerance on every device. Remove the block. "
    "In its place, num_threads is --num_threads, use_gpu is --sim_device, and max_gpu_contact_pairs and the buffer "
    "sizes are sim.max_contacts. Solver types, iterations, offsets and bounce thresholds need nothing; for stiff "
    "contacts, lower sim.dt.",
    "flex": "is not needed: vecrl has one solver. Remove the block.",
    "substeps": "divides the step in Isaac Gym. Here sim.dt is the physics step itself: for Isaac Gym's "
    "dt and substeps, set sim.dt to dt / substeps and multiply sim.decimation by substeps.",
    "up_axis": "is always z. Remove it.",
    "physics_engine": "is always vecrl's own. Remove it.",
    "use_gpu_pipeline": "is always so: tensors live on --sim_device. Remove it.",
    "randomization_params": "becomes the entries of the section randomize.",
    "domain_rand": "becomes the entries of the section randomize.",
    "minibatch_size": "is train.minibatches, which counts them; or pass --minibatch_size.",
    "clipObservations": "is not needed: normalised observations are clipped at 10 deviations. Remove it.",
    "envSpacing": _NO_MEANING,
    "env_spacing": _NO_MEANING,
    "numObservations": _FROM_TERMS,
    "numActions": _FROM_TERMS,
}
_NEW_NAMES = {
    "env.num_envs": ("numEnvs",),
    "env.episode_length": ("episodeLength", "maxEpisodeLength"),
    "env.clip_actions": ("clipActions",),
    "sim.decimation": ("controlFrequencyInv",),
    "train.rollout_steps": ("horizon_length", "steps_num", "num_steps_per_env"),
    "train.epochs": ("mini_epochs", "num_learning_epochs"),
    "train.minibatches": ("num_mini_batches",),
    "train.max_iterations": ("max_epochs",),
    "train.target_kl": ("kl_threshold", "desired_kl"),
    "train.clip_ratio": ("e_clip", "clip_param"),
    "train.entropy_weight": ("entropy_coef",),
    "train.value_weight": ("critic_coef", "value_loss_coef"),
    "train.actor_layers": ("actor_hidden_dims",),
    "train.critic_layers": ("critic_hidden_dims",),
    "train.initial_noise": ("init_noise_std",),
}
ANSWERS = _SENTENCES | {old: f"is {new} here." for new, olds in _NEW_NAMES.items() for old in olds}


def refuse_isaac_keys(schema: type, layers: Sequence[Mapping[str, Any]]) -> None:
    """All at once, since a whole file of them is the usual case."""
    if found := [each for layer in layers for each in _foreign(schema, layer, "")]:
        lines = [f"{path} {ANSWERS[key]}" for path, key in found]
        many = "\n  ".join(["These are Isaac Gym's settings (see docs/from-isaac-gym.md):", *lines])
        raise located(found[0][1], many if lines[1:] else lines[0])


def _foreign(kind: Any, layer: Any, prefix: str) -> Iterator[tuple[str, str]]:
    """Looks only among keys that are no setting of ours. `kind` is None below such a key."""
    known = field_types(kind) if kind else {}
    for key, value in layer.items() if isinstance(layer, Mapping) else ():
        if key in ANSWERS and key not in known:
            yield f"{prefix}{key}", key
        elif key not in known or dataclasses.is_dataclass(known[key]):
            yield from _foreign(known.get(key), value, f"{prefix}{key}.")
