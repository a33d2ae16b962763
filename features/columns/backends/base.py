"""What each backend must be able to do."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike, NDArray

from ..allowance import Allowance
from ..padding import Axis, Choices

Sizes = Sequence[Choices]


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
    def concat(self, arrays: Sequence[Any], axis: int) -> Any:
        """Arrays joined along an axis."""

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
