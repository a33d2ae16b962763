import numpy as np
import pytest

from recordloom.pipelines.moments import Moments


def moments_of(rows, pieces=7):
    moments = Moments(rows.shape[1])
    for piece in np.array_split(rows, pieces):
        moments.add(piece)
    return moments


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (1e9, 1), (0, 1e300), (0, 1e-300)])
def test_the_deviation_survives_an_offset_and_any_scale(centre, unit):
    noise = np.random.default_rng(0).normal(size=(50_000, 3))
    moments = moments_of(centre + unit * noise)
    np.testing.assert_allclose(moments.std, unit * noise.std(axis=0), rtol=1e-6)
    np.testing.assert_allclose(moments.mean, centre + unit * noise.mean(axis=0), rtol=1e-9)


def test_equal_values_have_no_deviation():
    moments = moments_of(np.full((1000, 1), 0.1))
    assert (moments.mean.item(), moments.std.item()) == (0.1, 0)


def test_what_is_not_finite_is_counted_apart_in_each_column():
    moments = moments_of(np.array([[np.nan, 1], [-np.inf, 2], [4, np.nan], [8, 6]], np.float32))
    assert (moments.nans.tolist(), moments.infinities.tolist()) == ([1, 1], [1, 0])
    assert (moments.low.tolist(), moments.high.tolist()) == ([4, 1], [8, 6])
    np.testing.assert_allclose([moments.mean, moments.std], [[6, 3], [2, np.std([1, 2, 6])]])


def test_the_range_of_integers_is_exact():
    moments = moments_of(np.array([[2**64 - 1], [2**64 - 3]], np.uint64))
    assert (moments.low.item(), moments.high.item()) == (2**64 - 3, 2**64 - 1)
