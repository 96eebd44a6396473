import math

import numpy as np
import pytest
from scipy import stats

from vecrl.evaluation.intervals import interval_of_difference, spread_of_mean, spread_of_metric, spread_of_ratio


def test_the_intervals_are_those_of_scipy():
    first, second = [3.0, 1.0, 4.0, 1.5], [9.0, 2.0, 6.0]
    assert spread_of_mean(first)["interval"] == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval())
    welch = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert interval_of_difference(first, second) == pytest.approx(welch)
    for falls in (0, 3, 20):
        wilson = stats.binomtest(falls, 20).proportion_ci(method="wilson")
        assert spread_of_metric(np.arange(22) < falls, np.arange(22) < 20)["interval"] == pytest.approx(wilson)


def test_an_interval_of_a_mean_over_steps_holds_the_truth_19_times_in_20():
    """Longer episodes have higher values, and the steps of one episode are all alike."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, 100, (2000, 60))
    sums = lengths * (lengths / 50 + random.normal(size=lengths.shape))
    truth = (np.arange(1, 100) ** 2 / 50).sum() / np.arange(1, 100).sum()
    intervals = [spread_of_ratio(*each)["interval"] for each in zip(sums, lengths, strict=True)]
    assert np.mean([low < truth < high for low, high in intervals]) == pytest.approx(0.95, abs=0.015)


def test_too_few_samples_give_no_interval():
    assert all(map(math.isnan, [*spread_of_mean([2.0])["interval"], *interval_of_difference([1.0], [1.0, 2.0])]))
    assert spread_of_metric([0.0, 0.0], [0, 0])["count"] == 0
