"""`Objective`, by objective.h."""

import torch
from torch import nn

from vecrl.compute.threads import kernel_threads
from vecrl.config.settings import TrainSettings
from vecrl.learn.cpu.dense import chunks, described
from vecrl.learn.cpu.jobs import Job, padded, struct
from vecrl.learn.networks import ActorCritic, linear_layers
from vecrl.learn.objective import Batch, Objective

SHARD_ROWS, MOST_SHARDS = 256, 32  # each shard of a minibatch has gradients of its own


class CpuObjective(Objective):
    def __init__(self, networks: ActorCritic, settings: TrainSettings, most_rows: int) -> None:
        threads, log_std = kernel_threads(), networks.log_std
        self._shards = min(-(-most_rows // SHARD_ROWS), MOST_SHARDS)
        self._passes = actor, critic = [
            _Forward(each, threads, self._shards) for each in (networks.actor, networks.critic)
        ]
        self._minibatch = struct(
            "Minibatch",
            actor=actor.network,
            critic=critic.network,
            log_std=log_std,
            log_std_gradient=log_std.grad,
            sums=padded(2 * self._shards, 1 + 2 * len(log_std)),
            inverse_stds=padded(threads, len(log_std)),
            **{name: getattr(settings, name) for name in ("clip_ratio", "value_weight", "entropy_weight")},
        )
        self._find_gradients = Job("FindGradients", threads, minibatch=self._minibatch)
        self._add_up = Job("AddUp", minibatch=self._minibatch)

    def means(self, observations: torch.Tensor) -> torch.Tensor:
        return self._passes[0](observations)

    def values(self, observations: torch.Tensor) -> torch.Tensor:
        return self._passes[1](observations)

    def add_gradients(self, batch: Batch, chosen: torch.Tensor, old_log_std: torch.Tensor) -> torch.Tensor:
        rows, losses = len(chosen), old_log_std.new_empty(len(self.LOSS_NAMES))
        shard_rows = max(-(-rows // self._shards), SHARD_ROWS)
        self._minibatch.set(chosen=chosen, rows=rows, shard_rows=shard_rows, old_log_std=old_log_std, **batch._asdict())
        for each in self._passes:
            each.pack()
        self._find_gradients(2 * -(-rows // shard_rows), 2 * rows // SHARD_ROWS)
        self._add_up(losses=losses)
        return losses


class _Forward:
    def __init__(self, network: nn.Sequential, threads: int, shards: int) -> None:
        self.network, self._linears = described(network.requires_grad_(False), threads, shards), linear_layers(network)
        self.pack, self._evaluate = Job("Pack", network=self.network), Job("Evaluate", threads, network=self.network)

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        assert inputs.shape[1:] == (self._linears[0].in_features,)
        outputs = inputs.new_empty(len(inputs), self._linears[-1].out_features)
        self.pack()
        self._evaluate(*chunks(len(inputs)), rows=len(inputs), inputs=inputs, outputs=outputs)
        return outputs
