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
Repeats = Annotated[int, Range(at_least=1, at_most=10_000)]  # a greater one is a slip, and would seem to hang
Steps = Annotated[int, Range(at_least=1, at_most=10**18)]
Seed = Annotated[int, Range(at_least=0, at_most=2**63 - 1)]
Activation = Literal["elu", "relu", "silu", "tanh"]
Precision = Literal["float32", "bfloat16"]
Parameter = Literal[
    "friction", "restitution", "mass", "com", "inertia", "payload", "scale", "gravity",
    "stiffness", "damping", "motor_strength", "armature", "joint_damping", "joint_friction",
]  # fmt: skip
IDEAL_SENSOR: dict[str, Any] = {"noise": 0.0, "bias": 0.0, "delay": (0.0, 0.0)}  # of `ObservationSettings`


@dataclass(frozen=True)
class SimSettings:
    dt: Annotated[float, Range(at_least=1e-6, at_most=1)] = 0.005  # seconds per physics step
    decimation: Repeats = 4  # physics steps per control step
    gravity: tuple[Finite, Finite, Finite] = (0.0, 0.0, -9.81)  # m/s^2
    max_contacts: Count | None = None  # contact points per environment; null picks a number for the scene


@dataclass(frozen=True)
class EnvSettings:
    num_envs: Count = 1024  # parallel environments in training, for each rank
    # on a GPU, a new run doubles `num_envs` until the card is fully used, up to this limit; null turns that off.
    # Setting `num_envs` without this makes it null, and a run stores null once it has chosen
    max_gpu_envs: Count | None = 4096
    episode_length: Steps = 1000  # control steps until a time-out
    clip_actions: Positive | None = 1.0  # actions are clipped to plus or minus this; null for no clipping
    max_speed: Positive = 1000.0  # m/s or rad/s; a faster root or joint is a fault, and ends the episode
    # whether steps run as generated kernels. With null they do in training, evaluation and the adaptors, but not when
    # you call `step` yourself
    compile: bool | None = None


@dataclass(frozen=True)
class ObservationSettings:
    groups: tuple[str, ...] = ("actor", "critic")  # the groups that see the term; a new name adds a group
    scale: Finite = 1.0  # a factor on the term
    noise: NonNegative = 0.0  # uniform noise within plus or minus this, added before scaling; not for the critic
    bias: NonNegative = 0.0  # each episode, each number gets an offset within plus or minus this; otherwise like noise
    # s; each episode, the term lags by a time in this range, interpolated between control steps; not for the critic
    delay: tuple[NonNegative, NonNegative] = (0.0, 0.0)
    history: Repeats = 1  # how many steps are stacked, newest first; a reset zeroes the older ones


@dataclass(frozen=True)
class RandomizeSettings:
    """Exactly one of `scale`, `add` and `set` is given, as the ends of a uniform draw."""

    # what varies; null takes the entry's name. The first six belong to bodies, scale (a size) to an actor of one body,
    # gravity to all actors, and the rest to joints
    parameter: Parameter | None = None
    # the actor's name; null is the one with the most joints, and in a tie `robot` or else the first
    actor: str | None = None
    # a regular expression for links, or `$root`; null is all, or for a payload the root. A link's mass, com and
    # inertia include links fixed to it
    bodies: str | None = None
    dofs: str | None = None  # a regular expression for joints; null is all
    scale: tuple[NonNegative, NonNegative] | None = None  # the range of a factor on the nominal value
    add: tuple[Finite, Finite] | None = None  # the range of an offset from the nominal value
    set: tuple[Finite, Finite] | None = None  # the range of the value itself
    together: bool = False  # whether all the matching bodies or dofs share one draw
    # m; where a payload sits, in its link's frame; null is the link's centre of mass
    position: tuple[Finite, Finite, Finite] | None = None
    spread: tuple[NonNegative, NonNegative, NonNegative] | None = None  # m by which that place varies, either way
    # how far `train.auto_randomize` may widen the range; null is to four times its width
    limits: tuple[Finite, Finite] | None = None


@dataclass(frozen=True)
class SacSettings:
    buffer_steps: Count = 1000  # how many of its latest steps the replay buffer holds, for each environment
    # steps of each environment that the buffer must have taken before learning begins. A run that has lost its buffer
    # waits for up to a quarter of it
    warmup_steps: Count = 12
    return_steps: Annotated[int, Range(at_least=1, at_most=100)] = 3  # rewards that a target adds up, at most
    bins: Annotated[int, Range(at_least=2, at_most=256)] = 64  # the values among which a critic shares its belief
    pessimism: Fraction = 1.0  # 0 goes by the mean of the two critics, and 1 by the one that expects less
    # how far the target critics move towards the critics in each update
    target_rate: Annotated[float, Range(above=0, at_most=1)] = 0.06
    actor_interval: Count = 2  # the actor and the temperature take part in one of this many updates
    # the temperature is tuned until actions have the entropy of noise that is this share of `train.initial_noise`
    target_noise: Annotated[float, Range(at_least=0.01, at_most=1)] = 0.3
    # the correlation of an action's noise with that of the step before. Noise that lasts finds gaits sooner
    noise_persistence: Annotated[float, Range(at_least=0, at_most=0.99)] = 0.65
    # the policy that is played and exported averages the actor's weights over about this many iterations
    averaged_iterations: Count = 16
    initial_temperature: Positive = 0.1  # the first weight of entropy, relative to the largest rewards
    # actions are squashed into plus or minus this; null is `env.clip_actions`, or else 5 times `train.initial_noise`
    action_range: Positive | None = None


@dataclass(frozen=True)
class TrainSettings:
    # sac changes the defaults of some other settings. `vecrl distill` sets distill; resume a student with ppo to
    # fine-tune it
    algorithm: Literal["ppo", "sac", "distill"] = "ppo"
    max_iterations: Count = 500  # the run's total, even when resumed; no schedule depends on it
    rollout_steps: Count = 16  # control steps collected per environment and iteration
    epochs: Repeats = 4  # passes over each rollout; SAC draws as many samples from its buffer instead
    minibatches: Count = 4  # the number of minibatches in each epoch
    # muon orthogonalises the momentum of each hidden layer's weights, and uses Adam for the other parameters. It needs
    # fewer samples on the legged tasks. A run can change this when it resumes
    optimizer: Literal["adam", "muon"] = "adam"
    # the type that layers compute in during training; parameters stay float32. bfloat16 is for large networks, on a GPU
    # or a CPU with AMX
    precision: Precision = "float32"
    learning_rate: Positive = 1e-3  # the initial learning rate, which `target_kl` then adapts
    # the KL divergence that an update aims for. After each one, the learning rate is multiplied by sqrt(target /
    # measured), by at most 1.5 either way, and stays within 1e-5 to 1e-2. null keeps the rate fixed
    target_kl: Positive | None = 0.01
    gamma: Fraction = 0.99  # the discount; a time-out is bootstrapped from the final observation
    gae_lambda: Fraction = 0.95  # the lambda of generalised advantage estimation
    clip_ratio: Positive = 0.2  # PPO clips the probability ratio to 1 plus or minus this
    entropy_weight: NonNegative = 0.001  # the weight of the entropy bonus in the loss
    value_weight: Positive = 1.0  # the weight of the value loss in the loss
    max_grad_norm: Positive = 1.0  # the gradient of all parameters together is clipped to this norm
    actor_layers: tuple[Count, ...] = (128, 64, 32)  # the sizes of the actor's hidden layers
    critic_layers: tuple[Count, ...] = (128, 64, 32)  # the sizes of the critic's hidden layers
    activation: Activation = "elu"  # after each hidden layer
    gru_size: Count | None = None  # the state size of a GRU for the policy, which a reset clears; null for none
    # whether the policy treats left and right alike. With null, a legged task does so wherever simulating both sides
    # shows that it can. With true, it is an error if it cannot. A run stores true or false once it has chosen
    symmetry: bool | None = None
    initial_noise: Positive = 1.0  # the initial standard deviation of actions, which is then learned
    normalize_observations: bool = True  # by running mean and variance, clipped at 10 deviations
    normalize_values: bool = True  # the critic's targets are scaled by their running mean and variance
    # starts `progress_buf` at random, so that time-outs are spread out; `mean_return` leaves those short episodes out
    stagger_episodes: bool = True
    # automatic domain randomisation: each end of each range under `randomize` moves out while the policy copes with it
    auto_randomize: bool = False
    cuda_graphs: bool = True  # on a GPU, replay each rollout and each update as one graph
    save_interval: Count = 100  # iterations between checkpoints; the last one is always saved
    # how many of the latest checkpoints to keep, besides the one with the best `mean_return`. null keeps all, as do
    # runs from before this setting existed
    keep_checkpoints: Count | None = 3
    # the episodes of the evaluation with which a run ends, at most `play.num_envs`; null for no evaluation
    evaluation_envs: Count | None = 64
    max_fault_rate: Fraction = 1e-4  # the share of steps that may be faults; a run that stays above it stops
    sac: SacSettings = SacSettings()  # what only SAC has


@dataclass(frozen=True)
class CameraSettings:
    actor: str | None = None  # the actor that the camera looks at; null is the robot
    # whether the camera moves with that actor. If so, `pos` and `look_at` are offsets from it, along the world's axes.
    # If not, they are points in the world
    follow: bool = True
    pos: tuple[Finite, Finite, Finite] | None = None  # m; where the camera is. null picks a place that shows the actor
    look_at: tuple[Finite, Finite, Finite] | None = None  # m; the point in the middle of the picture; null is the actor
    # the field of view across the shorter side of a video, and from top to bottom in the viewer, in radians
    fov: Annotated[float, Range(at_least=0.01, at_most=3)] = 0.5934


@dataclass(frozen=True)
class TrialSettings:
    seconds: Positive = 10.0  # of each episode; an evaluation whose own episodes are shorter leaves the trial out
    task: dict[str, Any] = field(default_factory=dict)  # task settings that it pins, over those of the evaluation
    metrics: tuple[str, ...] = ()  # those that the evaluation takes from it; a task with none of them has no trial


@dataclass(frozen=True)
class PlaySettings:
    num_envs: Count = 1024  # environments in an evaluation; each runs one episode
    # control steps until a time-out; null is `env.episode_length` in the task's YAML, or else the run's
    episode_length: Steps | None = None
    seed: Seed = 0  # the seed of the environments in an evaluation
    observation_noise: bool = False  # whether the run's noise, bias and delay of observations stay on
    randomize: bool = False  # whether the run's randomisation stays on
    task: dict[str, Any] = field(default_factory=dict)  # task settings that evaluation pins, such as command ranges
    trials: dict[str, TrialSettings] = field(default_factory=dict)  # further short evaluations, by any name
    camera: CameraSettings = CameraSettings()  # for video, and the viewer's first view


@dataclass(frozen=True)
class Settings:
    seed: Seed = 0  # the seed of the environments, the networks and the exploration
    sim: SimSettings = SimSettings()  # the physics
    env: EnvSettings = EnvSettings()  # the environments
    task: Any = None  # the fields of the task's `Config`
    rewards: dict[str, Finite] = field(default_factory=dict)  # a weight for each reward term
    observations: dict[str, ObservationSettings] = field(default_factory=dict)  # options for each observation term
    randomize: dict[str, RandomizeSettings] = field(default_factory=dict)  # domain randomisation, by any name
    train: TrainSettings = TrainSettings()  # the learner and the run
    play: PlaySettings = PlaySettings()  # evaluation
