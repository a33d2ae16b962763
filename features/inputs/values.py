"""Users' values as columns: Python lists, stacked arrays, dicts of columns and Arrow arrays."""

from __future__ import annotations

import itertools
import reprlib
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...records.errors import ExampleError
from ...records.example.value_lists import Offsets
from ..columns.error_paths import map_values, under_key
from ..columns.ragged import Ragged
from .arrow import ArrowArray, as_arrow, dense_numbers, plain_array
from .missing import has_gaps, is_missing, may_have_marks, with_gaps_marked
from .snapshots import deep_copy

# In the metadata of an Arrow field, and in the `attrs` of a pandas frame.
STORED_MARK = "recordloom.stored"

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60


@dataclass(slots=True)
class Table:
    """Dicts, held as one column per key.

    Attributes:
        marks: By key, the connectors that have converted a column already; see `stored_marks`.
    """

    columns: Mapping[str, Values]
    count: int
    marks: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.count


@dataclass(slots=True)
class ListValues:
    """Lists, held end to end: list `i` is `items[offsets[i]:offsets[i + 1]]`."""

    items: Values
    offsets: Offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1


@dataclass(slots=True)
class OptionalValues:
    """Values that may be missing. `items` holds only those where `present` is true."""

    items: Values
    present: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.present)


# The first axis of an array runs over the values.
Values: TypeAlias = list[Any] | NDArray[Any] | ArrowArray | Table | ListValues | OptionalValues


def slice_of(values: Values, start: int, stop: int) -> Values:
    """Some of the values, in the form that they have. `stop` is at most their number."""
    if isinstance(values, Table):
        columns = {key: slice_of(column, start, stop) for key, column in values.columns.items()}
        return Table(columns, stop - start, values.marks)
    if isinstance(values, ListValues):
        offsets = values.offsets[start : stop + 1]
        items = slice_of(values.items, int(offsets[0]), int(offsets[-1]))
        return ListValues(items, offsets - offsets[0])
    if isinstance(values, OptionalValues):
        first, last = (int(np.count_nonzero(values.present[:end])) for end in (start, stop))
        return OptionalValues(slice_of(values.items, first, last), values.present[start:stop])
    return values[start:stop]


def describe(value: Any) -> str:
    """A value, short enough for an error message."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if is_missing(value):
        shown = "masked" if isinstance(value, np.ndarray) else repr(value)
        return f"{shown} (declare the feature with optional=True to allow it)"
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape} and dtype {value.dtype}"
    return f"{type(value).__name__} {_brief.repr(value)}"


def as_values(data: Any) -> Values:
    """Any column that a user may hold, in one of the forms of `Values`."""
    if isinstance(data, list | Table | ListValues | OptionalValues):
        return data
    data = as_arrow(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        columns = _by_name(data.column_names, map(as_values, data.columns))
        return Table(columns, data.num_rows, _marks_in(data.schema))
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return _plain_arrow(data)
    if isinstance(data, Mapping):
        return table_of(data)
    if hasattr(data, "iloc") and data.ndim == 2:
        table = table_of(_by_name(list(data.columns), (column for _, column in data.items())))
        return replace(table, marks=getattr(data, "attrs", {}).get(STORED_MARK, {}))
    items = as_sequence(data)
    return items if isinstance(items, np.ndarray) and items.dtype.kind not in "OT" else list(items)


def _marks_in(schema: Any) -> dict[str, str]:
    marks = {column.name: (column.metadata or {}).get(STORED_MARK.encode()) for column in schema}
    return {name: mark.decode(errors="replace") for name, mark in marks.items() if mark}


def _by_name(names: list[str], columns: Iterable[Any]) -> dict[str, Any]:
    if len(set(names)) < len(names):
        raise ExampleError(f"the table has repeated column names: {names}")
    return dict(zip(names, columns, strict=True))


def as_sequence(value: Any) -> Sequence[Any] | NDArray[Any]:
    """One value that holds several items, as a list, tuple or array."""
    if isinstance(value, list | tuple):
        return value
    if type(value) is np.ndarray and value.ndim:
        return value
    value = as_arrow(value)
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return _arrow_items(plain_array(value))
    if isinstance(value, pa.Table | pa.RecordBatch):
        return _side_by_side(value.columns)
    if hasattr(value, "iloc") and value.ndim == 2 and not _is_one_array(value):
        return _side_by_side(column for _, column in value.items())
    if isinstance(value, np.ma.MaskedArray) and value.ndim and value.mask.any():
        # `tolist` would turn times into bare integers.
        return list(value if value.dtype.kind in "mM" else value.tolist())
    if hasattr(value, "ragged_rank"):
        return list(value.to_list())
    if hasattr(value, "as_numpy_iterator"):
        return list(value.as_numpy_iterator())
    if has_gaps(value):
        return with_gaps_marked(value)
    if is_array(value):
        array = as_array(value)
        if array.ndim:
            return array
    elif _is_ordered(value):
        # What makes its items as it goes may refill one buffer for each.
        return list(value if isinstance(value, Sequence) else map(deep_copy, value))
    raise ExampleError(f"expected a list or an array, found {describe(value)}")


def _is_ordered(value: Any) -> bool:
    # Each row of one of SciPy's sparse matrices is a matrix again, without end.
    unfit = isinstance(value, (str, bytes, bytearray, Mapping, set, frozenset))
    return isinstance(value, Iterable) and not unfit and not hasattr(value, "toarray")


def _is_one_array(frame: Any) -> bool:
    """Whether NumPy takes a frame as it is. It would round mixed columns to a common dtype."""
    first, *others = set(frame.dtypes) or [np.dtype(float)]
    return not others and isinstance(first, np.dtype) and not frame.isna().any(axis=None)


def _side_by_side(columns: Iterable[Any]) -> list[Any]:
    return list(zip(*map(as_sequence, columns), strict=True))


def _arrow_items(array: Any) -> list[Any] | NDArray[Any]:
    if (numbers := dense_numbers(array)) is not None:
        return numbers
    try:
        return list(array.to_pylist())
    except UnicodeDecodeError:
        # Arrow does not check its strings. This names the one that is not UTF-8.
        return map_values(lambda scalar: scalar.as_py(), array)


def is_array(value: Any) -> bool:
    """Whether `as_array` takes `value`."""
    is_ragged = isinstance(value, Ragged)
    return isinstance(value, memoryview) or (hasattr(value, "__array__") and not is_ragged)


def as_array(value: Any) -> NDArray[Any]:
    """Any library's tensor as a NumPy array of the same values."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        # PyTorch cannot hand over the floats that NumPy lacks, and float32 holds them all.
        value = value.float() if value.is_floating_point() and value.itemsize < 4 else value
    # TensorFlow hands over one string as a NumPy string, which drops trailing zero bytes.
    is_string = getattr(getattr(value, "dtype", None), "name", None) == "string"
    return (
        np.asarray(value.numpy(), object)
        if is_string and hasattr(value, "numpy")
        else np.asarray(value)
    )


def table_of(data: Mapping[str, Any], convert: Callable[[Any], Values] = as_values) -> Table:
    """A dict of equally long columns, each passed through `convert`."""
    columns = {}
    for key, column in data.items():
        with under_key(key):
            columns[key] = convert(column)
    counts = {key: len(column) for key, column in columns.items() if column_has_length(column)}
    count = next(iter(counts.values()), 0)
    for key, other in counts.items():
        if other != count:
            raise ExampleError(unequal_lengths(next(iter(counts)), count, key, other))
    return Table({k: c if k in counts else Table({}, count) for k, c in columns.items()}, count)


def column_has_length(column: Values) -> bool:
    """False for a dict with no columns, which fits any number of rows."""
    return not isinstance(column, Table) or bool(column.columns) or column.count > 0


def unequal_lengths(key: str, length: int, other_key: str, other_length: int) -> str:
    """The reason to refuse two columns of one dict."""
    return (
        f"columns must be equally long, but {key!r} has {length} values "
        f"and {other_key!r} has {other_length}"
    )


def _plain_arrow(given: Any) -> Values:
    array: ArrowArray = plain_array(given)
    kind = array.type
    if pa.types.is_struct(kind) and not array.null_count:
        names = [field.name for field in kind]
        return Table(_by_name(names, map(_plain_arrow, array.flatten())), len(array))
    # A union does not count the nulls of its members.
    return as_list(array) if pa.types.is_null(kind) or pa.types.is_union(kind) else array


def as_list(values: Values) -> list[Any]:
    """`values` as one Python object each."""
    if isinstance(values, Table):
        columns = {key: as_list(column) for key, column in values.columns.items()}
        return [{key: rows[at] for key, rows in columns.items()} for at in range(values.count)]
    if isinstance(values, ListValues):
        inner = as_list(values.items)
        return [inner[start:stop] for start, stop in itertools.pairwise(values.offsets.tolist())]
    if isinstance(values, OptionalValues):
        kept = iter(as_list(values.items))
        return [next(kept) if is_present else None for is_present in values.present.tolist()]
    if isinstance(values, ArrowArray):
        items = _arrow_items(values)
        return list(items.tolist() if isinstance(items, np.ndarray) and items.ndim == 1 else items)
    return values if isinstance(values, list) else list(values)


def lengths_of(items: Sequence[Any]) -> Offsets:
    """The length of each item."""
    return np.frombuffer(struct.Struct(f"{len(items)}q").pack(*map(len, items)), np.int64)


def without_missing(values: Values) -> tuple[Values, NDArray[np.bool_]]:
    """The values that are not missing, and where they were."""
    if isinstance(values, OptionalValues):
        return values.items, values.present
    if isinstance(values, list):
        flags = [value is not None for value in values]
        kept = list(itertools.compress(values, flags))
        if may_have_marks(kept):
            flags = [not is_missing(value) for value in values]
            kept = list(itertools.compress(values, flags))
        return kept, np.frombuffer(bytes(flags), np.bool_)
    if isinstance(values, ArrowArray) and values.null_count:
        return as_values(values.drop_null()), values.is_valid().to_numpy(zero_copy_only=False)
    return values, np.ones(len(values), np.bool_)
