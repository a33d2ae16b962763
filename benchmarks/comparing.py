"""Checking that two readers gave the same values."""

import numpy as np


def arrays_of(value):
    """The arrays of a batch or example, by name, whoever made it."""
    if isinstance(value, dict):
        inner = ((key, arrays_of(item)) for key, item in value.items())
        return {f"{key}/{name}": array for key, arrays in inner for name, array in arrays.items()}
    if hasattr(value, "row_splits"):
        return arrays_of({"values": value.values, "splits": value.row_splits})
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        texts = [s.encode() if isinstance(s, str) else s for s in array.ravel().tolist()]
        array = np.array(texts, object)
    return {"": array}


def check_equal(ours, theirs):
    for mine, other in zip(map(arrays_of, ours), map(arrays_of, theirs), strict=True):
        assert mine.keys() == other.keys(), (list(mine), list(other))
        for name, array in mine.items():
            assert np.array_equal(array.ravel(), other[name].ravel()), name
