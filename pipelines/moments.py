"""The range, mean and deviation of numbers that arrive an array at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# So many stay in the cache as float64.
_VALUES_AT_ONCE = 1 << 16
_LEAST_ROWS_AT_ONCE = 16
_LEAST_EXPONENT = -1000


class Moments:
    """Running statistics of each of `width` columns. Every attribute has an entry for each.

    Attributes:
        count: How many values were finite. `low`, `high`, `mean` and `std` describe those.
        low: The least, exactly for integers. Infinite while there is none, as is `high`.
        std: The deviation of the population, as `np.std` gives it.
    """

    def __init__(self, width: int = 1) -> None:
        self.count, self.nans, self.infinities = np.zeros((3, width), np.int64)
        self.mean, self.std = np.zeros((2, width))
        self.low: NDArray[Any] = np.full(width, np.inf)
        self.high: NDArray[Any] = np.full(width, -np.inf)

    def add(self, numbers: NDArray[Any]) -> None:
        """Takes in real numbers, a row of `width` after another."""
        rows = numbers.reshape(-1, len(self.count))
        step = max(_VALUES_AT_ONCE // rows.shape[1], _LEAST_ROWS_AT_ONCE)
        for start in range(0, len(rows), step):
            # NumPy reduces quickly, and sums pairwise, only along the last axis.
            self._add_columns(np.ascontiguousarray(rows[start : start + step].T))

    def _add_columns(self, columns: NDArray[Any]) -> None:
        with np.errstate(invalid="ignore"):
            floats = columns.astype(np.float64)
        exact = columns if columns.dtype.kind in "iu" else floats
        low, high = exact.min(axis=1), exact.max(axis=1)
        count, left_out = np.full(len(floats), floats.shape[1]), None
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            left_out, nans = ~np.isfinite(floats), np.isnan(floats).sum(axis=1)
            count -= left_out.sum(axis=1)
            self.nans += nans
            self.infinities += floats.shape[1] - count - nans
            low = floats.min(axis=1, where=~left_out, initial=np.inf)
            high = floats.max(axis=1, where=~left_out, initial=-np.inf)
            floats[left_out] = 0
        if self.count.any():
            low, high = np.minimum(self.low, low), np.maximum(self.high, high)
        self.low, self.high = low, high

        # In units of a power of two near the largest value, no sum or square overflows.
        largest = np.maximum(np.abs(low.astype(np.float64)), np.abs(high.astype(np.float64)))
        exponent = np.frexp(np.where(np.isfinite(largest), largest, 1))[1]
        scale = np.ldexp(1.0, -np.maximum(exponent, _LEAST_EXPONENT))
        floats *= scale[:, None]
        # Rounding must not give equal values a mean beside them, and so a deviation.
        mean = floats.sum(axis=1) / np.maximum(count, 1)
        mean = np.where(count > 0, mean.clip(low * scale, high * scale), 0)
        floats -= mean[:, None]
        if left_out is not None:
            floats[left_out] = 0
        self._merge(count, mean, np.einsum("ij,ij->i", floats, floats), scale)

    def _merge(
        self, count: NDArray[Any], mean: NDArray[Any], squares: NDArray[Any], scale: NDArray[Any]
    ) -> None:
        """Chan's update, which never subtracts one large sum from another."""
        total = np.maximum(self.count + count, 1)
        share, shift = count / total, mean - self.mean * scale
        variance = (1 - share) * ((self.std * scale) ** 2 + share * shift**2) + squares / total
        self.mean = (self.mean * scale + share * shift) / scale
        self.std = np.sqrt(variance) / scale
        self.count += count
