"""The array operations in TensorFlow."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...schema.dtypes import dtype_name
from ..allowance import Allowance
from ..padding import Axis, too_long
from .base import Backend, Sizes
from .graphs import after_check, import_tensorflow


class _TensorFlow(Backend):
    name = "tensorflow"

    @functools.cached_property
    def library(self) -> Any:
        return import_tensorflow()

    def constant(self, array: NDArray[Any]) -> Any:
        return self.library.constant(array, self.library.as_dtype(dtype_name(array.dtype)))

    def cast(self, array: Any, dtype: DTypeLike) -> Any:
        return self.library.cast(array, dtype_name(np.dtype(dtype)))

    def arange(self, stop: Any) -> Any:
        return self.library.range(stop, dtype=self.library.int64)

    def full(self, shape: Sequence[Any], scalar: Any) -> Any:
        return self.library.fill([self.cast(size, np.int64) for size in shape], scalar)

    def concat(self, arrays: Sequence[Any], axis: int) -> Any:
        return self.library.concat(arrays, axis)

    def compress(self, array: Any, keep: Any) -> Any:
        return self.gather(array, self.library.where(keep)[:, 0])

    def argmax(self, matrix: Any) -> Any:
        tf = self.library
        has_nan = tf.reduce_any(matrix != matrix, axis=1)
        return tf.where(has_nan, tf.constant(-1, tf.int64), tf.argmax(matrix, axis=1))

    def search(self, ascending: Any, values: Any) -> Any:
        tf = self.library
        found = tf.searchsorted(ascending, tf.reshape(values, [-1]), out_type=tf.int64)
        return tf.ensure_shape(tf.reshape(found, tf.shape(values)), values.shape)

    def count(self, array: Any) -> Any:
        known = array.shape[0]
        return self.library.shape(array, self.library.int64)[0] if known is None else known

    def reshape(self, array: Any, shape: Sequence[Any]) -> Any:
        tf = self.library
        sizes = [tf.cast(size, tf.int64) if tf.is_tensor(size) else size for size in shape]
        return tf.reshape(array, tf.convert_to_tensor(sizes, tf.int64))

    def offsets(self, lengths: Any) -> Any:
        return self.library.pad(
            self.library.cumsum(self.library.cast(lengths, self.library.int64)), [[1, 0]]
        )

    def gather(self, array: Any, rows: Any) -> Any:
        return self.library.gather(array, rows)

    def products(self, matrix: Any) -> Any:
        return self.library.reduce_prod(matrix, axis=1)

    def sums(self, matrix: Any, offsets: Any) -> Any:
        count = self.count(offsets) - 1
        ranges = self.repeat(self.arange(count), self.lengths(offsets))
        return self.library.math.unsorted_segment_sum(matrix, ranges, count)

    def weighted(self, matrix: Any, weights: NDArray[Any]) -> Any:
        return matrix @ self.constant(weights)

    def windows(self, vector: Any, starts: Any, length: int) -> Any:
        return self.gather(vector, starts[:, None] + self.arange(length))

    def power_spectra(self, matrix: Any, size: int) -> Any:
        tf = self.library
        spectra = tf.signal.rfft(matrix, [size])
        return tf.square(tf.math.real(spectra)) + tf.square(tf.math.imag(spectra))

    def resampled(self, pixels: Any, starts: Any, steps: Any, size: Any) -> Any:
        tf = self.library
        made = tf.raw_ops.ScaleAndTranslate(
            images=pixels[None],
            size=tf.cast(size, tf.int32),
            scale=tf.cast(1 / steps, tf.float32),
            translation=tf.cast(-starts / steps, tf.float32),
            kernel_type="triangle",
        )[0]
        if pixels.dtype.is_floating:
            return made
        return tf.cast(tf.minimum(made + 0.5, pixels.dtype.max), pixels.dtype)

    def spread(self, values: Any, present: Any) -> Any:
        tf = self.library
        if values.shape.rank == 1 and values.dtype != tf.string:
            # The fewest ops, for tables of optional numbers. The cast's ones are all replaced.
            zeros = tf.cast(present, values.dtype)
            return tf.tensor_scatter_nd_update(zeros, tf.where(present), values)
        ones = tf.cast(present, tf.int32)
        # The filler may be huge, so it waits for the check of the limit that its inputs carry.
        with tf.control_dependencies([values, present]):
            filler = tf.zeros([1, *values.shape[1:]], values.dtype)
        return tf.gather(tf.concat([filler, values], 0), tf.cumsum(ones) * ones)

    def ragged(self, values: Any, axes: Sequence[Axis]) -> Any:
        tf = self.library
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
        self,
        values: Any,
        axes: Sequence[Axis],
        sizes: Sizes,
        allowance: Allowance,
        path: str,
        fill: Any,
    ) -> Any:
        tf = self.library
        rows = self.count(axes[0].offsets) - 1
        shape: list[Any] = []
        for axis, choices in zip(axes, sizes, strict=True):
            if axis.length:
                shape.append(axis.length)
                continue
            size = longest = tf.maximum(tf.reduce_max(self.lengths(axis.offsets)), 0)
            if choices and choices[-1] < 2**63:
                message = [too_long(path, choices), longest]
                values = after_check(values, longest <= choices[-1], message)
            if choices[1:]:
                listed = tf.constant([min(choice, 2**63 - 1) for choice in choices], tf.int64)
                size = tf.reduce_min(tf.where(listed >= longest, listed, listed[-1]))
            shape.append(choices[0] if len(choices) == 1 else size)
        shape.extend(values.shape[1:])
        known = [None if tf.is_tensor(size) else size for size in shape]
        varying = [rows, *filter(tf.is_tensor, shape)]
        count = tf.reduce_prod(tf.cast(tf.maximum(tf.stack(varying), 1), tf.float64))
        each = math.prod(map(int, filter(None, known)))
        values = self.afforded(values, allowance, count, each * self.item_bytes(values), path)
        ragged = self.ragged(values, [Axis(axis.offsets) for axis in axes])
        fill = None if fill is None else tf.constant(fill, values.dtype)
        if not any(choices[1:] for choices in sizes):
            return ragged.to_tensor(fill, shape=[None, *known])
        dense = ragged.to_tensor(fill, shape=tf.convert_to_tensor([rows, *shape], tf.int64))
        return tf.ensure_shape(dense, [ragged.shape[0], *known])

    def item_bytes(self, array: Any) -> int:
        return int(np.dtype(array.dtype.as_numpy_dtype).itemsize)

    def afforded(
        self, array: Any, allowance: Allowance, counts: Any, each: int, path: str = ""
    ) -> Any:
        tf = self.library
        if path and each > allowance.limits.batch_bytes:
            # TensorFlow would make filler of a fixed size before any check had run.
            raise allowance.refusal(each, path)
        allowance.spent += tf.reduce_sum(tf.cast(counts, tf.float64)) * float(each)
        fits = allowance.spent <= float(allowance.limits.batch_bytes)
        return after_check(array, fits, [str(allowance.refusal(None, path)), allowance.spent])


TENSORFLOW: Backend = _TensorFlow()
