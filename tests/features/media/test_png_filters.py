import io
import zlib

import numpy as np
import PIL.Image
import pytest

from recordloom import features as F
from recordloom.records.core import kernels, reference
from support.media import assert_same, png_of


def random_lines(random, height, row_size):
    # Few levels make the ties that Paeth's filter must break in the right order.
    lines = random.choice([0, 1, 2, 127, 128, 255], (height, 1 + row_size)).astype(np.uint8)
    lines[:, 0] = random.integers(5, size=height)
    return lines


@pytest.mark.parametrize("step", [1, 2, 3, 4, 6, 8])
def test_the_core_unfilters_as_the_reference_does(step):
    random = np.random.default_rng(step)
    for height, width in random.integers(1, 20, (40, 2)).tolist():
        lines = random_lines(random, height, width * step)
        ours, theirs = np.empty((2, height * width * step), np.uint8)
        assert kernels.unfilter_png(lines.ravel(), width * step, step, ours)
        assert reference.unfilter_png(lines.ravel(), width * step, step, theirs)
        assert_same(ours, theirs)
        lines[-1, 0] = 5
        assert not kernels.unfilter_png(lines.ravel(), width * step, step, ours)
        assert not reference.unfilter_png(lines.ravel(), width * step, step, theirs)


@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (2, 4), (3, 2), (4, 6)])
def test_every_filter_reads_as_in_pillow(channels, colour_type):
    lines = random_lines(np.random.default_rng(0), 60, 31 * channels)
    file = png_of(31, 60, 8, colour_type, [], compressed=zlib.compress(lines.tobytes()))
    expected = np.atleast_3d(PIL.Image.open(io.BytesIO(file)))
    assert_same(F.Image(shape=(None, None, channels)).to_array(file), expected)
