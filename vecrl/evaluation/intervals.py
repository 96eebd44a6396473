"""The spread of a figure over episodes or seeds, and the 95% confidence interval of its mean."""

import math
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

QUANTILE = 0.975  # of a two-sided interval of 95%


class Spread(TypedDict):
    """What too few samples leave open is NaN."""

    interval: list[float]
    std: float
    min: float
    max: float
    count: int


def spread_of_mean(values: ArrayLike) -> Spread:
    """Student's interval."""
    return spread_of_ratio(values, np.ones(np.shape(values)))


def spread_of_ratio(sums: ArrayLike, counts: ArrayLike) -> Spread:
    """For a mean over steps, from each episode's sum and number of steps.

    The steps of an episode are not independent, so each episode is one sample, by the delta method.
    """
    is_sampled = np.asarray(counts) != 0
    totals, sizes = np.asarray(sums, float)[is_sampled], np.asarray(counts, float)[is_sampled]
    count, each = len(totals), totals / sizes
    least, most = (float(each.min()), float(each.max())) if count else (math.nan, math.nan)
    if count < 2 or not np.isfinite(each).all():
        return Spread(interval=[math.nan, math.nan], std=math.nan, min=least, max=most, count=count)
    mean = float(totals.sum() / sizes.sum())
    error = np.std(totals - mean * sizes, ddof=1) / sizes.mean() / math.sqrt(count)
    half = float(stdtrit(count - 1, QUANTILE) * error)
    return Spread(interval=[mean - half, mean + half], std=float(each.std(ddof=1)), min=least, max=most, count=count)


def spread_of_metric(sums: ArrayLike, counts: ArrayLike) -> Spread:
    """A yes or no for each episode gets Wilson's interval, since no fall in 20 episodes is no proof of none."""
    spread = spread_of_ratio(sums, counts)
    if (count := spread["count"]) and np.isin(counts, (0, 1)).all() and np.isin(sums, (0, 1)).all():
        hits, z = float(np.sum(sums)), float(ndtri(QUANTILE))
        half = z * math.sqrt(hits * (count - hits) / count + z * z / 4)
        low, high = ((hits + z * z / 2 + sign * half) / (count + z * z) for sign in (-1, 1))
        spread["interval"] = [low if hits else 0.0, high if hits < count else 1.0]
    return spread


def interval_of_difference(first: ArrayLike, second: ArrayLike) -> list[float]:
    """Welch's, for the mean of `first` less that of `second`."""
    samples = [np.asarray(each, float) for each in (first, second)]
    if min(map(len, samples)) < 2:
        return [math.nan, math.nan]
    variances = np.array([each.var(ddof=1) / len(each) for each in samples])
    difference, half = float(samples[0].mean() - samples[1].mean()), 0.0
    if variances.any():
        freedom = variances.sum() ** 2 / (variances**2 / [len(each) - 1 for each in samples]).sum()
        half = float(stdtrit(freedom, QUANTILE) * math.sqrt(variances.sum()))
    return [difference - half, difference + half]
