"""Decoding one row at a time inside a TensorFlow graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .backends import TENSORFLOW, import_tensorflow
from .columns import Arrays, Column, Lists, Masked, column_of
from .dtypes import Shape
from .tf_parsing import tf_dtype

_ROWS_AT_ONCE = 16


def count_rows(column: Column) -> Any:
    """The number of rows in a TensorFlow column."""
    if isinstance(column, dict):
        return count_rows(next(iter(column.values())))
    if isinstance(column, Lists):
        return TENSORFLOW.count(column.offsets) - 1
    if isinstance(column, Masked):
        return TENSORFLOW.count(column.present)
    return TENSORFLOW.count(column.shapes if isinstance(column, Arrays) else column)


def stack_rows(row: Callable[[Any], Any], count: Any, shape: Shape, dtype: np.dtype[Any]) -> Column:
    """The column of `row(0)` to `row(count - 1)`, each a tensor of the declared shape."""
    tf = import_tensorflow()
    count = tf.cast(count, tf.int32)

    def step(index: Any, values: Any, shapes: Any) -> tuple[Any, Any, Any]:
        tensor = tf.ensure_shape(row(index), shape)
        values = values.write(index, tf.reshape(tensor, [-1]))
        return index + 1, values, shapes.write(index, tf.shape(tensor, tf.int64))

    # One extra, empty entry lets TensorFlow join the values of no rows at all.
    values = tf.TensorArray(tf_dtype(dtype), count + 1, infer_shape=False, element_shape=[None])
    values = values.write(count, tf.zeros([0], tf_dtype(dtype)))
    shapes = tf.TensorArray(tf.int64, count, element_shape=[len(shape)])
    _, values, shapes = tf.while_loop(
        lambda index, *_: index < count,
        step,
        (tf.constant(0), values, shapes),
        parallel_iterations=_ROWS_AT_ONCE,
    )
    sizes = tf.reshape(shapes.stack(), [count, len(shape)])
    return column_of(values.concat(), sizes, shape, TENSORFLOW)
