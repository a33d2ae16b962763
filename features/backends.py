"""The few array operations that columns need, in NumPy and in TensorFlow.

Batching is written once against these, so the two readers cannot drift apart.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..records.errors import UsageError
from ..records.extras import import_extra
from ..records.value_lists import offsets_of
from .ragged import Ragged, blank


def import_tensorflow() -> Any:
    """TensorFlow, imported at first use."""
    return import_extra("tensorflow", "tf")


@dataclass(slots=True)
class Axis:
    """One ragged axis above flat values.

    Attributes:
        offsets: Where each row starts.
        length: The size of every row, if it is declared.
        shapes: The shape of each row, if each is one dense array.
    """

    offsets: Any
    length: int | None = None
    shapes: Any = None


class Backend(Protocol):
    """Array operations. Counts, lengths and offsets are int64."""

    name: str

    def count(self, array: Any) -> Any:
        """The number of rows."""

    def reshape(self, array: Any, shape: Sequence[Any]) -> Any:
        """`array` in another shape."""

    def offsets(self, lengths: Any) -> Any:
        """The running total of integers or booleans, with a leading 0."""

    def lengths(self, offsets: Any) -> Any:
        """The steps between offsets."""

    def gather(self, array: Any, rows: Any) -> Any:
        """The given rows."""

    def repeat(self, array: Any, times: Any) -> Any:
        """Each row repeated."""

    def products(self, matrix: Any) -> Any:
        """The product of each row."""

    def stack_sizes(self, sizes: Sequence[Any]) -> Any:
        """Vectors side by side, as the columns of a matrix."""

    def spread(self, values: Any, present: Any) -> Any:
        """`values` in the rows where `present` is true, and filler in the others."""

    def ragged(self, values: Any, axes: Sequence[Axis]) -> Any:
        """`values` under ragged `axes`, outermost first."""

    def padded(
        self, values: Any, axes: Sequence[Axis], sizes: Sequence[int | None], path: str
    ) -> Any:
        """The same, dense: each axis has its entry of `sizes`, or else its longest length."""


class _NumPy:
    name = "numpy"

    def count(self, array: Any) -> Any:
        return len(array)

    def reshape(self, array: Any, shape: Sequence[Any]) -> Any:
        return array.reshape(shape)

    def offsets(self, lengths: Any) -> Any:
        return offsets_of(lengths)

    def lengths(self, offsets: Any) -> Any:
        return offsets[1:] - offsets[:-1]

    def gather(self, array: Any, rows: Any) -> Any:
        return array[rows]

    def repeat(self, array: Any, times: Any) -> Any:
        return np.repeat(array, times, axis=0)

    def products(self, matrix: Any) -> Any:
        return matrix.prod(axis=1)

    def stack_sizes(self, sizes: Sequence[Any]) -> Any:
        return np.stack(sizes, axis=1)

    def spread(self, values: Any, present: Any) -> Any:
        if len(values) == len(present):
            return values
        rows = blank((len(present), *values.shape[1:]), values.dtype)
        rows[present] = values
        return rows

    def ragged(self, values: Any, axes: Sequence[Axis]) -> Any:
        for axis in reversed(axes):
            values = Ragged._unchecked(values, axis.offsets, axis.length, axis.shapes)
        return values

    def padded(
        self, values: Any, axes: Sequence[Axis], sizes: Sequence[int | None], path: str
    ) -> Any:
        try:
            return self.ragged(values, axes).to_padded(sizes)
        except UsageError as error:
            raise UsageError(f"feature {path!r}: {error}") from None


class _TensorFlow:
    name = "tensorflow"

    @functools.cached_property
    def tf(self) -> Any:
        return import_tensorflow()

    def count(self, array: Any) -> Any:
        known = array.shape[0]
        return self.tf.shape(array, self.tf.int64)[0] if known is None else known

    def reshape(self, array: Any, shape: Sequence[Any]) -> Any:
        tf = self.tf
        sizes = [tf.cast(size, tf.int64) if tf.is_tensor(size) else size for size in shape]
        return tf.reshape(array, tf.convert_to_tensor(sizes, tf.int64))

    def offsets(self, lengths: Any) -> Any:
        return self.tf.pad(self.tf.cumsum(self.tf.cast(lengths, self.tf.int64)), [[1, 0]])

    def lengths(self, offsets: Any) -> Any:
        return offsets[1:] - offsets[:-1]

    def gather(self, array: Any, rows: Any) -> Any:
        return self.tf.gather(array, rows)

    def repeat(self, array: Any, times: Any) -> Any:
        return self.tf.repeat(array, times, axis=0)

    def products(self, matrix: Any) -> Any:
        return self.tf.reduce_prod(matrix, axis=1)

    def stack_sizes(self, sizes: Sequence[Any]) -> Any:
        return self.tf.stack(sizes, axis=1)

    def spread(self, values: Any, present: Any) -> Any:
        tf = self.tf
        if values.shape.rank == 1 and values.dtype != tf.string:
            # The fewest ops, for tables of optional numbers. The cast's ones are all replaced.
            zeros = tf.cast(present, values.dtype)
            return tf.tensor_scatter_nd_update(zeros, tf.where(present), values)
        ones = tf.cast(present, tf.int32)
        filler = tf.zeros([1, *values.shape[1:]], values.dtype)
        return tf.gather(tf.concat([filler, values], 0), tf.cumsum(ones) * ones)

    def ragged(self, values: Any, axes: Sequence[Axis]) -> Any:
        tf = self.tf
        for axis in reversed(axes):
            if axis.length is None:
                values = tf.RaggedTensor.from_row_splits(values, axis.offsets, validate=False)
            else:
                length = tf.constant(axis.length, tf.int64)
                values = tf.RaggedTensor.from_uniform_row_length(
                    values, length, self.count(axis.offsets) - 1, validate=False
                )
        return values

    def padded(
        self, values: Any, axes: Sequence[Axis], sizes: Sequence[int | None], path: str
    ) -> Any:
        tf = self.tf
        fixed = [axis.length or size for axis, size in zip(axes, sizes, strict=True)]
        for axis, size in zip(axes, sizes, strict=True):
            if size is not None:
                longest = tf.reduce_max(self.lengths(axis.offsets))
                message = [f"feature {path!r}: cannot pad to {size}: a row has length", longest]
                values = after_check(values, longest <= size, message)
        ragged = self.ragged(values, [Axis(axis.offsets) for axis in axes])
        return ragged.to_tensor(shape=[None, *fixed, *values.shape[1:]])


def named_ops(name: str) -> Any:
    """A context whose ops carry a feature's name. An op's error tells nothing else of the place."""
    return import_tensorflow().name_scope("feature." + re.sub(r"[^A-Za-z0-9.]", "_", name))


def after_check(tensor: Any, condition: Any, message: Sequence[Any]) -> Any:
    """`tensor`, computed only if every entry of `condition` holds; otherwise the graph fails."""
    tf = import_tensorflow()
    # `tf.Assert` wraps the op in a conditional, which is slower to trace and to run.
    check = tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=list(message))
    with tf.control_dependencies([check]):
        return tf.identity(tensor)


NUMPY: Backend = _NumPy()
TENSORFLOW: Backend = _TensorFlow()
