"""Every setting, with its default.

Checkpoints store these by name. A default may change freely. When you add a setting, give older runs the value that
keeps their meaning, in `runs/migration.py`.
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
    gravity: tuple[Finite, Finite, Finite] = (0.0, 0.0, -9.81)  # m/s^2
    max_contacts: Count | None = None  # contact points per environment; null is enough for most scenes


@dataclass(frozen=True)
class EnvSettings:
    num_envs: Count = 1024  # in training, for each rank
    # a new training on a GPU doubles `num_envs` until the card is full, up to this. A file, flag or override that
    # sets `num_envs` alone makes this null, and so does the run once it has chosen
    max_gpu_envs: Count | None = 4096
    episode_length: Count = 1000  # control steps until a time-out
    clip_actions: Positive | None = 1.0  # every hook sees actions within plus or minus this; null for no clip
    max_speed: Positive = 1000.0  # m/s or rad/s; an environment with a faster root or joint has blown up


@dataclass(frozen=True)
class ObservationSettings:
    groups: tuple[str, ...] = ("actor", "critic")  # other names make further groups
    scale: Finite = 1.0  # a factor on the term
    noise: NonNegative = 0.0  # uniform within plus or minus this, before scaling; never for the critic
    history: Count = 1  # how many steps are stacked, newest first; a reset zeroes the older ones


@dataclass(frozen=True)
class RandomizeSettings:
    """Exactly one of `scale`, `add` and `set` is given, as the ends of a uniform draw."""

    parameter: Parameter | None = None  # null is the entry's name; the first three are of bodies, the rest of joints
    actor: str | None = None  # null is the one with the most joints; of several, `robot` or else the first
    bodies: str | None = None  # a pattern, or `$root`; null is all. Masses and centres are those of merged bodies
    dofs: str | None = None  # a pattern; null is all
    scale: tuple[NonNegative, NonNegative] | None = None  # the range of a factor on the nominal value
    add: tuple[Finite, Finite] | None = None  # the range of what is added to it
    set: tuple[Finite, Finite] | None = None  # the range of the value itself
    together: bool = False  # one draw for all the bodies or dofs


@dataclass(frozen=True)
class TrainSettings:
    algorithm: Literal["ppo", "distill"] = "ppo"  # `vecrl distill` sets it; resume a student with ppo to fine-tune it
    max_iterations: Count = 500  # the run's total; no schedule depends on it
    rollout_steps: Count = 16  # per environment and iteration
    epochs: Count = 4  # passes over each rollout
    minibatches: Count = 4  # per epoch
    # muon moves each hidden layer along its momentum with the singular values made equal, and the rest by Adam.
    # It needs fewer samples on the legged tasks. A run can change this when it resumes
    optimizer: Literal["adam", "muon"] = "adam"
    # of the layers in training; parameters stay float32. bfloat16 is for large networks, on a GPU or a CPU with AMX
    precision: Precision = "float32"
    learning_rate: Positive = 1e-3  # the first one, if `target_kl` is set
    # after each update, the rate changes by the square root of this over the mean KL: at most 1.5 times,
    # and within 1e-5 to 1e-2. null keeps it fixed
    target_kl: Positive | None = 0.01
    gamma: Fraction = 0.99  # the discount; a time-out is bootstrapped from the final observation
    gae_lambda: Fraction = 0.95  # of the advantage estimates
    clip_ratio: Positive = 0.2  # of the surrogate loss
    entropy_weight: NonNegative = 0.001  # in the loss
    value_weight: Positive = 1.0  # in the loss
    max_grad_norm: Positive = 1.0  # of all parameters together
    actor_layers: tuple[Count, ...] = (128, 64, 32)  # the sizes of the hidden layers
    critic_layers: tuple[Count, ...] = (128, 64, 32)  # the sizes of the hidden layers
    activation: Activation = "elu"  # after each hidden layer
    gru_size: Count | None = None  # gives the policy a memory of this many numbers, which a reset clears
    initial_noise: Positive = 1.0  # the standard deviation of actions, which is then learned
    normalize_observations: bool = True  # by running mean and variance, clipped at 10 deviations
    normalize_values: bool = True  # by running mean and variance
    # starts `progress_buf` at random, so that time-outs are spread out; the first episodes in the log are short
    stagger_episodes: bool = True
    cuda_graphs: bool = True  # on a GPU, replay each rollout and each update as one graph
    save_interval: Count = 100  # iterations between checkpoints; the last one is always saved
    # the latest, beside the one with the best `mean_return`; null keeps all, as does a run that was saved without this
    keep_checkpoints: Count | None = 3
    max_fault_rate: Fraction = 1e-4  # the share of steps that may be faults; a run that stays above it stops


@dataclass(frozen=True)
class PlaySettings:
    num_envs: Count = 1024  # which is also the number of episodes
    episode_length: Count | None = None  # null is `env.episode_length` in the task's YAML, or else the run's
    seed: Seed = 0  # of the environments
    observation_noise: bool = False  # whether the run's noise stays on
    randomize: bool = False  # whether the run's randomisation stays on
    task: dict[str, Any] = field(default_factory=dict)  # task settings that evaluation pins, such as command ranges


@dataclass(frozen=True)
class Settings:
    seed: Seed = 0  # of the environments, the networks and the exploration
    sim: SimSettings = SimSettings()  # the physics
    env: EnvSettings = EnvSettings()  # the environments
    task: Any = None  # the fields of the task's `Config`
    rewards: dict[str, Finite] = field(default_factory=dict)  # a weight for each reward term
    observations: dict[str, ObservationSettings] = field(default_factory=dict)  # by term
    randomize: dict[str, RandomizeSettings] = field(default_factory=dict)  # by any name
    train: TrainSettings = TrainSettings()  # the learner and the run
    play: PlaySettings = PlaySettings()  # evaluation
