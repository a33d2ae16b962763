"""The array operations that columns and transforms need, in NumPy and in TensorFlow.

Batching and transforms are written once against these, so the two readers cannot drift apart.
"""

from __future__ import annotations

import abc
import contextlib
import contextvars
import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...records.core import kernels
from ...records.example.value_lists import offsets_of
from ...records.limits import current_limits
from ...records.optional_imports import import_extra
from ..schema.dtypes import dtype_name
from .allowance import Allowance
from .padding import Axis, Choices, blank, padded, too_long
from .ragged import Ragged

Sizes = Sequence[Choices]

# From this many values in a run, copying it whole is faster than finding each of them.
_LONG_RUN = 64

# Past so many multiplications OpenBLAS wakes its threads, which costs more than they save here.
_ONE_THREAD_PRODUCT = 1 << 18
_BESIDE_PYTHON = contextvars.ContextVar("beside_python", default=False)
_WITHOUT_PYTHON = contextvars.ContextVar("without_python", default=False)


def import_tensorflow() -> Any:
    """TensorFlow, imported at first use."""
    return import_extra("tensorflow", "tf")


class Backend(abc.ABC):
    """Array operations. Counts, lengths and offsets are int64.

    Attributes:
        library: `numpy` or `tensorflow`, for the functions that both spell alike.
    """

    name: str
    library: Any

    def lengths(self, offsets: Any) -> Any:
        """The steps between offsets."""
        return offsets[1:] - offsets[:-1]

    def repeat(self, array: Any, times: Any) -> Any:
        """Each row repeated."""
        return self.library.repeat(array, times, axis=0)

    def runs(self, array: Any, starts: Any, lengths: Any) -> Any:
        """The `lengths` rows from each of `starts` on, end to end."""
        offsets = self.offsets(lengths)
        shifts = self.repeat(starts - offsets[:-1], lengths)
        return self.gather(array, shifts + self.arange(offsets[-1]))

    def stack_sizes(self, sizes: Sequence[Any]) -> Any:
        """Vectors side by side, as the columns of a matrix."""
        return self.library.stack(sizes, axis=1)

    @abc.abstractmethod
    def constant(self, array: NDArray[Any]) -> Any:
        """A NumPy array as one of this library."""

    @abc.abstractmethod
    def cast(self, array: Any, dtype: DTypeLike) -> Any:
        """Numbers in another dtype."""

    @abc.abstractmethod
    def arange(self, stop: Any) -> Any:
        """0 to `stop` - 1."""

    @abc.abstractmethod
    def full(self, shape: Sequence[Any], scalar: Any) -> Any:
        """An array of copies of a `constant`."""

    @abc.abstractmethod
    def compress(self, array: Any, keep: Any) -> Any:
        """The rows where `keep` is true."""

    @abc.abstractmethod
    def argmax(self, matrix: Any) -> Any:
        """The first position of each row's maximum, or -1 if the row holds a NaN."""

    @abc.abstractmethod
    def search(self, ascending: Any, values: Any) -> Any:
        """How many entries of a sorted vector are below each value."""

    @abc.abstractmethod
    def count(self, array: Any) -> Any:
        """The number of rows."""

    @abc.abstractmethod
    def reshape(self, array: Any, shape: Sequence[Any]) -> Any:
        """`array` in another shape."""

    @abc.abstractmethod
    def offsets(self, lengths: Any) -> Any:
        """The running total of integers or booleans, with a leading 0."""

    @abc.abstractmethod
    def gather(self, array: Any, rows: Any) -> Any:
        """The given rows."""

    @abc.abstractmethod
    def products(self, matrix: Any) -> Any:
        """The product of each row."""

    @abc.abstractmethod
    def sums(self, matrix: Any, offsets: Any) -> Any:
        """The sum of the rows between each two offsets."""

    @abc.abstractmethod
    def weighted(self, matrix: Any, weights: NDArray[Any]) -> Any:
        """The product of a matrix and a small constant one."""

    @abc.abstractmethod
    def windows(self, vector: Any, starts: Any, length: int) -> Any:
        """A row of `length` consecutive values for each start."""

    @abc.abstractmethod
    def power_spectra(self, matrix: Any, size: int) -> Any:
        """The squared magnitudes of the real Fourier transform of each row, padded to `size`."""

    @abc.abstractmethod
    def resampled(self, pixels: Any, starts: Any, steps: Any, size: Any) -> Any:
        """A picture of `size`, made with a triangle filter that widens with a step above 1.

        Along the height and the width, its pixel `i` is centred at `start + (i + 0.5) * step`.
        """

    @abc.abstractmethod
    def spread(self, values: Any, present: Any) -> Any:
        """`values` in the rows where `present` is true, and filler in the others."""

    @abc.abstractmethod
    def ragged(self, values: Any, axes: Sequence[Axis]) -> Any:
        """`values` under ragged `axes`, outermost first."""

    @abc.abstractmethod
    def padded(
        self,
        values: Any,
        axes: Sequence[Axis],
        sizes: Sizes,
        allowance: Allowance,
        path: str,
        fill: Any,
    ) -> Any:
        """The same, dense: each axis takes the least of its `sizes` that holds its rows."""

    @abc.abstractmethod
    def item_bytes(self, array: Any) -> int:
        """The size of one value. A string counts as a reference to it."""

    @abc.abstractmethod
    def afforded(
        self, array: Any, allowance: Allowance, counts: Any, each: int, path: str = ""
    ) -> Any:
        """`array`, once `allowance` has room for `each` bytes times the sum of `counts`."""


class _NumPy(Backend):
    name, library = "numpy", np

    def runs(self, array: Any, starts: Any, lengths: Any) -> Any:
        if lengths.sum() <= _LONG_RUN * len(lengths):
            return super().runs(array, starts, lengths)
        parts = map(slice, starts.tolist(), (starts + lengths).tolist())
        joined = np.empty((lengths.sum(), *array.shape[1:]), array.dtype)
        return np.concatenate([array[part] for part in parts], out=joined)

    def constant(self, array: NDArray[Any]) -> Any:
        return array

    def cast(self, array: Any, dtype: DTypeLike) -> Any:
        return array.astype(dtype, copy=False)

    def arange(self, stop: Any) -> Any:
        return np.arange(stop, dtype=np.int64)

    def full(self, shape: Sequence[Any], scalar: Any) -> Any:
        return np.full(shape, scalar)

    def compress(self, array: Any, keep: Any) -> Any:
        return array[keep]

    def argmax(self, matrix: Any) -> Any:
        return np.where((matrix != matrix).any(axis=1), -1, matrix.argmax(axis=1))

    def search(self, ascending: Any, values: Any) -> Any:
        return np.searchsorted(ascending, values)

    def count(self, array: Any) -> Any:
        return len(array)

    def reshape(self, array: Any, shape: Sequence[Any]) -> Any:
        return array.reshape(shape)

    def offsets(self, lengths: Any) -> Any:
        return offsets_of(lengths)

    def gather(self, array: Any, rows: Any) -> Any:
        return array.take(rows, axis=0)

    def products(self, matrix: Any) -> Any:
        return matrix.prod(axis=1)

    def sums(self, matrix: Any, offsets: Any) -> Any:
        # `reduceat` would give an empty range the row that follows it.
        filled = offsets[1:] > offsets[:-1]
        return self.spread(np.add.reduceat(matrix, offsets[:-1][filled]), filled)

    def weighted(self, matrix: Any, weights: NDArray[Any]) -> Any:
        rows = max(_ONE_THREAD_PRODUCT // weights.size, 1)
        product = np.empty((len(matrix), weights.shape[1]), weights.dtype)
        for at in range(0, len(matrix), rows):
            np.matmul(matrix[at : at + rows], weights, out=product[at : at + rows])
        return product

    def windows(self, vector: Any, starts: Any, length: int) -> Any:
        return np.lib.stride_tricks.sliding_window_view(vector, length)[starts]

    def power_spectra(self, matrix: Any, size: int) -> Any:
        spectra = np.fft.rfft(matrix, size)
        return np.square(spectra.real) + np.square(spectra.imag)

    def resampled(self, pixels: Any, starts: Any, steps: Any, size: Any) -> Any:
        made = np.empty((*size, pixels.shape[2]), pixels.dtype)
        pixels = np.require(pixels, requirements=["C", "A"])
        kernels.resample_pixels(pixels, tuple(starts), tuple(steps), made)
        return made

    def spread(self, values: Any, present: Any) -> Any:
        if len(values) == len(present):
            return values
        rows = blank((len(present), *values.shape[1:]), values.dtype)
        rows[present] = values
        return rows

    def ragged(self, values: Any, axes: Sequence[Axis]) -> Any:
        for axis in reversed(axes):
            # The core gives columns of equal rows one array of offsets, which a user may change.
            own = Axis(axis.offsets.copy(), axis.length, axis.shapes)
            values = Ragged._unchecked(values, own, current_limits())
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
        return padded(values, axes, sizes, allowance, path, fill)

    def item_bytes(self, array: Any) -> int:
        return int(array.itemsize)

    def afforded(
        self, array: Any, allowance: Allowance, counts: Any, each: int, path: str = ""
    ) -> Any:
        allowance.spend(int(np.sum(counts, dtype=np.float64)) * each, path)
        return array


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


def named_ops(name: str, kind: str = "feature") -> Any:
    """A context whose ops carry their owner's name. An op's error tells nothing else of where."""
    return import_tensorflow().name_scope(f"{kind}." + re.sub(r"[^A-Za-z0-9.]", "_", name))


@contextlib.contextmanager
def beside_python() -> Iterator[None]:
    """Says that the graphs made inside run in this process, and are never saved or sent away."""
    token = _BESIDE_PYTHON.set(True)
    try:
        yield
    finally:
        _BESIDE_PYTHON.reset(token)


@contextlib.contextmanager
def without_python() -> Iterator[None]:
    """Says that the graphs made inside may be saved or sent away, so they must stand alone."""
    token = _WITHOUT_PYTHON.set(True)
    try:
        yield
    finally:
        _WITHOUT_PYTHON.reset(token)


def must_stand_alone() -> bool:
    """Whether the ops being made may not call Python at all, nor use this process's resources."""
    return _WITHOUT_PYTHON.get()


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
