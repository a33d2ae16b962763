"""NumPy columns as single examples."""

from __future__ import annotations

from itertools import islice, pairwise, repeat
from typing import Any

import numpy as np

from ...records.example.value_lists import offsets_of
from .backends import NUMPY
from .to_batch import to_ragged
from .types import Arrays, Column, Lists, Masked


def to_examples(column: Column, count: int) -> list[Any]:
    """Each of the `count` rows of `column` as a value of its own; a missing one is None."""
    if isinstance(column, np.ndarray):
        # An array's iterator ends by raising an error, which costs more than a few rows do.
        return list(islice(column, count))
    column = _dict_outside(column)
    if isinstance(column, dict):
        if not column:
            return [{} for _ in range(count)]
        rows = zip(*[to_examples(child, count) for child in column.values()], strict=True)
        return list(map(dict, map(zip, repeat(tuple(column)), rows)))
    if isinstance(column, Masked):
        values = iter(to_examples(column.values, int(column.present.sum())))
        return [next(values) if present else None for present in column.present.tolist()]
    if isinstance(column, Arrays):
        bounds = pairwise(offsets_of(column.shapes.prod(axis=1)).tolist())
        return [
            column.values[start:stop].reshape(shape)
            for (start, stop), shape in zip(bounds, column.shapes.tolist(), strict=True)
        ]
    if isinstance(column, Lists):
        if _has_missing(column.values):
            items = to_examples(column.values, int(column.offsets[-1]))
        else:
            items = to_ragged(column.values, NUMPY)
        return [items[start:stop] for start, stop in pairwise(column.offsets.tolist())]
    return list(column)


def _dict_outside(column: Column) -> Column:
    """Turns lists of dicts into a dict of lists, as TFDS returns them."""
    if isinstance(column, Lists) and isinstance(inner := _dict_outside(column.values), dict):
        return {key: Lists(child, column.offsets, column.length) for key, child in inner.items()}
    return column


def _has_missing(column: Column) -> bool:
    return isinstance(column, Masked) or (isinstance(column, Lists) and _has_missing(column.values))
