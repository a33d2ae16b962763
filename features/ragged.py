"""The NumPy counterpart of `tf.RaggedTensor`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..records.errors import UsageError
from ..records.value_lists import Offsets
from .dtypes import Shape, is_text


def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array of the filler that stands under padding and masks: zero, or the empty string."""
    if dtype.kind == "O":
        return np.full(shape, "" if is_text(dtype) else b"", dtype)
    return np.zeros(shape, dtype)


class Ragged:
    """Rows of unequal length, held as flat values and the places where rows start.

    >>> rows = Ragged(np.array([1, 0, 0]), [0, 2, 2, 3])
    >>> rows.tolist(), rows.row_lengths.tolist()
    ([[1, 0], [], [0]], [2, 0, 1])
    >>> rows[0]
    array([1, 0])

    Attributes:
        values: The items of all rows, end to end: an array, or a `Ragged` if they vary too.
        row_splits: Row `i` is `values[row_splits[i]:row_splits[i + 1]]`.
    """

    __slots__ = ("_length", "_shapes", "row_splits", "values")

    def __init__(self, values: NDArray[Any] | Ragged, row_splits: Any) -> None:
        splits = np.asarray(row_splits, np.int64)
        ends_right = (
            splits.ndim == 1 and len(splits) and (splits[0], splits[-1]) == (0, len(values))
        )
        if not ends_right or (splits[1:] < splits[:-1]).any():
            raise UsageError(f"row_splits must rise from 0 to the {len(values)} values: {splits}")
        self.values = values if isinstance(values, Ragged) else np.asanyarray(values)
        self.row_splits: Offsets = splits
        self._length: int | None = None
        self._shapes: Offsets | None = None

    @classmethod
    def _unchecked(
        cls, values: Any, row_splits: Offsets, length: int | None, shapes: Offsets | None
    ) -> Ragged:
        """`length` is a declared row length; `shapes` says that each row is one dense array."""
        ragged = object.__new__(cls)
        ragged.values, ragged.row_splits = values, row_splits
        ragged._length, ragged._shapes = length, shapes
        return ragged

    @property
    def row_lengths(self) -> Offsets:
        """The length of each row."""
        return np.diff(self.row_splits)

    @property
    def flat_values(self) -> NDArray[Any]:
        """The values under every ragged axis."""
        return self.values.flat_values if isinstance(self.values, Ragged) else self.values

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the values."""
        return self.values.dtype

    @property
    def shape(self) -> Shape:
        """The size of each axis, or None where it varies."""
        return (len(self), self._length, *self.values.shape[1:])

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                raise UsageError(f"a slice of a Ragged takes no step, found {step}")
            splits = self.row_splits[start : max(start, stop) + 1]
            shapes = None if self._shapes is None else self._shapes[start:stop]
            values = self.values[splits[0] : splits[-1]]
            return Ragged._unchecked(values, splits - splits[0], self._length, shapes)
        row = range(len(self))[operator.index(index)]
        values = self.values[self.row_splits[row] : self.row_splits[row + 1]]
        if self._shapes is None or not isinstance(values, Ragged):
            return values
        return values.flat_values.reshape(self._shapes[row])

    def tolist(self) -> list[Any]:
        """The rows as nested Python lists."""
        return [row.tolist() for row in self]

    def to_padded(self, sizes: Sequence[int | None] = ()) -> NDArray[Any]:
        """A dense array, with zeros or empty strings after each row's end.

        Args:
            sizes: The size to pad each ragged axis to, outermost first. None, or no entry,
                pads to the longest row. A row that is longer is an error.
        """
        values = (
            self.values.to_padded(sizes[1:]) if isinstance(self.values, Ragged) else self.values
        )
        lengths = self.row_lengths
        longest = int(lengths.max(initial=0))
        size = sizes[0] if sizes and sizes[0] is not None else max(longest, self._length or 0)
        if longest > size:
            raise UsageError(f"cannot pad to {size}: a row has length {longest}")
        padded = blank((len(self), size, *values.shape[1:]), values.dtype)
        padded[np.arange(size) < lengths[:, None]] = values
        return padded

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        shape: list[int] = [len(self)]
        level: Any = self
        while isinstance(level, Ragged):
            lengths = level.row_lengths
            if len(lengths) and lengths.min() != lengths.max():
                raise UsageError(
                    f"rows of lengths {lengths.min()} to {lengths.max()} do not form one array; "
                    "use to_padded(), or read with pad=True"
                )
            shape.append(int(lengths[0]) if len(lengths) else level._length or 0)
            level = level.values
        return np.array(level.reshape(*shape, *level.shape[1:]), dtype=dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ragged):
            return NotImplemented
        if self.ndim != other.ndim or not np.array_equal(self.row_splits, other.row_splits):
            return False
        if isinstance(self.values, Ragged) or isinstance(other.values, Ragged):
            return self.tolist() == other.tolist()
        return np.array_equal(self.values, other.values)

    def __repr__(self) -> str:
        if math.prod(self.flat_values.shape) + len(self) <= 64:
            return f"<Ragged {self.tolist()}>"
        return f"<Ragged shape={self.shape} dtype={self.dtype}>"
