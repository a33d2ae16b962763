"""The few array operations that columns need, in NumPy and in TensorFlow.

Batching is written once against these, so the two readers cannot drift apart.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from ...records.example.value_lists import offsets_of
from ...records.limits import current_limits
from ...records.optional_imports import import_extra
from .allowance import Allowance
from .padding import Axis, blank, padded
from .ragged import Ragged

Sizes = Sequence[int | None]

_BESIDE_PYTHON = contextvars.ContextVar("beside_python", default=False)


def import_tensorflow() -> Any:
    """TensorFlow, imported at first use."""
    return import_extra("tensorflow", "tf")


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
        self, values: Any, axes: Sequence[Axis], sizes: Sizes, allowance: Allowance, path: str
    ) -> Any:
        """The same, dense: each axis has its entry of `sizes`, or else its longest length."""

    def item_bytes(self, array: Any) -> int:
        """The size of one value. A string counts as a reference to it."""

    def afforded(
        self, array: Any, allowance: Allowance, counts: Any, each: int, path: str = ""
    ) -> Any:
        """`array`, once `allowance` has room for `each` bytes times the sum of `counts`."""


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
            values = Ragged._unchecked(values, axis, current_limits())
        return values

    def padded(
        self, values: Any, axes: Sequence[Axis], sizes: Sizes, allowance: Allowance, path: str
    ) -> Any:
        return padded(values, axes, sizes, allowance, path)

    def item_bytes(self, array: Any) -> int:
        return int(array.itemsize)

    def afforded(
        self, array: Any, allowance: Allowance, counts: Any, each: int, path: str = ""
    ) -> Any:
        allowance.spend(int(np.sum(counts, dtype=np.float64)) * each, path)
        return array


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
        self, values: Any, axes: Sequence[Axis], sizes: Sizes, allowance: Allowance, path: str
    ) -> Any:
        tf = self.tf
        fixed = [axis.length or size for axis, size in zip(axes, sizes, strict=True)]
        varying = [self.count(axes[0].offsets) - 1]
        for axis, size in zip(axes, sizes, strict=True):
            if axis.length:
                continue
            longest = tf.reduce_max(self.lengths(axis.offsets))
            if size is None:
                varying.append(longest)
            elif size < 2**63:
                message = [f"feature {path!r}: cannot pad to {size}: a row has length", longest]
                values = after_check(values, longest <= size, message)
        count = tf.reduce_prod(tf.cast(tf.maximum(tf.stack(varying), 1), tf.float64))
        each = math.prod(map(int, filter(None, [*fixed, *values.shape[1:]])))
        values = self.afforded(values, allowance, count, each * self.item_bytes(values), path)
        ragged = self.ragged(values, [Axis(axis.offsets) for axis in axes])
        return ragged.to_tensor(shape=[None, *fixed, *values.shape[1:]])

    def item_bytes(self, array: Any) -> int:
        return int(np.dtype(array.dtype.as_numpy_dtype).itemsize)

    def afforded(
        self, array: Any, allowance: Allowance, counts: Any, each: int, path: str = ""
    ) -> Any:
        tf = self.tf
        if path and each > allowance.limits.batch_bytes:
            # TensorFlow would make filler of a fixed size before any check had run.
            raise allowance.refusal(each, path)
        allowance.spent += tf.reduce_sum(tf.cast(counts, tf.float64)) * float(each)
        fits = allowance.spent <= float(allowance.limits.batch_bytes)
        return after_check(array, fits, [str(allowance.refusal(None, path)), allowance.spent])


def named_ops(name: str) -> Any:
    """A context whose ops carry a feature's name. An op's error tells nothing else of the place."""
    return import_tensorflow().name_scope("feature." + re.sub(r"[^A-Za-z0-9.]", "_", name))


@contextlib.contextmanager
def beside_python() -> Iterator[None]:
    """Says that the graphs made inside run in this process, and are never saved or sent away."""
    token = _BESIDE_PYTHON.set(True)
    try:
        yield
    finally:
        _BESIDE_PYTHON.reset(token)


def may_call_python() -> bool:
    """Whether the ops being made can count on this process's Python."""
    return _BESIDE_PYTHON.get() or bool(import_tensorflow().executing_eagerly())


def after_check(tensor: Any, condition: Any, message: Sequence[Any]) -> Any:
    """`tensor`, computed only if every entry of `condition` holds; otherwise the graph fails."""
    tf = import_tensorflow()
    # `tf.Assert` wraps the op in a conditional, which is slower to trace and to run.
    check = tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=list(message))
    with tf.control_dependencies([check]):
        return tf.identity(tensor)


NUMPY: Backend = _NumPy()
TENSORFLOW: Backend = _TensorFlow()
