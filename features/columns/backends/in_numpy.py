"""The array operations in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ....records.core import kernels
from ....records.example.value_lists import offsets_of
from ....records.limits import current_limits
from ..allowance import Allowance
from ..padding import Axis, blank, padded
from ..ragged import Ragged
from .base import Backend, Sizes

# From this many values in a run, copying it whole is faster than finding each of them.
_LONG_RUN = 64
# Past so many multiplications OpenBLAS wakes its threads, which costs more than they save here.
_ONE_THREAD_PRODUCT = 1 << 18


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

    def concat(self, arrays: Sequence[Any], axis: int) -> Any:
        return np.concatenate(arrays, axis)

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


NUMPY: Backend = _NumPy()
