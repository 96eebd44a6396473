"""`Objective` for float32 on a CPU, as one kernel that Warp's own Clang compiles.

Torch's calls would send every layer's outputs through memory several times, and leave the loss to one thread. The
kernel's bits do not depend on the number of threads.
"""

import ctypes
import enum
import functools
from pathlib import Path
from typing import Any

import torch
import warp as wp
from torch import nn

from vecrl.compute.pool import shared_pool
from vecrl.compute.warp_runtime import record_launch, start_warp
from vecrl.config.settings import TrainSettings
from vecrl.learn.networks import ActorCritic
from vecrl.learn.objective import Batch, Objective, kl_divergence

SHARD_ROWS, MOST_SHARDS = 256, 32  # each shard of a minibatch has gradients of its own
# These repeat the headers.
CHUNK_ROWS, WIDE, LINE_FLOATS = 64, 32, 16
ACTIVATIONS: list[type] = [nn.ELU, nn.ReLU, nn.SiLU, nn.Tanh]


class Job(enum.IntEnum):
    PACK, RUN_ACTOR, RUN_CRITIC, FIND_GRADIENTS, ADD_UP = range(5)


def _struct(*groups: tuple[Any, str]) -> Any:
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


_Matrix = _struct((ctypes.c_void_p, "data"), (ctypes.c_int64, "stride"))
_Layer = _struct(
    (ctypes.c_int64, "inputs outputs"),
    (ctypes.c_void_p, "weight bias weight_gradient bias_gradient"),
    (_Matrix, "by_input by_output x y slopes gradients"),
)
_Network = _struct((ctypes.c_int64, "activation depth"), (ctypes.POINTER(_Layer), "layers"))
_Plan = _struct(
    (ctypes.c_int64, "job rows shard_rows next_shard next_worker"),
    (_Network, "actor critic"),
    (ctypes.c_void_p, f"{' '.join(Batch._fields)} chosen outputs log_std inverse_std"),
    (_Matrix, "sums"),
    (ctypes.c_float, "clip_ratio value_weight"),
)


class CpuObjective:
    """The networks' parameters and their gradients must stay where they are."""

    LOSS_NAMES = Objective.LOSS_NAMES

    def __init__(self, networks: ActorCritic, settings: TrainSettings, most_rows: int) -> None:
        assert networks.log_std.dtype == torch.float32
        self._networks, self._settings = networks, settings
        self._threads, self._shards = torch.get_num_threads(), min(-(-most_rows // SHARD_ROWS), MOST_SHARDS)
        self._memory: list[torch.Tensor] = []
        self._plan = _Plan(
            actor=self._network(networks.actor),
            critic=self._network(networks.critic),
            sums=self._matrix(self._shards, 2 + 2 * len(networks.log_std)),
            clip_ratio=settings.clip_ratio,
            value_weight=settings.value_weight,
        )
        self._sums = self._memory[-1]
        address = wp.uint64(ctypes.addressof(self._plan))
        self._launch = record_launch("the learner", _kernel(), 1, [address], "cpu").launch

    def means(self, observations: torch.Tensor) -> torch.Tensor:
        return self._evaluate(Job.RUN_ACTOR, self._plan.actor, "actor_observations", observations)

    def values(self, observations: torch.Tensor) -> torch.Tensor:
        return self._evaluate(Job.RUN_CRITIC, self._plan.critic, "critic_observations", observations)

    def add_gradients(self, batch: Batch, chosen: torch.Tensor, old_log_std: torch.Tensor) -> torch.Tensor:
        log_std, rows = self._networks.log_std, len(chosen)
        shard_rows = max(-(-rows // self._shards), SHARD_ROWS)
        tensors = batch._asdict() | {"chosen": chosen, "log_std": log_std, "inverse_std": (-log_std).exp()}
        self._share_out(Job.FIND_GRADIENTS, rows, shard_rows, tensors)
        self._run(Job.ADD_UP)
        sums = self._sums[: -(-rows // shard_rows)].sum(0)
        losses, by_log_std, squared_changes = sums.split([2, len(log_std), len(log_std)])
        assert log_std.grad is not None
        log_std.grad += by_log_std - self._settings.entropy_weight
        return torch.cat([losses / rows, kl_divergence(old_log_std, log_std, squared_changes / rows)[None]])

    def _evaluate(self, job: Job, network: Any, name: str, observations: torch.Tensor) -> torch.Tensor:
        assert observations.shape[1:] == (network.layers[0].inputs,)
        outputs = observations.new_empty(len(observations), network.layers[network.depth - 1].outputs)
        self._share_out(job, len(observations), CHUNK_ROWS, {name: observations.contiguous(), "outputs": outputs})
        return outputs

    def _share_out(self, job: Job, rows: int, shard_rows: int, tensors: dict[str, torch.Tensor]) -> None:
        for name, tensor in tensors.items():
            assert tensor.is_contiguous()
            assert tensor.dtype == (torch.int64 if name == "chosen" else torch.float32)
            setattr(self._plan, name, tensor.data_ptr())
        self._plan.rows, self._plan.shard_rows = rows, shard_rows
        self._run(Job.PACK)
        self._run(job, min(self._threads, rows // SHARD_ROWS))

    def _run(self, job: Job, workers: int = 1) -> None:
        self._plan.job, self._plan.next_shard, self._plan.next_worker = job, 0, 0
        if workers > 1:
            shared_pool(self._threads).run([self._launch] * workers)
        else:
            self._launch()

    def _network(self, network: nn.Sequential) -> Any:
        linears = [layer for layer in network if isinstance(layer, nn.Linear)]
        rows = self._threads * CHUNK_ROWS
        layers, x = [], self._matrix(rows, linears[0].in_features)
        for linear in linears:
            inputs, outputs = linear.in_features, linear.out_features
            own: list[Any] = [linear.weight, linear.bias, linear.weight.grad, linear.bias.grad]
            packed = self._matrix(inputs + 1, outputs), self._matrix(outputs, inputs)
            y, slopes = self._matrix(rows, outputs), self._matrix(rows, outputs)
            gradients = self._matrix(self._shards * (inputs + 1), outputs)
            addresses = (tensor.data_ptr() for tensor in own)
            layers.append(_Layer(inputs, outputs, *addresses, *packed, x, y, slopes, gradients))
            x = y
        activation = ACTIVATIONS.index(type(network[1])) if len(layers) > 1 else 0
        return _Network(activation, len(layers), (_Layer * len(layers))(*layers))

    def _matrix(self, rows: int, columns: int) -> Any:
        """Each row is an odd number of cache lines, since rows a power of two apart would evict each other."""
        self._memory.append(
            torch.zeros(rows, -(-columns // WIDE) * WIDE + LINE_FLOATS, dtype=torch.float32)[:, :columns]
        )
        return _Matrix(self._memory[-1].data_ptr(), self._memory[-1].stride(0))


def is_available() -> bool:
    """A Warp that is stripped down for a GPU machine has no CPU compiler."""
    start_warp()
    return wp.is_cpu_available()


@functools.cache
def _kernel() -> Any:
    start_warp()
    source = "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("dense.h", "objective.h"))
    module = wp.get_module("vecrl_objective")
    module.options.update(enable_backward=False, extra_build_options=wp.ModuleBuildOptions(extra_cpu_preamble=source))

    @wp.func_native("objective::work(*reinterpret_cast<objective::Plan*>(plan));")
    def work(plan: wp.uint64) -> None: ...

    @wp.kernel(module=module)
    def follow_plan(plan: wp.uint64) -> None:
        work(plan)

    return follow_plan
