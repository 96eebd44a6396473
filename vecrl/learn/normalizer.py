"""Running mean and variance."""

import math
from collections.abc import Callable

import torch
from torch import nn

from vecrl.learn.collectives import ALONE, Peers

MIN_DEVIATION = 1e-4
CLIP = 10.0  # deviations; it bounds an input that never varied before

Moments = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


def moments(table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each column's mean and variance."""
    mean = table.mean(0)
    return mean, (table - mean).square_().mean(0)


class Normalizer(nn.Module):
    """Until its first `update`, and always when not `enabled`, it changes nothing within the clip."""

    count: torch.Tensor
    mean: torch.Tensor
    variance: torch.Tensor

    def __init__(self, size: int, enabled: bool = True) -> None:
        super().__init__()
        self.enabled = enabled
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    @property
    def deviation(self) -> torch.Tensor:
        return self.variance.sqrt().clamp_min(MIN_DEVIATION)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self.mean).mul_(1 / self.deviation).clamp_(-CLIP, CLIP) if self.enabled else values

    def scaling(self) -> tuple[torch.Tensor, torch.Tensor, float]:
        """What `forward` subtracts, multiplies by and clips at, for a kernel to do the same."""
        if self.enabled:
            return self.mean, 1 / self.deviation, CLIP
        return torch.zeros_like(self.mean), torch.ones_like(self.mean), math.inf

    def restore(self, normalized: torch.Tensor) -> torch.Tensor:
        return normalized * self.deviation + self.mean

    def update(self, values: torch.Tensor, peers: Peers = ALONE, find: Moments = moments) -> None:
        """Merges in the moments of (samples, size), and of as many on each peer, by Chan's formula."""
        if not self.enabled:
            return
        mean, variance = find(values)
        if peers.count > 1:
            own_mean, mean = mean, peers.average(mean.clone())
            variance = peers.average(variance + (own_mean - mean).square())
        samples = len(values) * peers.count
        self.count += samples
        share, shift = samples / self.count, mean - self.mean
        self.mean += share * shift
        self.variance.copy_((1 - share) * (self.variance + share * shift.square()) + share * variance)
