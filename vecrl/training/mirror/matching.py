"""Pairs the columns of two tables of the same steps, one from each side of the mirror."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from vecrl.learn.symmetry import Mirror

MANY_COLUMNS = 1000  # beyond which half of the samples choose the partners
STRAY_SAMPLES = 3  # left out of each column's error, since a touch may fall on either side of a threshold
NOISE_ALLOWANCE = 1.5


class Comparison(NamedTuple):
    mirror: Mirror
    errors: torch.Tensor  # of each column: about 0 if the mirror holds, and 1 or more if the sides are unrelated
    has_varied: torch.Tensor  # in enough samples for its error to mean something


def find_partners(own: torch.Tensor, image: torch.Tensor, terms: Sequence[str], signed: bool) -> Mirror:
    """Takes (samples, columns), and each column's term. In a tie a column stays as it is, or else in its term."""
    count, stride = len(terms), 2 if len(terms) > MANY_COLUMNS else 1
    own, image = own[::stride].double(), image[::stride].double()
    products, squares = image.T @ own, image.square().sum(0)[:, None] + own.square().sum(0)
    products, squares = products + products.T, squares + squares.T  # partners must fit both ways
    spreads = (own - own.mean(0)).square().sum(0) + 1e-9 * own.square().sum(0) + 1e-30
    costs = (squares - 2 * (products.abs() if signed else products)) / (spreads[:, None] + spreads)
    numbers = _numbered(terms)
    costs += 1e-3 * (numbers[:, None] != numbers) + 1e-5 * (1 - torch.eye(count))
    partners, free = torch.arange(count), torch.arange(count)
    while len(free):  # each round takes the pairs that prefer each other, of which there is always one
        best = costs[free][:, free].argmin(1)
        is_mutual = best[best] == torch.arange(len(free))
        partners[free[is_mutual]] = free[best[is_mutual]]
        free = free[~is_mutual] if is_mutual.any() else free[:0]
    is_negated = products.gather(1, partners[:, None])[:, 0] < 0
    return Mirror(partners, torch.where(is_negated & signed, -1.0, 1.0))


def compare(
    own: torch.Tensor, image: torch.Tensor, terms: Sequence[str], mirror: Mirror, noise: torch.Tensor
) -> Comparison:
    """`noise` is how much each column changes with the random draws alone."""
    expected = mirror(own)
    deviations = (expected - expected.median(0).values).abs()
    errors = (image - expected).abs().topk(len(own) - STRAY_SAMPLES, dim=0, largest=False, sorted=False).values.mean(0)
    spreads = deviations.mean(0)
    numbers = _numbered(terms)
    of_terms = torch.zeros(len(terms)).index_add_(0, numbers, spreads)[numbers] / numbers.bincount()[numbers]
    scales = spreads + 0.05 * of_terms + 1e-4 * expected.abs().mean(0) + 1e-30
    errors = (errors - NOISE_ALLOWANCE * noise).clamp_min(0) / scales
    return Comparison(mirror, errors, (deviations > 0).sum(0) > 2 * STRAY_SAMPLES)


def _numbered(terms: Sequence[str]) -> torch.Tensor:
    numbers = {name: number for number, name in enumerate(dict.fromkeys(terms))}
    return torch.tensor([numbers[term] for term in terms], dtype=torch.int64)
