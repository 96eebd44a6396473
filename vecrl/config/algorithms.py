"""What the choice of `train.algorithm` means for the other settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from vecrl.config.convert import plain
from vecrl.config.settings import TrainSettings
from vecrl.errors import VecrlError

SAC_SECTION = "with_sac"  # of a task's YAML: any settings, which hold only if the algorithm is SAC
NOT_FOR_SAC = (
    *("target_kl", "gae_lambda", "clip_ratio", "entropy_weight", "value_weight"),
    *("normalize_values", "precision", "gru_size"),
)
# In place of what a YAML has chosen for PPO.
SAC_DEFAULTS: dict[str, Any] = {
    "env": {"num_envs": 256, "max_gpu_envs": 4096},
    "train": {
        **{name: plain(getattr(TrainSettings, name)) for name in NOT_FOR_SAC},
        "max_iterations": 500,
        "rollout_steps": 4,
        "epochs": 16,
        "minibatches": 2,
        "optimizer": "muon",
        "learning_rate": 2.5e-3,
        "actor_layers": [128, 64],
        "critic_layers": [128, 128],
        "activation": "silu",
        "save_interval": 250,
    },
}


def layers_for_algorithm(files: Sequence[Mapping[str, Any]], overrides: Sequence[Mapping[str, Any]]) -> list[Any]:
    """The files as they hold under the chosen algorithm. SAC's defaults go under whichever layer chose it."""
    own = [{key: value for key, value in file.items() if key != SAC_SECTION} for file in files]
    choices = [_algorithm_of(layer) for layer in (*own, *overrides)]
    if next(filter(None, reversed(choices)), None) != "sac":
        return own
    first, sections = choices.index("sac"), [file.get(SAC_SECTION) or {} for file in files]
    if not all(isinstance(section, Mapping) for section in sections):
        raise VecrlError(f"{SAC_SECTION} is a section. Put settings under it, as in train: {{max_iterations: 1000}}.")
    later = [layer for pair in zip(own[first:], sections[first:], strict=True) for layer in pair]
    return [*own[:first], SAC_DEFAULTS, *sections[:first], *later]


def check_algorithm(train: TrainSettings, resumed: TrainSettings | None, donor: Mapping[str, Any] | None) -> None:
    """`resumed` are the settings of a run that goes on, and `donor` the stored ones of a run to start from."""
    earlier = resumed.algorithm if resumed else _algorithm_of(donor) if donor else train.algorithm
    if (earlier == "sac") != (train.algorithm == "sac"):
        remedy = "Train afresh" + ", or turn the SAC run into one for PPO with vecrl distill" * (earlier == "sac")
        raise VecrlError(
            f"That run was trained with {earlier or 'ppo'}, and {train.algorithm} has other networks. {remedy}."
        )
    before = resumed or TrainSettings()
    if train.algorithm == "sac":
        for name in (name for name in NOT_FOR_SAC if getattr(train, name) != getattr(before, name)):
            raise VecrlError(f"train.{name} has no effect on SAC. Leave it out, or train with PPO.")
        return
    for name in (name for name, value in vars(train.sac).items() if value != getattr(before.sac, name)):
        raise VecrlError(
            f"train.sac.{name} acts only with train.algorithm=sac. Add that, or in a task's YAML, move it under "
            f"'{SAC_SECTION}'."
        )


def _algorithm_of(layer: Mapping[str, Any]) -> Any:
    return train.get("algorithm") if isinstance(train := layer.get("train"), Mapping) else None
