"""NumPy columns as single examples."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from ...records.core import kernels
from ...records.example.value_lists import Offsets, offsets_of
from .backends import NUMPY
from .to_batch import to_ragged
from .types import Arrays, Column, Lists, Masked, dense


def to_examples(column: Column, count: int) -> list[Any]:
    """Each of the `count` rows of `column` as a value of its own; a missing one is None."""
    return kernels.split_rows(column, count, _simplified)


def _simplified(column: Column, count: int) -> Any:
    """A column that is neither an array nor a dict, in a form that `split_rows` takes."""
    if isinstance(column, Lists):
        return _in_lists(column.values, column.offsets)
    if isinstance(column, Masked):
        return column.values, column.present
    if isinstance(column, Arrays):
        bounds = pairwise(offsets_of(column.shapes.prod(axis=1)).tolist())
        return [
            column.values[start:stop].reshape(shape)
            for (start, stop), shape in zip(bounds, column.shapes.tolist(), strict=True)
        ]
    return list(dense(column))


def _in_lists(items: Column, offsets: Offsets) -> Any:
    if isinstance(items, np.ndarray):
        return items, offsets
    if isinstance(items := _dict_outside(items), dict):
        return {key: _in_lists(child, offsets) for key, child in items.items()}
    if _has_missing(items):
        return to_examples(items, int(offsets[-1])), offsets
    return to_ragged(items, NUMPY), offsets


def _dict_outside(column: Column) -> Column:
    """Turns lists of dicts into a dict of lists, as TFDS returns them."""
    if isinstance(column, Lists) and isinstance(inner := _dict_outside(column.values), dict):
        return {key: Lists(child, column.offsets, column.length) for key, child in inner.items()}
    return column


def _has_missing(column: Column) -> bool:
    return isinstance(column, Masked) or (isinstance(column, Lists) and _has_missing(column.values))
