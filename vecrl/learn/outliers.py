"""Finds the rare value that lies far beyond all others of its column, and that would spoil a running variance for good.

The first of a rare but real event looks the same. So an outlier is only ever cut down to a value that is still extreme,
and each one widens its column's range: what recurs soon counts in full.
"""

from collections.abc import Callable, Sequence

import torch

from vecrl.learn.collectives import ALONE, Peers

# How far beyond its column's range a value may lie, in widths of that range.
OBSERVATION_REACH, REWARD_REACH = 10.0, 100.0
CUT = 0.1  # the share of that reach to which an outlier is cut
LEAST_WIDTH = 1.0  # for finding outliers; a column that has hardly varied may be a flag or a force
LEAST_CUT_WIDTH = 1e-4  # for cutting them, so that one differs from a constant
GROWTH = 2.0  # the widths by which a rare value may extend the range at one time
GROUPS, WITNESSES = 16, 4  # a value is usual at once if this many groups of samples reach it

Peaks = Callable[[torch.Tensor, int], torch.Tensor]


def peaks_of(table: torch.Tensor, groups: int) -> torch.Tensor:
    """(2, groups, columns). Samples take turns, so the steps of one environment mostly share a group."""
    whole, last = table[: len(table) // groups * groups].unflatten(0, (-1, groups)), table[-groups:]
    highest, lowest = whole.amax(0), whole.amin(0)
    if len(table) % groups:
        highest, lowest = torch.maximum(highest, last), torch.minimum(lowest, last)
    return torch.stack([highest, -lowest])


class Outliers:
    """Watches tables of (samples, columns), whose columns together have one of `reaches` each."""

    def __init__(self, reaches: Sequence[float], device: torch.device) -> None:
        self._reach = torch.tensor(reaches, device=device)
        self.ranges = self._reach.new_full((2, len(reaches)), torch.finfo().min)  # the highest, and the negated lowest
        self.found = torch.zeros_like(self._reach)  # each column's outlier in the last tables, or 0
        self.bounds = torch.zeros_like(self.ranges)  # the lowest and the highest to cut those tables to

    def examine(self, tables: Sequence[torch.Tensor], peers: Peers = ALONE, find: Peaks = peaks_of) -> None:
        """Sets `found` and `bounds`. Only outliers, and others of their columns, can lie beyond the bounds."""
        groups = min(GROUPS, *map(len, tables))
        peaks = torch.cat([find(table, groups) for table in tables], dim=2)
        ranked = peaks.topk(max(groups * WITNESSES // GROUPS, 1), dim=1).values
        extremes, usual = ranked[:, 0], torch.maximum(ranked[:, -1], self.ranges)
        width = usual.sum(0)
        lenient_width = width.clamp_min(LEAST_WIDTH)
        is_wild = extremes > usual.addcmul(self._reach, lenient_width)
        high, low = extremes * is_wild
        torch.where(is_wild[0], high, -low, out=self.found)
        cut_width = torch.where(is_wild, CUT * width.clamp_min(LEAST_CUT_WIDTH), lenient_width)
        highest, negated_lowest = usual.addcmul(self._reach, cut_width)
        torch.stack([-negated_lowest, highest], out=self.bounds)
        torch.clamp(extremes, usual, usual.add(lenient_width, alpha=GROWTH), out=self.ranges)
        peers.average(self.ranges)
