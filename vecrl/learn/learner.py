"""What the training loop knows of a learning algorithm."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import torch

from vecrl.config.settings import TrainSettings
from vecrl.errors import VecrlError
from vecrl.learn.policy import Networks, Policy
from vecrl.learn.rollout import Env, Observations
from vecrl.learn.symmetry import Mirrors

Tensors = dict[str, torch.Tensor]


class Phase(NamedTuple):
    """What it takes to replay `collect` or `update` as a CUDA graph."""

    generator: torch.Generator  # of all its random numbers
    outputs: Sequence[torch.Tensor]  # by which a replay is judged


class Learner(Protocol):
    """`collect` and `update` must never wait for a GPU, and must keep all their state in place."""

    collecting: Phase
    updating: Phase
    has_own_actor: bool  # from the task's `create_learner_network`
    needs_torchs_threads: bool  # or else all of its torch calls on a CPU are small
    # Live: the last update's outlier, or 0, in each column of the actor's, the critic's, and then the reward.
    outliers: torch.Tensor

    @property
    def networks(self) -> Networks: ...

    def begin(self, iteration: int) -> None:
        """Seeds the generators."""

    def collect(self, env: Env) -> None:
        """Takes `train.rollout_steps` steps."""

    def update(self) -> Tensors:
        """Returns numbers for the log."""

    def reclaim_parameters(self) -> None:
        """Runs before each phase, outside any graph, since a task's hook may have moved its own module's parameters."""

    def observe(self, observations: Observations, restarted: torch.Tensor | None = None) -> None:
        """The environments were changed between iterations. Those of the mask have begun a new episode."""

    def state_dict(self) -> Tensors:
        """Live views of all that was learned."""

    def episode_state(self) -> Tensors:
        """Live views of what belongs to the episodes under way, with the environment first."""

    def bulk(self) -> Tensors:
        """Live views of what is too large for every checkpoint, such as a replay buffer. A run keeps the latest."""

    def idle_iterations(self) -> int:
        """How many, at most, it will only collect before it learns. This waits for a GPU."""

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None: ...

    def forget_rewards(self) -> None:
        """After loading a state that was learned from other rewards."""

    def adapt_to_settings(self, before: TrainSettings, new_learning_rate: bool) -> None:
        """After loading a state that was learned under other settings."""

    def policy(self, clip_actions: float | None) -> Policy:
        """A copy of what it has learned so far."""

    def tie(self, mirrors: Mirrors | None) -> None:
        """Makes its new networks symmetric, and keeps them so; or with None, lets them go."""

    def breaks_ties(self) -> bool:
        """Whether networks that were loaded since `tie` are not symmetric."""


def seed_generators(seed: int, iteration: int, *generators: torch.Generator) -> None:
    """Seeding each iteration leaves no generator state to save, which would differ between devices."""
    digest = hashlib.sha256(f"{seed} {iteration}".encode()).digest()
    for index, generator in enumerate(generators):
        generator.manual_seed(int.from_bytes(digest[8 * index : 8 * index + 8], "little"))


def batch_size(settings: TrainSettings, num_envs: int) -> int:
    if settings.minibatches > (samples := num_envs * settings.rollout_steps):
        raise VecrlError(
            f"train.minibatches is {settings.minibatches}, but an iteration has only "
            f"{samples} samples. Lower it, or raise num_envs or train.rollout_steps."
        )
    return samples // settings.minibatches


def section(state: Mapping[str, torch.Tensor], prefix: str) -> Tensors:
    """The tensors named `prefix/...`, without the prefix."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in state.items() if name.startswith(f"{prefix}/")}
