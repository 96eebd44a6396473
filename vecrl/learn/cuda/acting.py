"""`Acting`, in two launches for each step."""

import itertools

import torch

from vecrl.learn.acting import Acting, Means
from vecrl.learn.cuda.flat import whole
from vecrl.learn.cuda.kernels.acting import TILE, finish_and_sample, store_and_begin
from vecrl.learn.memory import Memory
from vecrl.learn.networks import ActorCritic, activation_number, linear_layers
from vecrl.learn.rollout import Outcome, Rollout
from vecrl.sim.launch import Launch


class CudaActing(Acting):
    def __init__(self, networks: ActorCritic, rollout: Rollout, means: Means, memory: Memory | None) -> None:
        super().__init__(networks, rollout, means, memory)
        linears, log_std, (_, envs, count) = linear_layers(networks.actor), networks.log_std, rollout.actions.shape
        starts = list(itertools.accumulate((each.out_features for each in linears), initial=0))
        layers = [
            (each.in_features, each.out_features, each.weight.storage_offset(), each.bias.storage_offset(), start)
            for each, start in zip(linears, starts, strict=False)
        ]
        self._network = (
            whole(networks, log_std),
            torch.tensor(layers, dtype=torch.int32, device=log_std.device),
            activation_number(networks.actor),
            log_std.new_zeros(starts[-1], envs),
        )
        self._actions, self._scaling = log_std.new_zeros(count, envs).T, networks.actor_normalizer.scaling()
        widest = max(rollout.actor_observations.shape[2], rollout.critic_observations.shape[2])
        self._stored_tiles, self._summed_tiles = -(-widest // TILE), -(-linears[0].out_features // TILE)
        self._sample = [
            Launch(finish_and_sample, envs, *self._network, log_std, *rows, self._actions)
            for rows in zip(rollout.means, rollout.actions, rollout.log_probabilities, strict=True)
        ]

    def act(self, step: int, before: Outcome | None) -> torch.Tensor:
        if before is None:
            self._scaling = self._networks.actor_normalizer.scaling()
        self._store_and_begin(step, before, self._stored_tiles + self._summed_tiles)
        self._sample[step]()
        return self._actions

    def finish(self, steps: int, last: Outcome) -> None:
        self._store_and_begin(steps, last, self._stored_tiles)

    def _store_and_begin(self, step: int, before: Outcome | None, tiles: int) -> None:
        sources, tables = self._rollout.sources(before), []
        names = "actor_observations", "critic_observations", "final_critic_observations"
        for index, name in enumerate((*names, "rewards", "terminated", "truncated")):
            home = getattr(self._rollout, name)[step if index < 2 else step - 1]
            tables += [each if each.ndim == 2 else each[:, None] for each in (sources.get(name, home), home)]
        threads, has_ends = tiles * len(self._actions), int(before is not None)
        Launch(store_and_begin, threads, *tables, has_ends, self._stored_tiles, *self._scaling, *self._network)()
