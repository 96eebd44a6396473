"""`SoftLosses`, by soft.h."""

from typing import Any

import torch
from torch import nn

from vecrl.compute.threads import kernel_threads
from vecrl.config.settings import TrainSettings
from vecrl.learn.cpu.columns import scaling_of
from vecrl.learn.cpu.dense import CHUNK_ROWS, chunks, described
from vecrl.learn.cpu.jobs import Job, padded, struct
from vecrl.learn.cpu.objective import MOST_SHARDS
from vecrl.learn.sac import networks as soft
from vecrl.learn.sac.losses import Batch, Dials, SoftLosses

SHARD_ROWS = 256
TRAINED, PACKED = {"actor": 1, "critics": 2}, {"actor": 1, "critics": 4}  # networks; the targets follow the critics


class CpuSoftLosses(SoftLosses):
    def __init__(
        self, networks: soft.SoftNetworks, targets: nn.ModuleList, dials: Dials, settings: TrainSettings, rows: int
    ) -> None:
        super().__init__(networks, targets, dials, settings, rows)
        threads, self._rows, self._outputs = kernel_threads(), rows, 2 * networks.num_actions
        shard_rows = max(-(-rows // MOST_SHARDS), min(SHARD_ROWS, max(-(-rows // 2), CHUNK_ROWS)))
        self._shards = shards = -(-rows // shard_rows)

        def descriptions(modules: Any, shards: int) -> list[Any]:
            return [described(module, threads, shards) for module in modules]

        parts = {
            "actor": descriptions([networks.actor], shards),
            "critics": descriptions(networks.critics, shards),
            "targets": descriptions(targets, 0),
        }
        room = ("squashed", "spreads", "gates", "by_actions")
        self._batch = struct(
            "SoftBatch",
            **parts,
            **dials._asdict(),
            **{name: padded(threads * CHUNK_ROWS, networks.num_actions) for name in room},
            wanted=padded(threads * CHUNK_ROWS, settings.sac.bins),
            sums=padded(shards, 2),
            reach=networks.reach,
            rows=rows,
            shard_rows=shard_rows,
            num_actions=networks.num_actions,
            bins=settings.sac.bins,
            horizon=1 / (1 - settings.gamma),
            pessimism=settings.sac.pessimism,
            most_log_std=soft.MOST_LOG_STD,
            log_std_span=soft.LOG_STD_SPAN,
            log_std_shift=soft.LOG_STD_SHIFT,
            least_slope=soft.LEAST_SLOPE,
        )
        actor, critics, followers = parts.values()
        # A pass spoils the packed weights of the networks that it trains. Others change only between two updates, and
        # the actor then acts first.
        self._stale = {"actor", "critics"}
        self._packs = {
            "acting": Job("SoftPack", threads, networks=actor),
            "actor": Job("SoftPack", threads, networks=actor, trained=1),
            "critics": Job("SoftPack", threads, networks=critics + followers, trained=2),
        }
        self._packs["critics"].members.set(num_actions=networks.num_actions)
        self._evaluate = Job("Evaluate", threads, network=actor[0])
        self._gather = Job("SoftGather", threads, num_actions=networks.num_actions)
        self._passes = {
            part: (
                Job(job, threads, batch=self._batch),
                Job("SoftAddUp", threads, networks=parts[part], batch=self._batch, shards=shards),
            )
            for part, job in (("actor", "SoftActor"), ("critics", "SoftCritics"))
        }

    def actor_outputs(self, observations: torch.Tensor) -> torch.Tensor:
        outputs = observations.new_empty(len(observations), self._outputs)
        self._packs["acting"]()
        self._stale = {"actor", "critics"}
        self._evaluate(*chunks(len(outputs)), rows=len(outputs), inputs=observations, outputs=outputs)
        return outputs

    def gather(self, rows: torch.Tensor, first: torch.Tensor, last: torch.Tensor) -> tuple[torch.Tensor, ...]:
        actor, critic = self._networks.actor_normalizer, self._networks.critic_normalizer
        sizes = {"actions": self._networks.num_actions, "seen": len(actor.mean), "judged": len(critic.mean)}
        sizes |= {"next_seen": sizes["seen"], "next_judged": sizes["judged"]}
        tables = {name: rows.new_empty(len(first), size) for name, size in sizes.items()}
        self._gather.members.set(actor=scaling_of(actor), actor_size=sizes["seen"], first=first, last=last)
        self._gather.members.set(critic=scaling_of(critic), critic_size=sizes["judged"], **tables)
        self._gather(*chunks(len(first)), buffer=rows, rows=len(first))
        return tuple(tables.values())

    def add_critic_gradients(self, batch: Batch) -> torch.Tensor:
        return self._run("critics", batch)[0]

    def add_actor_gradients(self, batch: Batch) -> torch.Tensor:
        return self._run("actor", batch)

    def _run(self, part: str, batch: Batch) -> torch.Tensor:
        assert len(batch.rewards) == self._rows
        find_gradients, add_up = self._passes[part]
        self._batch.set(**batch._asdict())
        for each in self._stale:
            self._packs[each](PACKED[each], PACKED[each])
        self._stale = {part}
        find_gradients(self._shards, self._shards)
        means = batch.rewards.new_empty(2)
        add_up(TRAINED[part], TRAINED[part], means=means)
        return means
