import numpy as np
import pytest
import scipy.stats

from recordloom.pipelines.order.permutation import permutation, permuted


@pytest.mark.parametrize("count", [0, 1, 2, 3, 63, 64, 65, 1000, 65_537])
def test_every_row_comes_once(count):
    assert np.array_equal(np.sort(permutation(count, 0, 0)), np.arange(count))


def test_a_stretch_needs_nothing_before_it():
    assert np.array_equal(permuted(np.arange(500, 600), 1000, 3), permutation(1000, 3)[500:600])
    far = permuted(np.arange(10**12 - 1000, 10**12), 10**12, 3)
    assert len(set(far.tolist())) == 1000
    assert far.min() < 10**10 < 9 * 10**11 < far.max() < 10**12


def test_the_order_is_fixed_for_good():
    # Saved states rest on it.
    assert permutation(10, 0, 0).tolist() == [2, 1, 8, 0, 5, 9, 7, 3, 6, 4]


def test_every_row_is_as_likely_in_every_place():
    orders = np.array([permutation(12, 7, epoch) for epoch in range(1500)])
    counts = [np.bincount(place, minlength=12) for place in orders.T]
    assert scipy.stats.chisquare(np.ravel(counts), ddof=22).pvalue > 0.001


def test_neighbours_are_torn_apart():
    order = permutation(100_000, 1, 2)
    assert abs(np.corrcoef(order[:-1], order[1:])[0, 1]) < 0.01
    assert abs(np.corrcoef(order, np.arange(100_000))[0, 1]) < 0.01
