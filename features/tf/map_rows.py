"""Decoding one row at a time inside a TensorFlow graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..columns.allowance import Allowance, one_batch
from ..columns.backends import TENSORFLOW, import_tensorflow
from ..columns.types import Column, Dense, column_of
from ..schema.dtypes import Shape
from .parse import tf_dtype

RowMaker = Callable[[Any], Any]

_ROWS_AT_ONCE = 16


def stack_rows(row: RowMaker, count: Any, shape: Shape, dtype: np.dtype[Any]) -> Column:
    """The column of `row(0)` to `row(count - 1)`, each a tensor of the declared shape."""
    return _stacked([(None, row)], import_tensorflow().cast(count, "int32"), shape, dtype)


def stack_cases(
    cases: Sequence[tuple[Any, RowMaker]], shape: Shape, dtype: np.dtype[Any]
) -> Column:
    """The same where rows are made in several ways. Each row is in the mask of just one case.

    A loop for each case is much faster than a conditional inside one loop, or around several.
    """
    tf = import_tensorflow()
    indexed = [(tf.cast(tf.where(mask)[:, 0], tf.int32), row) for mask, row in cases]
    return _stacked(indexed, tf.size(cases[0][0]), shape, dtype)


def _stacked(
    cases: Sequence[tuple[Any, RowMaker]], count: Any, shape: Shape, dtype: np.dtype[Any]
) -> Column:
    """Each case has the indices of its rows, or None for all."""
    tf = import_tensorflow()
    kind = tf_dtype(dtype)
    if None in shape:
        # One extra, empty entry lets TensorFlow join the values of no rows at all.
        values = tf.TensorArray(kind, count + 1, infer_shape=False, element_shape=[None])
        shapes = tf.TensorArray(tf.int64, count, element_shape=[len(shape)])
        made = [values.write(count, tf.zeros([0], kind)), shapes]
    else:
        made = [tf.TensorArray(kind, count, element_shape=shape)]
    for indices, row in cases:
        made = _written(made, indices, count if indices is None else tf.size(indices), row, shape)
    if None not in shape:
        rows: Dense = made[0].stack()
        return rows
    sizes = tf.reshape(made[1].stack(), [count, len(shape)])
    return column_of(made[0].concat(), sizes, shape, TENSORFLOW)


def _written(made: list[Any], indices: Any, count: Any, row: RowMaker, shape: Shape) -> list[Any]:
    tf = import_tensorflow()

    def step(at: Any, arrays: list[Any]) -> tuple[Any, list[Any]]:
        index = at if indices is None else tf.gather(indices, at)
        # A total that is made inside a loop cannot be used outside it.
        with one_batch(Allowance("decode to")):
            tensor = tf.ensure_shape(row(index), shape)
        parts = (
            [tf.reshape(tensor, [-1]), tf.shape(tensor, tf.int64)] if None in shape else [tensor]
        )
        return at + 1, [array.write(index, part) for array, part in zip(arrays, parts, strict=True)]

    start = tf.constant(0), made
    return list(
        tf.while_loop(lambda at, _: at < count, step, start, parallel_iterations=_ROWS_AT_ONCE)[1]
    )
