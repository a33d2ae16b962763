"""A column of lists as one flat column and offsets, in whatever form the lists come."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from ...records.errors import ExampleError
from ...records.example.value_lists import Offsets, offsets_of
from ..columns.error_paths import map_values, under_key
from .arrow import ArrowArray, as_arrow, is_list, list_items, list_offsets
from .dict_rows import joined, transposed
from .values import (
    ListValues,
    OptionalValues,
    Table,
    Values,
    as_list,
    as_sequence,
    as_values,
    column_has_length,
    lengths_of,
    slice_of,
    unequal_lengths,
)


def flatten(
    values: Values, length: int | None = None, *, named: bool = True
) -> tuple[Values, Offsets]:
    """The items of all lists end to end, and where each list starts.

    Args:
        values: One list per row. A row may also be an array, or a dict of lists.
        length: The length that every list must have, if any.
        named: Whether items may be dicts. If not, a row that is a table is taken as a matrix.
    """
    items, offsets = _flatten(values, named)
    if length is not None:
        wrong = np.flatnonzero(np.diff(offsets) != length)
        if len(wrong):
            row = int(wrong[0])
            found = offsets[row + 1] - offsets[row]
            raise ExampleError(f"expected length {length}, found length {found}", row)
    return items, offsets


def check_empty_rows(values: Values, offsets: Offsets, check: Callable[[Any], None]) -> None:
    """Checks the rows with no items, whose shape or keys `flatten` leaves no trace of."""
    if isinstance(values, ArrowArray | ListValues):
        return
    for at in np.flatnonzero(offsets[1:] == offsets[:-1]).tolist():
        row = _row_of(values, at)
        try:
            if type(row) is not list:
                check(row)
        except ExampleError as error:
            error.index = at
            raise


def _row_of(values: Values, at: int) -> Any:
    if isinstance(values, Table):
        return {key: _row_of(column, at) for key, column in values.columns.items()}
    if isinstance(values, ListValues | OptionalValues):
        return as_list(slice_of(values, at, at + 1))[0]
    return values[at]


def _flatten(values: Values, named: bool = True) -> tuple[Values, Offsets]:
    if isinstance(values, ListValues):
        return values.items, values.offsets
    if isinstance(values, Table) and named:
        return _flatten_table(values)
    if isinstance(values, np.ndarray) and values.ndim > 1:
        rows, length, *rest = values.shape
        items = values.reshape(rows * length, *rest)
        return as_values(items), np.arange(rows + 1, dtype=np.int64) * length
    if isinstance(values, ArrowArray) and is_list(values.type) and not values.null_count:
        return as_values(list_items(values)), list_offsets(values)
    return _flatten_rows(as_list(values), named)


def _flatten_rows(rows: list[Any], named: bool) -> tuple[Values, Offsets]:
    types = set(map(type, rows))
    if named and types == {dict} and (table := _columns_of_dicts(rows)) is not None:
        return _flatten_table(table)
    if not all(kind is np.ndarray or issubclass(kind, list | tuple) for kind in types):
        rows = map_values(items_of if named else as_sequence, rows)
        types = set(map(type, rows))
    try:
        offsets = offsets_of(lengths_of(rows))
    except TypeError:
        map_values(as_sequence, rows)  # Names the array that has no axis.
        raise
    if np.ndarray not in types:
        return joined(rows), offsets
    if (stacked := _join_arrays(rows, types)) is not None:
        return as_values(stacked), offsets
    return [item for row in rows for item in row], offsets


def _join_arrays(rows: list[Any], types: set[type]) -> Any:
    """The arrays end to end, or None if joining could change a value or their shapes differ."""
    if len(types) == 1:
        try:
            return np.concatenate(rows, casting="no")
        except (TypeError, ValueError):
            pass
    filled = [row for row in rows if len(row)]
    if any(type(row) is not np.ndarray for row in filled):
        return None
    if len({(row.dtype.kind, row.shape[1:]) for row in filled}) != 1:
        return None
    return np.concatenate(filled)


def items_of(row: Any) -> Any:
    """The items of one list, in whatever form it comes. Those of a table are dicts."""
    if isinstance(row, Mapping):
        # A key given as None stands for an optional value that every item lacks.
        columns = {key: column for key, column in row.items() if column is not None}
        return [dict.fromkeys(row) | item for item in as_list(as_values(columns))]
    row = as_arrow(row)
    if isinstance(row, pa.Table | pa.RecordBatch):
        return as_list(as_values(row))
    if hasattr(row, "iloc") and row.ndim == 2 and all(isinstance(n, str) for n in row.columns):
        return as_list(as_values({name: as_sequence(row[name]) for name in row.columns}))
    return as_sequence(row)


def _columns_of_dicts(rows: list[dict[str, Any]]) -> Table | None:
    """Dicts of lists as a dict of columns of lists, if they all have the same keys."""
    columns = transposed(rows, tuple(rows[0]))
    if columns is None or any(NoneType in map(type, column) for column in columns.values()):
        return None
    return Table(columns, len(rows))


def _flatten_table(table: Table) -> tuple[Values, Offsets]:
    columns = {}
    first_key, offsets = None, np.zeros(table.count + 1, np.int64)
    for key, column in table.columns.items():
        with under_key(key):
            columns[key], found = _flatten(column)
        if not column_has_length(columns[key]):
            continue
        if first_key is None:
            first_key, offsets = key, found
        elif not np.array_equal(offsets, found):
            lengths, others = np.diff(offsets), np.diff(found)
            row = int(np.flatnonzero(lengths != others)[0])
            raise ExampleError(unequal_lengths(first_key, lengths[row], key, others[row]), row)
    count = int(offsets[-1])
    sized = {k: c if column_has_length(c) else Table({}, count) for k, c in columns.items()}
    return Table(sized, count), offsets
