"""Every setting, with its default.

Checkpoints store these by name. A setting that is added later must default to the behaviour that came before it;
a better value goes in the tasks' YAML files.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from vecrl.config.convert import Range

Finite = Annotated[float, Range()]
Positive = Annotated[float, Range(above=0)]
NonNegative = Annotated[float, Range(at_least=0)]
Fraction = Annotated[float, Range(at_least=0, at_most=1)]
Count = Annotated[int, Range(at_least=1)]
Seed = Annotated[int, Range(at_least=0, at_most=2**63 - 1)]
Activation = Literal["elu", "relu", "silu", "tanh"]
Precision = Literal["float32", "bfloat16"]
Parameter = Literal[
    "friction", "mass", "com", "stiffness", "damping", "motor_strength", "armature", "joint_damping", "joint_friction"
]


@dataclass(frozen=True)
class SimSettings:
    dt: Positive = 0.005  # seconds per physics step
    decimation: Count = 4  # physics steps per control step
    gravity: tuple[Finite, Finite, Finite] = (0.0, 0.0, -9.81)
    max_contacts: Count | None = None  # per environment; unset is room for all that can occur


@dataclass(frozen=True)
class EnvSettings:
    num_envs: Count = 1024
    episode_length: Count = 1000  # control steps until a time-out
    clip_actions: Positive | None = 1.0  # every hook sees actions within plus or minus this
    max_speed: Positive = 1000.0  # m/s or rad/s; an environment with a faster root or joint has blown up


@dataclass(frozen=True)
class ObservationSettings:
    groups: tuple[str, ...] = ("actor", "critic")
    scale: Finite = 1.0
    noise: NonNegative = 0.0  # uniform within plus or minus this, before scaling; never for the critic
    history: Count = 1  # how many steps are stacked, newest first


@dataclass(frozen=True)
class RandomizeSettings:
    """Exactly one of `scale`, `add` and `set` is given, as the ends of a uniform draw."""

    parameter: Parameter | None = None  # unset is the entry's name
    actor: str | None = None  # unset is the first of those with the most joints
    bodies: str | None = None  # a pattern, or $root; unset is all
    dofs: str | None = None
    scale: tuple[NonNegative, NonNegative] | None = None
    add: tuple[Finite, Finite] | None = None
    set: tuple[Finite, Finite] | None = None
    together: bool = False  # one draw for all the bodies or dofs


@dataclass(frozen=True)
class TrainSettings:
    max_iterations: Count = 500
    rollout_steps: Count = 16  # per environment and iteration
    epochs: Count = 4
    minibatches: Count = 4  # per epoch
    optimizer: Literal["adam", "muon"] = "adam"  # muon is for the hidden layers; the rest follow Adam
    precision: Precision = "float32"  # of the layers in training; parameters stay float32
    learning_rate: Positive = 1e-3  # the first one, if target_kl is set
    target_kl: Positive | None = 0.01  # the learning rate adapts to keep each update near this
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    clip_ratio: Positive = 0.2
    entropy_weight: NonNegative = 0.001
    value_weight: Positive = 1.0
    max_grad_norm: Positive = 1.0
    actor_layers: tuple[Count, ...] = (128, 64, 32)
    critic_layers: tuple[Count, ...] = (128, 64, 32)
    activation: Activation = "elu"
    initial_noise: Positive = 1.0  # the standard deviation of actions
    normalize_observations: bool = True
    normalize_values: bool = True
    stagger_episodes: bool = True  # shorten each first episode at random, so that time-outs do not come all at once
    cuda_graphs: bool = True  # on a GPU, replay each rollout and each update as one graph
    save_interval: Count = 100  # iterations between checkpoints
    keep_checkpoints: Count | None = 3  # the latest, beside the best; unset keeps all
    max_fault_rate: Fraction = 1e-4  # of steps; a run that stays above it stops


@dataclass(frozen=True)
class PlaySettings:
    num_envs: Count = 1024
    episode_length: Count | None = None  # unset is env.episode_length as the task's YAML gives it
    seed: Seed = 0
    observation_noise: bool = False
    randomize: bool = False
    task: dict[str, Any] = field(default_factory=dict)  # task settings that evaluation pins


@dataclass(frozen=True)
class Settings:
    seed: Seed = 0
    sim: SimSettings = SimSettings()
    env: EnvSettings = EnvSettings()
    task: Any = None  # an instance of the task's Config
    rewards: dict[str, Finite] = field(default_factory=dict)
    observations: dict[str, ObservationSettings] = field(default_factory=dict)
    randomize: dict[str, RandomizeSettings] = field(default_factory=dict)
    train: TrainSettings = TrainSettings()
    play: PlaySettings = PlaySettings()
