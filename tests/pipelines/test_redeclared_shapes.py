"""`features=` never cuts the stored numbers of a dataset directory in other places."""

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F

LISTS = F.Sequence(F.Sequence("int64"))
STEREO = F.Audio(shape=(None, 2), dtype="int16", sample_rate=8000)


def tensor(*shape, **options):
    return F.Tensor(shape=shape, dtype="int64", **options)


def read(path, old, new, value):
    rl.write(path, {"train": [{"x": value}]}, features={"x": old})
    return rl.load(path, features={"x": new})[0]["x"]


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        (STEREO, F.Audio(dtype="int16", sample_rate=8000, mix_down=True), [[1, -1], [2, -2]]),
        (tensor(3, 2, 2), tensor(2, 2, 3), np.ones((3, 2, 2))),
        (tensor(None, 2), tensor(2, None), np.ones((3, 2))),
        (F.Sequence(LISTS), LISTS, [[[1, 2, 3], []], [[4], []]]),
        (LISTS, tensor(None, optional=True), [[1], [2]]),
        (
            tensor(None, None, encoding="bytes"),
            tensor(None, 2, encoding="bytes", optional=True),
            [[1, 2]],
        ),
    ],
)
def test_refused(tmp_path, old, new, value):
    with pytest.raises(rl.SchemaError, match="feature 'x'"):
        read(tmp_path, old, new, value)


@pytest.mark.parametrize("shape", [(6,), (None, 3), (2, None), (2, 3, 1)])
def test_the_same_rows_or_none(tmp_path, shape):
    found = read(tmp_path, tensor(2, 3), tensor(*shape), np.arange(6).reshape(2, 3))
    assert found.ravel().tolist() == list(range(6))
