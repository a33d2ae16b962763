"""Choosing rows: by number, by a mask, by a function, or the first of each key."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...features.columns.types import Column
from ...features.inputs.values import as_array, describe, is_array
from ...records.buffers import Positions
from ...records.errors import ExampleError, UsageError
from ..key_matching import first_occurrences
from ..keys import Keys, row_keys
from ..reading import Reading
from ..sources.source import Chosen, Index, Source, index_dtype
from ..steps.row_function import RowFunction
from ..stored_scan import scan_stored


class OutOfRangeError(UsageError, IndexError):
    """A dataset has no example at the given index."""


def is_index(value: Any) -> bool:
    """Whether it is one whole number, of any library."""
    try:
        operator.index(value)
    except TypeError:
        return False
    return not getattr(value, "ndim", None)


def indexed(source: Source, index: Any) -> tuple[str, Source]:
    """The rows that a user's slice, list of numbers or mask names, and a label for them."""
    if not isinstance(index, slice):
        rows = _as_rows(index, source.count)
        return f"{len(rows):,} chosen", _chosen(source, rows)
    if not all(n is None or is_index(n) for n in (index.start, index.stop, index.step)):
        raise UsageError(
            f"slice with whole numbers, not {index.start!r}:{index.stop!r}:{index.step!r}"
        )
    if index.step == 0:
        raise UsageError("the step of a slice cannot be 0")
    start, stop, step = index.indices(source.count)
    if step == 1:
        return f"{start}:{stop}", source.between(start, max(start, stop))
    return f"{start}:{stop}:{step}", _chosen(source, range(start, stop, step))


def _chosen(source: Source, index: Index) -> Source:
    result = source.chosen(index)
    if isinstance(result, Chosen) and not result.is_in_order:
        require_seekable(source, "their examples cannot be put in another order")
    return result


def require_seekable(source: Source, consequence: str) -> None:
    """Refuses an operation that jumps about in files that can only be read from their start."""
    if not source.store.seekable:
        raise UsageError(
            f"compressed files can only be read in order, so {consequence}; "
            "make a plain copy with recordloom.write first"
        )


def _as_rows(given: Any, count: int) -> Positions:
    try:
        array = as_array(given) if is_array(given) else np.array(given)
    except (ValueError, OverflowError):
        array = np.array(None)
    if np.ma.is_masked(given) or array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
        raise UsageError(
            f"index with a number, a slice, a split, a list of numbers or a mask, not {given!r:.60}"
            + ("; to keep some features, use select" if array.dtype.kind == "U" else "")
        )
    if array.dtype.kind == "b":
        if len(array) != count:
            raise OutOfRangeError(f"the mask has {len(array):,} values, for {count:,} examples")
        return np.flatnonzero(array)
    for number in (int(array.min()), int(array.max())) if array.size else ():
        if not -count <= number < count:
            raise OutOfRangeError(f"there is no example {number} among {count}")
    # A copy, which later changes to the user's array do not reach.
    index: Positions = array.astype(index_dtype(count))
    index[index < 0] += count
    return index


def filtered(reading: Reading, function: RowFunction) -> Source:
    """The rows for which `function` is true."""
    view = reading.view.narrowed(frozenset(function.inputs))
    kept, start = bytearray(), 0
    for count, arguments in Reading(reading.source, view).scan():
        rows = np.arange(start, start := start + count)
        if function.batched:
            with function.checking_results(rows):
                mask = _as_mask(function.on_batch(arguments, rows), count)
        else:
            mask = np.array(function.on_examples(arguments, rows, bool), np.bool_)
        kept += rows[mask].tobytes()
    return reading.source.chosen(np.frombuffer(kept, np.int64))


def _as_mask(result: Any, count: int) -> Any:
    mask = np.asarray(result) if is_array(result) or isinstance(result, list | tuple) else None
    if mask is None or mask.shape != (count,) or mask.dtype != np.bool_:
        found = "None" if result is None else describe(result)
        raise ExampleError(f"expected {count:,} booleans, one for each example, found {found}")
    return mask


def first_of_each(reading: Reading, paths: tuple[str, ...]) -> Source:
    """The rows whose features at `paths` no earlier row has."""
    if not paths:
        raise UsageError("unique needs at least one feature in on=")
    narrow = Reading(reading.source, reading.view.narrowed(frozenset(paths)))
    return reading.source.chosen(first_occurrences(keys_of(narrow)))


def keys_of(reading: Reading) -> Iterator[Keys]:
    """The key of each row's features, a piece at a time."""
    return scan_stored(reading, _keys)


def _keys(features: Any, column: Column, _: int) -> Keys:
    # A lone number is its own key, and needs no hash.
    if isinstance(column, dict) and len(column) == 1 and not features.changes_when_read:
        ((name, only),) = column.items()
        return row_keys(features[name], only)
    return row_keys(features, column)
