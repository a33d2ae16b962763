"""Holds what a transform returned to what it declared."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from ...features import FeatureConnector, FeaturesDict, Sequence
from ...features.columns.backends import import_tensorflow
from ...features.columns.types import Arrays, Column, Dense, Lists, Masked, dense
from ...features.schema.dtypes import Shape, dtype_name
from ...records.errors import SchemaError
from .ops import Ops

_Kind = TypeVar("_Kind", Lists, Masked, Arrays)


def densified(column: Column, ops: Ops) -> Column:
    """Turns lists of a fixed length into an axis of the array that they hold."""
    if not isinstance(column, Lists):
        return column
    values = densified(column.values, ops)
    if column.length is None or isinstance(values, Lists | Masked | Arrays | dict):
        return Lists(values, column.offsets, column.length)
    count = ops.length(column.offsets) - 1
    rows: Dense = ops.reshape(values, [count, column.length, *dense(values).shape[1:]])
    return rows


def conformed(column: Column, feature: FeatureConnector, rows: int | None, ops: Ops) -> Column:
    """The column in the form that readers give the feature. `rows` is known in NumPy only."""
    if not feature.optional:
        return _present(column, feature, rows, ops)
    column = _expect(column, Masked, "an optional feature")
    _check_rows(column.present.shape[0], rows)
    rows = None if rows is None else int(column.present.sum())
    return Masked(_present(column.values, feature, rows, ops), column.present)


def _present(column: Column, feature: FeatureConnector, rows: int | None, ops: Ops) -> Column:
    if isinstance(feature, FeaturesDict):
        if not isinstance(column, dict) or column.keys() != set(feature):
            raise SchemaError(f"expected a dict with the keys {list(feature)}")
        return {name: conformed(column[name], f, rows, ops) for name, f in feature.items()}
    if isinstance(feature, Sequence):
        if feature.length is not None and len(sizes := getattr(column, "shape", ())) > 1:
            count = ops.length(column)
            _check_shape(sizes[1:2], (feature.length,))
            flat = ops.reshape(column, [count * feature.length, *sizes[2:]])
            column = Lists(flat, ops.arange(count + 1) * feature.length)
        values, offsets, items = _lists(column, rows, ops)
        if feature.length is not None and rows is not None:
            for length in set(np.diff(offsets).tolist()):
                _check_shape((length,), (feature.length,))
        return Lists(conformed(values, feature.feature, items, ops), offsets, feature.length)
    shape = feature.shape
    if None in shape[1:]:
        column = _expect(column, Arrays, f"the shape {shape}")
        _check_rows(column.shapes.shape[0], rows)
        return Arrays(_array(column.values, (), feature.dtype, None), column.shapes, shape)
    column = densified(column, ops)
    if None not in shape:
        return _array(column, shape, feature.dtype, rows)
    values, offsets, items = _lists(column, rows, ops)
    return Lists(_array(values, shape[1:], feature.dtype, items), offsets)


def _lists(column: Column, rows: int | None, ops: Ops) -> tuple[Column, Any, int | None]:
    column = _expect(column, Lists, "a length that varies")
    offsets = ops.cast(column.offsets, np.int64)
    if rows is None:
        return column.values, offsets, None
    _check_rows(len(offsets) - 1, rows)
    if offsets[0] or (offsets[1:] < offsets[:-1]).any():
        raise SchemaError(f"expected offsets that rise from 0, found {offsets}")
    return column.values, offsets, int(offsets[-1])


def _array(array: Any, shape: Shape, dtype: np.dtype[Any], rows: int | None) -> Dense:
    if not hasattr(array, "dtype"):
        raise SchemaError(f"expected an array, found {type(array).__name__}")
    in_numpy = isinstance(array, np.ndarray | np.generic)
    found = dtype_name(array.dtype) if in_numpy else array.dtype.name
    if found != dtype_name(dtype):
        raise SchemaError(f"expected dtype {dtype_name(dtype)}, found {found}; use ops.cast")
    if in_numpy:
        _check_rows(len(array) if array.ndim else None, rows)
        _check_shape(array.shape[1:], shape)
        # Only the declared dtype tells text from bytes.
        return dense(array.view(dtype) if dtype.kind == "O" else array)
    if not array.shape.is_compatible_with([None, *shape]):
        raise SchemaError(f"expected rows of shape {shape}, found {tuple(array.shape[1:])}")
    tensor: Dense = import_tensorflow().ensure_shape(array, [None, *shape])
    return tensor


def _expect(column: Column, kind: type[_Kind], why: str) -> _Kind:
    if not isinstance(column, kind):
        raise SchemaError(f"expected {kind.__name__} for {why}, found {type(column).__name__}")
    return column


def _check_rows(found: int | None, rows: int | None) -> None:
    if rows is not None and found != rows:
        raise SchemaError(f"expected {rows} rows, found {found}")


def _check_shape(found: Shape, shape: Shape) -> None:
    if tuple(found) != shape:
        raise SchemaError(f"expected rows of shape {shape}, found {tuple(found)}")
