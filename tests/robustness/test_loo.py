import numpy as np
import pytest
from arviz_stats.base import array_stats

from standfast.robustness.loo import smooth


@pytest.mark.parametrize("spread", [0.3, 1, 2])
def test_smoothed_weights_are_those_of_arviz(spread):
    log_ratios = spread * np.random.default_rng(1).normal(size=(2000, 3))
    weights, shapes = smooth(log_ratios)
    expected, theirs = array_stats.psislw(-log_ratios.T)
    assert shapes == pytest.approx(theirs, abs=0.03)
    assert np.abs(weights - np.exp(expected.T)).sum(axis=0).max() < 0.02


def test_equal_weights_stay_equal():
    assert smooth(np.zeros((100, 2)))[0] == pytest.approx(np.full((100, 2), 0.01))
