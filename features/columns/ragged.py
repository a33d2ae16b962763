"""The NumPy counterpart of `tf.RaggedTensor`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...records.errors import SchemaError, UsageError
from ...records.example.value_lists import Offsets
from ...records.limits import Limits, current_limits
from ..schema.dtypes import Shape, as_size
from .allowance import Allowance
from .padding import Axis, padded

# What Python takes for an empty list, and for its place in another.
_LIST_BYTES = 64


class Ragged:
    """Rows of unequal length, held as flat values and the places where rows start.

    >>> rows = Ragged(np.array([1, 0, 0]), [0, 2, 2, 3])
    >>> rows.tolist(), rows.row_lengths.tolist()
    ([[1, 0], [], [0]], [2, 0, 1])
    >>> rows[0]
    array([1, 0])

    Padding it and making lists of it keep to the `batch_bytes` that it was read with.

    Attributes:
        values: The items of all rows, end to end: an array, or a `Ragged` if they vary too.
        row_splits: Row `i` is `values[row_splits[i]:row_splits[i + 1]]`.
    """

    __slots__ = ("_length", "_limits", "_shapes", "row_splits", "values")

    def __init__(self, values: NDArray[Any] | Ragged, row_splits: Any) -> None:
        try:
            values = values if isinstance(values, Ragged) else np.asanyarray(values)
            given = np.asarray(row_splits)
            with np.errstate(invalid="ignore"):
                splits = given.astype(np.int64, copy=False)
        except (OverflowError, TypeError, ValueError) as error:
            raise UsageError(f"values and row_splits must each be an array: {error}") from None
        if not values.ndim:
            raise UsageError(f"values must be an array with at least one axis, not {values!r}")
        if given.dtype.kind not in "iufO" or (splits != given).any():
            raise UsageError(f"row_splits must be whole numbers: {given}")
        ends_right = (
            splits.ndim == 1 and len(splits) and (splits[0], splits[-1]) == (0, len(values))
        )
        if not ends_right or (splits[1:] < splits[:-1]).any():
            raise UsageError(f"row_splits must rise from 0 to the {len(values)} values: {splits}")
        self.values = values
        self.row_splits: Offsets = splits
        self._length: int | None = None
        self._shapes: Offsets | None = None
        self._limits: Limits = getattr(values, "_limits", current_limits())

    @classmethod
    def _unchecked(cls, values: Any, axis: Axis, limits: Limits) -> Ragged:
        ragged = object.__new__(cls)
        ragged.values, ragged.row_splits, ragged._limits = values, axis.offsets, limits
        ragged._length, ragged._shapes = axis.length, axis.shapes
        return ragged

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        # Earlier releases pickled no limits.
        for name, value in ({"_limits": current_limits()} | state[1]).items():
            setattr(self, name, value)

    @property
    def _axes(self) -> list[Axis]:
        inner = self.values._axes if isinstance(self.values, Ragged) else []
        return [Axis(self.row_splits, self._length, self._shapes), *inner]

    @property
    def _list_count(self) -> int:
        """The number of lists inside `tolist()`, which values of size 0 do not bound."""
        shape = self.flat_values.shape
        dense = sum(math.prod(shape[:at]) for at in range(1, len(shape)))
        return dense + sum(len(axis.offsets) - 1 for axis in self._axes)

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
            axis = Axis(splits - splits[0], self._length, shapes)
            return Ragged._unchecked(values, axis, self._limits)
        row = range(len(self))[operator.index(index)]
        values = self.values[self.row_splits[row] : self.row_splits[row + 1]]
        if self._shapes is None or not isinstance(values, Ragged):
            return values
        return values.flat_values.reshape(self._shapes[row])

    def tolist(self) -> list[Any]:
        """The rows as nested Python lists."""
        Allowance("become lists of", self._limits).spend(self._list_count * _LIST_BYTES)
        return [row.tolist() for row in self]

    def to_padded(self, sizes: Sequence[int | None] = ()) -> NDArray[Any]:
        """A dense array, with zeros or empty strings after each row's end.

        Args:
            sizes: The size to pad each ragged axis to, outermost first. None, or no entry,
                pads to the longest row. A row that is longer is an error.
        """
        axes, values = self._axes, self.flat_values
        sizes = _as_sizes(sizes)
        extra, dense = sizes[len(axes) :], values.shape[1:]
        if any(size is not None and (size,) != dense[at : at + 1] for at, size in enumerate(extra)):
            raise UsageError(
                f"sizes is {sizes}, but only {len(axes)} of the axes in {self.shape} can be padded"
            )
        sizes = (sizes + [None] * len(axes))[: len(axes)]
        choices = [() if size is None else (size,) for size in sizes]
        return padded(values, axes, choices, Allowance("be padded to", self._limits))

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
        array = level.reshape(*shape, *level.shape[1:])
        # NumPy 1 refuses copy=None.
        return np.asarray(array, dtype) if copy is None else np.array(array, dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ragged):
            return NotImplemented
        if self.ndim != other.ndim or not np.array_equal(self.row_splits, other.row_splits):
            return False
        if isinstance(self.values, Ragged) or isinstance(other.values, Ragged):
            return self.tolist() == other.tolist()
        return np.array_equal(self.values, other.values)

    def __repr__(self) -> str:
        if self.flat_values.size + len(self) <= 64 and self._list_count <= 256:
            return f"<Ragged {self.tolist()}>"
        return f"<Ragged shape={self.shape} dtype={self.dtype}>"


def _as_sizes(sizes: Any) -> list[int | None]:
    sizes = sizes.tolist() if isinstance(sizes, np.ndarray) else () if sizes is None else sizes
    if isinstance(sizes, str | bytes) or not isinstance(sizes, Sequence):
        raise UsageError(f"sizes is a list with an entry for each ragged axis, not {sizes!r}")
    try:
        return [as_size(size, "each of sizes") for size in sizes]
    except SchemaError as error:
        raise UsageError(str(error)) from None
