"""`Objective`, in three products for each layer and a few kernels that serve both networks at once.

Every layer's inputs are followed by a column of ones, so the product that gives a weight's gradient gives the bias's.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from vecrl.config.settings import TrainSettings
from vecrl.learn.cuda.flat import places_of, whole
from vecrl.learn.cuda.kernels.objective import activate, add_totals, find_losses, gather
from vecrl.learn.networks import ActorCritic, activation_number, linear_layers
from vecrl.learn.objective import Batch, Objective
from vecrl.sim.launch import Launch

ALIGNMENT = 4  # floats; cuBLAS's faster kernels need it


class _Layer(NamedTuple):
    """Views of the tables that it shares with the other network's layer at its depth."""

    linear: nn.Linear
    inputs: torch.Tensor  # padded with ones
    sums: torch.Tensor
    terms: torch.Tensor  # each sample's share of the loss's gradient by the sums
    totals: torch.Tensor  # of the terms times the inputs


class _Depth(NamedTuple):
    """The tables of the hidden layers at one depth."""

    biases: torch.Tensor  # each column's place among the parameters, or -1
    sums: torch.Tensor
    values: torch.Tensor
    terms: torch.Tensor


class CudaObjective(Objective):
    def __init__(self, networks: ActorCritic, settings: TrainSettings, most_rows: int) -> None:
        log_std, both = networks.log_std, [linear_layers(each) for each in (networks.actor, networks.critic)]
        networks.requires_grad_(False)
        self._networks, self._settings, self._most_rows = networks, settings, most_rows
        self._parameters, count = whole(networks, log_std), len(log_std)
        self._activation = max(map(activation_number, (networks.actor, networks.critic)))
        self._depths = [self._depth(both, depth) for depth in range(max(map(len, both)) - 1)]
        last_terms = 2 * count + len(self.LOSS_NAMES), 1
        shapes = [
            [(terms if each is linears[-1] else each.out_features, _padded(each.in_features)) for each in linears]
            for linears, terms in zip(both, last_terms, strict=True)
        ]
        sizes = [rows * columns for rows, columns in itertools.chain(*shapes)]
        totals = log_std.new_zeros(sum(sizes))
        pieces = iter(totals.split(sizes))
        self._stacks = [self._stack(both, side, [next(pieces).view(each) for each in shapes[side]]) for side in (0, 1)]

        places, last = torch.zeros(len(self._parameters), dtype=torch.int64), self._stacks[0][-1]
        for layer in itertools.chain(*self._stacks):
            own, (outputs, inputs) = places_of(layer.totals), layer.linear.weight.shape
            places[places_of(layer.linear.weight)] = own[:outputs, :inputs]
            places[places_of(layer.linear.bias)] = own[:outputs, inputs]
        places[places_of(log_std)] = places_of(last.totals)[count : 2 * count, -1]
        self._losses, gradient = last.totals[2 * count :, -1], whole(networks, log_std.grad)
        self._add_totals = Launch(add_totals, len(places), totals, places.int().to(log_std.device), gradient)

    def means(self, observations: torch.Tensor) -> torch.Tensor:
        return self._evaluate(self._networks.actor, observations)

    def values(self, observations: torch.Tensor) -> torch.Tensor:
        return self._evaluate(self._networks.critic, observations)

    def add_gradients(self, batch: Batch, chosen: torch.Tensor, old_log_std: torch.Tensor) -> torch.Tensor:
        """The result is overwritten by the next call."""
        rows, settings, (actor, critic) = len(chosen), self._settings, self._stacks
        assert rows <= self._most_rows
        width = batch.actor_observations.shape[1] + batch.critic_observations.shape[1]
        Launch(gather, rows * width, chosen, *batch[:2], actor[0].inputs, critic[0].inputs)()
        self._forward(rows)
        samples = chosen, *batch[2:], old_log_std, self._networks.log_std
        ends = actor[-1].linear.bias, critic[-1].linear.bias, actor[-1].sums, critic[-1].sums
        weights = settings.clip_ratio, settings.value_weight, settings.entropy_weight
        Launch(find_losses, rows, *samples, *ends, actor[-1].terms, critic[-1].terms, *map(float, weights))()
        self._backward(rows)
        self._add_totals()
        return self._losses

    def _forward(self, rows: int) -> None:
        for depth in range(len(self._depths) + 1):
            for linear, inputs, sums, _, _ in (stack[depth] for stack in self._stacks if depth < len(stack)):
                torch.mm(inputs[:rows, : linear.in_features], linear.weight.T, out=sums[:rows])
            for biases, sums, values, _ in self._depths[depth : depth + 1]:
                tables = sums.view(-1), values.view(-1)
                Launch(activate, rows * len(biases), self._parameters, biases, self._activation, *tables)()

    def _backward(self, rows: int) -> None:
        for depth in reversed(range(len(self._depths) + 1)):
            for stack in (stack for stack in self._stacks if depth < len(stack)):
                linear, inputs, _, terms, totals = stack[depth]
                torch.mm(terms[:rows].T, inputs[:rows], out=totals)
                if depth:
                    torch.mm(terms[:rows, : linear.out_features], linear.weight, out=stack[depth - 1].terms[:rows])
            if depth:
                self._depths[depth - 1].terms[:rows].mul_(self._depths[depth - 1].sums[:rows])

    def _evaluate(self, network: nn.Module, observations: torch.Tensor) -> torch.Tensor:
        """In pieces, so that the hidden layers take no more memory than a minibatch's."""
        return torch.cat([network(piece) for piece in observations.split(self._most_rows)])

    def _depth(self, both: Sequence[Sequence[nn.Linear]], depth: int) -> _Depth:
        hidden = [places_of(linears[depth].bias) for linears in both if depth + 1 < len(linears)]
        biases = torch.cat([nn.functional.pad(each, (0, _padded(len(each)) - len(each)), value=-1) for each in hidden])
        sums, values, terms = (self._table(len(biases)) for _ in range(3))
        return _Depth(biases.int().to(sums.device), sums, values.fill_(1), terms)

    def _stack(self, both: Sequence[Sequence[nn.Linear]], side: int, totals: Sequence[torch.Tensor]) -> list[_Layer]:
        """The actor's layers for side 0, and the critic's for side 1."""
        *hidden, last = both[side]
        layers, inputs = [], self._table(_padded(both[side][0].in_features)).fill_(1)
        for linear, (_, sums, values, terms), own in zip(hidden, self._depths, totals, strict=False):
            width = _padded(linear.out_features)
            start = side * (sums.shape[1] - width)
            columns = slice(start, start + linear.out_features)
            layers.append(_Layer(linear, inputs, sums[:, columns], terms[:, columns], own))
            inputs = values[:, start : start + width]
        sums, terms = (self._table(_padded(width))[:, :width] for width in (last.out_features, len(totals[-1])))
        return [*layers, _Layer(last, inputs, sums, terms, totals[-1])]

    def _table(self, columns: int) -> torch.Tensor:
        return self._parameters.new_zeros(self._most_rows, columns)


def _padded(width: int) -> int:
    """With room for at least one more column."""
    return (width // ALIGNMENT + 1) * ALIGNMENT
