"""NumPy arrays of varying shapes as an Arrow column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...records.example.value_lists import offsets_of


def nested_lists(arrays: Sequence[Any]) -> Any:
    """Arrays of one rank, or None for missing ones, as lists that are nested that deep.

    >>> nested_lists([np.eye(2, dtype=int), None, np.ones((1, 3), int)]).to_pylist()
    [[[1, 0], [0, 1]], None, [[1, 1, 1]]]
    """
    present = [array for array in arrays if array is not None]
    if not present:
        return pa.nulls(len(arrays))
    column = pa.array(np.concatenate([array.ravel() for array in present]))
    shapes = np.array([array.shape for array in present], np.int64)
    for axis in reversed(range(present[0].ndim)):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
        column = pa.LargeListArray.from_arrays(offsets_of(lengths), column)
    if len(present) == len(arrays):
        return column
    absent = np.array([array is None for array in arrays])
    return column.take(pa.array(np.cumsum(~absent) - 1, mask=absent))
