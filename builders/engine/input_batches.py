"""Many examples at once, in the forms that a write accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, overload

import pyarrow as pa

from ...features import FeatureConnector
from ...features.inputs.snapshots import are_constant, deep_copy
from ...features.inputs.values import (
    ListValues,
    OptionalValues,
    Table,
    Values,
    as_values,
    slice_of,
    table_of,
)
from ...features.padded_input import without_filler
from ...records.errors import UsageError
from ...records.record_batch import Records

_ARROW = (pa.Table, pa.RecordBatch, pa.Array, pa.ChunkedArray)


@dataclass(frozen=True)
class Batch:
    """Many examples, which `Builder.examples` may yield in place of one `(key, example)`.

    Attributes:
        columns: A dict of columns, an Arrow table or record batch, a pandas frame, or a list of
            examples. The dict may be one of `Dataset.batches`, with its lengths and masks.
        keys: One key for each example, such as a `range` of row numbers. By default an example
            is known by its work item and its position there.
    """

    columns: Any
    keys: Any = None


class LazyKeys(Sequence[Any]):
    """Keys that are worked out from their positions only when needed, as to name a bad example."""

    def __init__(self, key_at: Callable[[int], Any], positions: range) -> None:
        self._key_at, self._positions = key_at, positions

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return LazyKeys(self._key_at, self._positions[at])
        return self._key_at(self._positions[at])


def is_frame(data: Any) -> bool:
    """Whether `data` is a pandas frame. It imports nothing."""
    return hasattr(data, "iloc") and hasattr(data, "columns")


def is_table(data: Any) -> bool:
    """Whether `data` is one Arrow table, record batch or struct array, or one pandas frame."""
    return isinstance(data, _ARROW) or is_frame(data)


def is_iterable(source: Any) -> bool:
    """Whether `iterate` can go through `source`."""
    return isinstance(source, Iterable) or hasattr(source, "__getitem__")


def iterate(source: Any) -> Iterator[Any]:
    """Like `iter`, but what has only a length and an index, as in PyTorch, ends at its length.

    Python would end at the first `IndexError`, which may come early, by a bug, or never.
    """
    if isinstance(source, Iterable) or not isinstance(source, Sized):
        return iter(source)
    return (source[index] for index in range(len(source)))  # type: ignore[index]


def tables_of(source: Any) -> Iterator[Any] | None:
    """The tables in a source that holds its examples by column, or None for any other."""
    if isinstance(source, Mapping) or is_table(source):
        return iter([source])
    if hasattr(source, "__arrow_c_stream__"):
        return (batch for batch in pa.RecordBatchReader.from_stream(source))
    return None


def sliceable(columns: Any, features: FeatureConnector) -> Values | Records:
    """A batch in a form that has a length and that `rows_of` can cut."""
    if isinstance(columns, Mapping):
        columns = without_filler(features, columns)
    return columns if isinstance(columns, Records) else _sliceable(columns)


def _sliceable(columns: Any) -> Values:
    if isinstance(columns, Mapping):
        return table_of(columns, _sliceable)
    # Arrow's columns are made plain a chunk at a time, since that may copy and expand them.
    return columns if isinstance(columns, _ARROW) else as_values(columns)


@overload
def rows_of(values: Values, start: int, stop: int) -> Values: ...
@overload
def rows_of(values: Records, start: int, stop: int) -> Records: ...
def rows_of(values: Values | Records, start: int, stop: int) -> Values | Records:
    """Some of the examples of a batch, in a form that connectors take."""
    if isinstance(values, Records):
        return values[start:stop]
    return _plain(slice_of(values, start, stop))


def _plain(values: Values) -> Values:
    if isinstance(values, Table):
        return replace(values, columns={key: _plain(c) for key, c in values.columns.items()})
    return as_values(values) if isinstance(values, _ARROW) else values


def has_python_values(values: Values) -> bool:
    """Whether any column is a list, whose items may be anything."""
    if isinstance(values, Table):
        # A table with marks must stay a table, since its rows would not have them.
        return not values.marks and any(map(has_python_values, values.columns.values()))
    return isinstance(values, list)


def has_iterators(values: Values | Records) -> bool:
    """Whether anything at any depth can be read only once."""
    try:
        return _holds(values, lambda value: isinstance(value, Iterator))
    except RecursionError:  # An example holds itself, which its connector refuses.
        return False


def _holds(value: Any, is_wanted: Callable[[Any], bool]) -> bool:
    while isinstance(value, ListValues | OptionalValues):
        value = value.items
    if isinstance(value, Table):
        value = value.columns
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return not are_constant(value) and any(_holds(item, is_wanted) for item in value)
    return is_wanted(value)


def _may_be_a_slice(value: Any) -> bool:
    return isinstance(value, _ARROW) or hasattr(value, "untyped_storage")


def compact(values: Values) -> Values:
    """The same examples, such that pickling a slice does not send all it was cut from."""
    if isinstance(values, Table):
        return replace(values, columns={key: compact(c) for key, c in values.columns.items()})
    # To look at every example would take as long as to copy it.
    sample = values[:1] if isinstance(values, list) else values
    return deep_copy(values) if _holds(sample, _may_be_a_slice) else values


def checked_keys(keys: Any, count: int) -> Any:
    """A batch's keys as a sequence that can be sliced."""
    is_unfit = isinstance(keys, str | bytes | set | frozenset) or getattr(keys, "ndim", 1) == 0
    if is_unfit or not is_iterable(keys):
        raise UsageError(f"a batch needs one key for each example, in order, found {keys!r:.60}")
    if not isinstance(keys, range | LazyKeys):
        keys = keys.to_pylist() if hasattr(keys, "to_pylist") else keys
        keys = keys.tolist() if hasattr(keys, "tolist") else list(keys)
    if len(keys) != count:
        raise UsageError(f"a batch of {count} examples came with {len(keys)} keys")
    return keys
