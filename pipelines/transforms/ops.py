"""Array operations that give the same values in NumPy and in a TensorFlow graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...features.columns.backends import NUMPY, TENSORFLOW, Backend, after_check, must_stand_alone
from ...features.columns.error_paths import among_present, inside_lists, map_values
from ...features.columns.types import Arrays, Column, Lists, Masked, stack_arrays
from ...features.schema.dtypes import Shape
from ...features.tf.map_rows import stack_rows
from ...records.errors import MismatchError
from ...records.limits import current_limits
from .text.vocabulary import Vocabulary


class Ops:
    """What a transform computes with, so that it is written once for both readers.

    Python's operators and indexing work on the arrays of either reader. Counts, offsets and
    positions are int64.

    Attributes:
        np: `numpy`, or `tf.experimental.numpy` in a graph.
    """

    np: Any = np
    backend: Backend = NUMPY

    def map(self, function: Callable[[Any], Any], column: Column) -> Column:
        """Applies a function to the flat array inside a column, and keeps its lists and masks.

        The function must return as many rows as it is given.
        """
        if isinstance(column, Lists):
            with inside_lists(column.offsets):
                return replace(column, values=self.map(function, column.values))
        if isinstance(column, Masked):
            with among_present(column.present):
                return replace(column, values=self.map(function, column.values))
        if isinstance(column, Arrays):
            with inside_lists(self.offsets_of(self.backend.products(column.shapes))):
                return replace(column, values=function(column.values))
        mapped: Column = function(column)
        return mapped

    def check(self, value: Any, ok: Any, message: str, *shown: Any, rows: Any = None) -> Any:
        """Returns `value`, but fails the read unless every entry of `ok` is true.

        Args:
            value: An array that the result depends on. Use the one that is returned.
            ok: Booleans, with one row for each row of the column.
            message: What was expected.
            *shown: Arrays shaped as `ok`, whose entries at the first failure end the message.
            rows: The row that each entry of `ok` belongs to, if not its own.
        """
        if ok.all():
            return value
        at = np.unravel_index(np.argmin(ok), ok.shape)
        found = " and ".join(f"{array.item(at)!r:.200}" for array in shown)
        raise self._error(f"{message} {found}".strip(), int(at[0] if rows is None else rows[at]))

    def _error(self, message: str, row: int) -> Exception:
        return MismatchError(message, row)

    def _within_limit(self, value: Any, rows: Any, row_bytes: int) -> Any:
        """Returns `value`, but fails the read if so many rows are more than a batch may hold."""
        limits, size = current_limits(), int(rows) * row_bytes
        if size > limits.batch_bytes:
            raise limits.refusal("batch_bytes", f"the output would take {size:,} bytes")
        return value

    def _stack(
        self, row: Callable[[Any], Any], count: Any, shape: Shape, dtype: DTypeLike
    ) -> Column:
        """The column of `row(0)` to `row(count - 1)`, which are made one at a time."""
        rows = map_values(row, range(count), MismatchError)
        return stack_arrays(rows, shape, np.dtype(dtype))

    def constant(self, array: NDArray[Any]) -> Any:
        """A NumPy array as an array of this reader."""
        return self.backend.constant(array)

    def cast(self, values: Any, dtype: DTypeLike) -> Any:
        """Numbers in another dtype."""
        return self.backend.cast(values, dtype)

    def length(self, values: Any) -> Any:
        """The number of rows."""
        return self.backend.count(values)

    def reshape(self, values: Any, shape: Sequence[Any]) -> Any:
        """The values in another shape."""
        return self.backend.reshape(values, shape)

    def offsets_of(self, lengths: Any) -> Any:
        """The running total of `lengths`, with a leading 0."""
        return self.backend.offsets(lengths)

    def rows_of(self, offsets: Any) -> Any:
        """The list that each item belongs to."""
        lengths = self.backend.lengths(offsets)
        return self.backend.repeat(self.arange(self.length(lengths)), lengths)

    def arange(self, stop: Any) -> Any:
        """0 to `stop` - 1."""
        return self.backend.arange(stop)

    def full(self, shape: Sequence[Any], scalar: Any) -> Any:
        """An array of copies of a `constant`."""
        return self.backend.full(shape, scalar)

    def concat(self, arrays: Sequence[Any], axis: int) -> Any:
        """Arrays joined along an axis."""
        return self.backend.concat(list(arrays), axis)

    def take(self, values: Any, positions: Any) -> Any:
        """The rows at `positions`, which may have any shape."""
        return self.backend.gather(values, positions)

    def compress(self, values: Any, keep: Any) -> Any:
        """The rows where `keep` is true."""
        return self.backend.compress(values, keep)

    def where(self, condition: Any, then: Any, otherwise: Any) -> Any:
        """Entries of `then` where `condition` holds, and of `otherwise` elsewhere."""
        return self.backend.library.where(condition, then, otherwise)

    def maximum(self, first: Any, second: Any) -> Any:
        """The greater of each pair of entries."""
        return self.backend.library.maximum(first, second)

    def clip(self, values: Any, low: Any, high: Any) -> Any:
        """Entries moved into a range. `low` wins where the range is empty."""
        return self.maximum(self.backend.library.minimum(values, high), low)

    def argmax(self, matrix: Any) -> Any:
        """The first position of each row's maximum, or -1 if the row holds a NaN."""
        return self.backend.argmax(matrix)

    def search(self, ascending: Any, values: Any) -> Any:
        """How many entries of a sorted vector are below each value."""
        return self.backend.search(ascending, values)

    def lookup(self, vocabulary: Vocabulary, strings: Any) -> Any:
        """Each string's index, or -1 if it is not a word."""
        found = map(vocabulary._table.get, strings.ravel().tolist(), itertools.repeat(-1))
        return np.fromiter(found, np.int64, strings.size).reshape(strings.shape)


class GraphOps(Ops):
    """In a graph a check is an op, whose message must itself name the transform."""

    backend = TENSORFLOW

    def __init__(self, label: str) -> None:
        self.tf = TENSORFLOW.library
        self.np = self.tf.experimental.numpy
        self.label = label

    def check(self, value: Any, ok: Any, message: str, *shown: Any, rows: Any = None) -> Any:
        failures = self.tf.where(~ok)[:1]
        found = [self.tf.gather_nd(array, failures) for array in shown]
        return after_check(value, ok, [f"{self.label}: {message}", *found])

    def _within_limit(self, value: Any, rows: Any, row_bytes: int) -> Any:
        limits = current_limits()
        refusal = limits.refusal("batch_bytes", f"{self.label}: the output would be too large")
        most = min(limits.batch_bytes // row_bytes, 2**63 - 1)
        return after_check(value, rows <= most, [str(refusal)])

    def _stack(
        self, row: Callable[[Any], Any], count: Any, shape: Shape, dtype: DTypeLike
    ) -> Column:
        return stack_rows(lambda at: row(self.cast(at, np.int64)), count, shape, np.dtype(dtype))

    def lookup(self, vocabulary: Vocabulary, strings: Any) -> Any:
        if must_stand_alone():
            return vocabulary._lookup_without_table(strings)
        return vocabulary._tf_table.lookup(strings)
