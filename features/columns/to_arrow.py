"""NumPy columns as Arrow arrays, with every value, list and gap as it is.

Only types that DuckDB, Polars and Parquet all have are used. `inputs` takes each of them back.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...records.errors import MismatchError, ValueAtError
from ...records.example.value_lists import Offsets, offsets_of
from ..schema.dtypes import is_float, is_text
from .backends import NUMPY
from .error_paths import among_present, inside_lists, map_values
from .ragged import Ragged
from .to_batch import to_ragged
from .types import Arrays, Lists, Masked

# DuckDB has no longer array of a fixed size, and no empty one.
_FIXED_SIZES = range(1, 100_001)
_type_of = functools.cache(pa.from_numpy_dtype)


def to_arrow(column: Any, count: int) -> Any:
    """The Arrow array of the `count` rows of a column. Its type does not depend on the values."""
    if isinstance(column, np.ndarray):
        if column.ndim == 1:
            return _strings(column) if column.dtype.kind == "O" else _numbers(column)
        size, *rest = column.shape[1:]
        return _lists(column.reshape(count * size, *rest), np.arange(count + 1) * size, size)
    if isinstance(column, dict):
        return _struct(members_to_arrow(column, count), count)
    if isinstance(column, Masked):
        return _with_nulls(column.values, column.present)
    if isinstance(column, Lists):
        return _lists(column.values, column.offsets, column.length)
    if isinstance(column, Ragged):
        return _lists(column.values, column.row_splits, column.shape[1])
    return _arrays(column, count) if isinstance(column, Arrays) else _strings(column)


def members_to_arrow(columns: dict[str, Any], count: int) -> dict[str, Any]:
    """The same for each column of a dict."""
    members = {}
    for name, column in columns.items():
        try:
            members[name] = to_arrow(column, count)
        except ValueAtError as error:
            error.path = (name, *error.path)
            raise
    return members


def _struct(members: dict[str, Any], count: int) -> Any:
    kind = pa.struct([(name, member.type) for name, member in members.items()])
    return pa.Array.from_buffers(kind, count, [None], children=list(members.values()))


def _lists(items: Any, offsets: Offsets, length: int | None) -> Any:
    with inside_lists(offsets):
        values = to_arrow(items, int(offsets[-1]))
    if length is not None and length in _FIXED_SIZES:
        return pa.FixedSizeListArray.from_arrays(values, length)
    return pa.LargeListArray.from_arrays(_numbers(offsets), values)


def _arrays(arrays: Arrays, count: int) -> Any:
    if arrays.shape.count(None) == 1:
        return to_arrow(to_ragged(arrays, NUMPY), count)
    # Nested lists would lose the 5 in the shape (0, 5). Arrow's own tensors are such structs.
    data = _lists(arrays.values, offsets_of(arrays.shapes.prod(axis=1)), None)
    return _struct({"data": data, "shape": to_arrow(arrays.shapes, count)}, count)


def _with_nulls(values: Any, present: NDArray[np.bool_]) -> Any:
    count = int(np.count_nonzero(present))
    with among_present(present):
        array = to_arrow(values, count)
    if count == len(present):
        return array
    validity = pa.py_buffer(np.packbits(present, bitorder="little"))
    places = offsets_of(present)
    rows = pa.Array.from_buffers(pa.int64(), len(present), [validity, pa.py_buffer(places)])
    return array.take(rows)


def _numbers(numbers: NDArray[Any]) -> Any:
    if numbers.dtype.kind == "c":
        parts = {"real": _numbers(numbers.real), "imag": _numbers(numbers.imag)}
        return _struct(parts, len(numbers))
    if numbers.itemsize == 2 and is_float(numbers.dtype):
        numbers = numbers.astype(np.float32)
    data = np.packbits(numbers, bitorder="little") if numbers.dtype.kind == "b" else numbers
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(_type_of(numbers.dtype), len(numbers), buffers)


def _strings(strings: Any) -> Any:
    try:
        if isinstance(strings, pa.Array):
            strings.validate(full=True)
            return strings
        return pa.array(strings, pa.large_string() if is_text(strings.dtype) else pa.large_binary())
    except pa.ArrowInvalid:
        is_arrow = isinstance(strings, pa.Array)
        map_values(_require_utf8, strings.view(pa.large_binary()).tolist() if is_arrow else strings)
        raise


def _require_utf8(string: str | bytes) -> None:
    if isinstance(string, bytes) and string.decode(errors="replace").encode() != string:
        raise MismatchError(
            f"expected UTF-8 text, which a table needs, found {string!r:.60}; "
            "load the feature as Scalar(bytes)"
        )
