"""Users' array-likes as flat values and shapes, checked against a declared shape."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...records.errors import ExampleError
from ...records.example.value_lists import Offsets, row_of
from ..columns.error_paths import map_values, under_key
from ..schema.dtypes import BYTES, Shape, fits, is_text, known_sizes
from .arrow import ArrowArray, dense_numbers
from .lists import check_empty_rows, flatten
from .scalars import to_numbers, to_strings
from .values import Table, Values, as_list, as_sequence, as_values, describe, is_array


@dataclass(slots=True)
class FlatArrays:
    """Arrays end to end: a NumPy vector of numbers, or an Arrow array of strings."""

    values: Any
    shapes: Offsets

    @property
    def sizes(self) -> Offsets:
        """The number of values in each array."""
        sizes: Offsets = self.shapes.prod(axis=1)
        return sizes


def flat_arrays(values: Values, shape: Shape, dtype: np.dtype[Any]) -> FlatArrays:
    """Validates a column of array-likes."""
    if not shape:
        return FlatArrays(_scalars(values, dtype), np.empty((len(values), 0), np.int64))
    if shape.count(None) > 1 and is_data_and_shape(values):
        return _of_data_and_shapes(values, shape, dtype)
    if None in shape[1:]:
        return _one_by_one(as_list(values), shape, dtype)
    levels: list[Offsets | int] = []  # An axis of one array has just its size.
    items = values
    with _naming_shapes(values, shape, levels):
        for axis, size in enumerate(shape):
            dense = dense_numbers(items) if size and isinstance(items, ArrowArray) else items
            if size and type(dense) is np.ndarray and dense.shape[1:2] == (size,):
                items = as_values(dense.reshape(len(dense) * size, *dense.shape[2:]))
                levels.append(size)
                continue
            rows, (items, offsets) = items, flatten(items, size, named=False)
            if not size:
                check = functools.partial(check_empty_shape, shape=shape[axis:])
                check_empty_rows(rows, offsets, check)
            levels.append(offsets)
        flat = _scalars(items, dtype)
    shapes = np.empty((len(values), len(shape)), np.int64)
    shapes[:, 0], shapes[:, 1:] = shape[0] or np.diff(levels[0]), known_sizes(shape[1:])
    return FlatArrays(flat, shapes)


def is_data_and_shape(values: Any) -> bool:
    """Whether these are tensors as a table holds those that have several unknown sizes."""
    if isinstance(values, Table):
        return values.columns.keys() == {"data", "shape"}
    if not isinstance(values, list) or not values:
        return False
    return all(type(row) is dict and row.keys() == {"data", "shape"} for row in values)


def _of_data_and_shapes(values: Any, shape: Shape, dtype: np.dtype[Any]) -> FlatArrays:
    def member(name: str, shape: Shape, dtype: np.dtype[Any]) -> FlatArrays:
        column = values.columns[name] if isinstance(values, Table) else [v[name] for v in values]
        with under_key(name):
            return flat_arrays(column, shape, dtype)

    data = member("data", (None,), dtype)
    shapes = member("shape", (len(shape),), np.dtype(np.int64)).values.reshape(-1, len(shape))
    for row, (found, size) in enumerate(zip(shapes.tolist(), data.sizes.tolist(), strict=True)):
        if not fits(found, shape) or min(found) < 0 or math.prod(found) != size:
            reason = f"expected shape {shape}, found shape {tuple(found)} with {size} values"
            raise ExampleError(reason, row)
    return FlatArrays(data.values, shapes)


def check_empty_shape(given: Any, shape: Shape) -> None:
    """Refuses an empty array of another shape. One of rank 1 is as good as an empty list."""
    if is_array(given) and len(found := tuple(np.shape(given))) > 1 and not fits(found, shape):
        raise ExampleError(_wrong_shape(given, found, shape))


def _scalars(values: Values, dtype: np.dtype[Any]) -> Any:
    return to_strings(values, text=is_text(dtype)) if dtype == BYTES else to_numbers(values, dtype)


@contextlib.contextmanager
def _naming_shapes(values: Values, shape: Shape, levels: list[Offsets | int]) -> Iterator[None]:
    """Traces an error back to its array, and speaks of shapes if that is what is wrong."""
    try:
        yield
    except ExampleError as error:
        for level in reversed(levels):
            if isinstance(level, int):
                row, position = divmod(error.index, level)
            else:
                row = row_of(level, error.index)
                position = error.index - int(level[row])
            error.index, error.path = row, (position, *error.path)
        value = as_list(values)[error.index]
        found = shape_of(value)
        if not fits(found, shape):
            raise ExampleError(_wrong_shape(value, found, shape), error.index) from None
        raise


def _wrong_shape(value: Any, found: tuple[int, ...], shape: Shape) -> str:
    return f"expected shape {shape}, found {f'shape {found}' if found else describe(value)}"


def shape_of(value: Any) -> tuple[int, ...]:
    """The shape that `value` has if it is rectangular, judged by its first items."""
    try:
        items = as_sequence(value)
    except ExampleError:
        return ()
    if isinstance(items, np.ndarray) and (items.dtype != BYTES or not items.size):
        return items.shape
    return (len(items), *(shape_of(items[0]) if len(items) else ()))


def _one_by_one(rows: list[Any], shape: Shape, dtype: np.dtype[Any]) -> FlatArrays:
    def one(value: Any) -> FlatArrays:
        found = shape_of(value)
        if found and not found[-1] and not isinstance(value, np.ndarray):
            # An empty list has nothing inside to show the remaining sizes.
            found += tuple(size or 0 for size in shape[len(found) :])
        if not fits(found, shape):
            raise ExampleError(_wrong_shape(value, found, shape))
        if type(value) is np.ndarray and not value.size:  # It may have billions of empty rows.
            empty = flat_arrays(value.reshape(1, 0), (0,), dtype)
            return FlatArrays(empty.values, np.array([found], np.int64))
        return flat_arrays(value[None] if type(value) is np.ndarray else [value], found, dtype)

    arrays = map_values(one, rows) or [flat_arrays([], (0,) * len(shape), dtype)]
    join = pa.concat_arrays if dtype == BYTES else np.concatenate
    shapes = np.concatenate([array.shapes for array in arrays])
    return FlatArrays(join([array.values for array in arrays]), shapes)
