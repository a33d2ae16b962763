"""Many values of one feature, as they travel between records and batches.

A column is a dense array with one row per value, a dict of columns, or one of the classes
below. The arrays inside are NumPy's or TensorFlow's; `backends` has the operations for each.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat, starmap
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...records.example.value_lists import Offsets, offsets_of
from ..schema.dtypes import Shape, known_sizes
from .backends import NUMPY, Backend


class Dense(Protocol):
    """What columns need of an array of NumPy, of TensorFlow or, for writing, of Arrow."""

    @property
    def shape(self) -> Any: ...

    @property
    def dtype(self) -> Any: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...

    def __getitem__(self, key: Any, /) -> Any: ...


@dataclass(slots=True)
class Lists:
    """Row `i` is the list `values[offsets[i]:offsets[i + 1]]`.

    Attributes:
        length: The declared length of every list, if there is one.
    """

    values: Column
    offsets: Any
    length: int | None = None


@dataclass(slots=True)
class Masked:
    """Rows that may be missing. `values` holds only those where `present` is true."""

    values: Column
    present: Any


@dataclass(slots=True)
class Arrays:
    """Row `i` is a dense array of shape `shapes[i]`, where more than the first axis may vary.

    Attributes:
        values: Every array flattened, end to end.
        shape: The declared shape of a row.
    """

    values: Any
    shapes: Any
    shape: Shape


class Deferred:
    """The values of a feature that is read in another form than it is stored in, such as pictures.

    Each form is made when it is first needed, so what nothing looks at is never decoded.

    Attributes:
        is_stored: Whether the stored form is the original, and so costs nothing and loses nothing.
    """

    def __init__(
        self,
        count: int,
        decode: Callable[[], Column],
        store: Callable[[], Column],
        is_stored: bool = False,
    ) -> None:
        self._count, self._decode, self._store = count, decode, store
        self.is_stored = is_stored
        # In Python 3.11 a `cached_property` has one lock for all instances, so threads would queue.
        self._decoded: Column | None = None
        self._stored: Column | None = None

    def __len__(self) -> int:
        return self._count

    @property
    def decoded(self) -> Column:
        """The values as readers return them."""
        if self._decoded is None:
            self._decoded = self._decode()
        return self._decoded

    @property
    def stored(self) -> Column:
        """The values as the feature's layout describes them."""
        if self._stored is None:
            self._stored = self._store()
        return self._stored


Column: TypeAlias = Dense | Lists | Masked | Arrays | Deferred | dict[str, "Column"]

_NESTED = (Lists, Masked, Arrays, Deferred, dict)


def dense(column: Column) -> Dense:
    """A column that its feature declares to be one array."""
    assert not isinstance(column, _NESTED)
    return column


def column_of(values: Any, shapes: Any, shape: Shape, backend: Backend) -> Column:
    """The column for flat `values` that hold one array of each of `shapes`."""
    if None not in shape:
        rows: Dense = backend.reshape(values, [backend.count(shapes), *shape])
        return rows
    if None in shape[1:]:
        return Arrays(values, shapes, shape)
    offsets = backend.offsets(shapes[:, 0])
    return Lists(backend.reshape(values, [offsets[-1], *shape[1:]]), offsets)


def stack_arrays(arrays: Sequence[NDArray[Any]], shape: Shape, dtype: np.dtype[Any]) -> Column:
    """The column for NumPy `arrays`, which already have the declared shape and dtype."""
    shapes = np.array([array.shape for array in arrays], np.int64).reshape(len(arrays), len(shape))
    values = np.empty(sum(array.size for array in arrays), dtype)
    if arrays:
        np.concatenate([array.reshape(-1) for array in arrays], out=values)
    return column_of(values, shapes, shape, NUMPY)


def with_one_unknown(lists: Lists, shape: Shape, backend: Backend) -> Arrays:
    """Shapes flat lists as arrays whose one unknown size follows from their lengths."""
    unknown = backend.lengths(lists.offsets) // int(np.prod(known_sizes(shape)))
    sizes = [unknown if size is None else unknown * 0 + size for size in shape]
    return Arrays(lists.values, backend.stack_sizes(sizes), shape)


def count_bytes(column: Column | None) -> int:
    """The bytes in a NumPy column's arrays, without the text of its strings."""
    if isinstance(column, dict):
        return sum(map(count_bytes, column.values()))
    if isinstance(column, Lists | Masked | Arrays):
        return count_bytes(column.values)
    if isinstance(column, Deferred):
        return count_bytes(column._decoded)
    return column.nbytes if isinstance(column, np.ndarray) else 0


def count_rows(column: Column, backend: Backend) -> Any:
    """The number of rows in a column."""
    if isinstance(column, dict):
        return count_rows(next(iter(column.values())), backend)
    if isinstance(column, Lists):
        return backend.count(column.offsets) - 1
    if isinstance(column, Masked):
        return backend.count(column.present)
    return backend.count(column.shapes if isinstance(column, Arrays) else column)


def slice_rows(column: Column, start: Any, stop: Any, backend: Backend) -> Column:
    """Rows `start` to `stop` of a column."""
    if isinstance(column, dict):
        return {key: slice_rows(child, start, stop, backend) for key, child in column.items()}
    if isinstance(column, Lists):
        offsets = column.offsets[start : stop + 1]
        values = slice_rows(column.values, offsets[0], offsets[-1], backend)
        return Lists(values, offsets - offsets[0], column.length)
    if isinstance(column, Masked):
        before = backend.offsets(column.present)
        values = slice_rows(column.values, before[start], before[stop], backend)
        return Masked(values, column.present[start:stop])
    if isinstance(column, Arrays):
        ends = backend.offsets(backend.products(column.shapes))
        values = column.values[ends[start] : ends[stop]]
        return Arrays(values, column.shapes[start:stop], column.shape)
    rows: Dense = dense(column)[start:stop]
    return rows


def cut_rows(column: Column, bounds: Offsets) -> Iterator[Column]:
    """The parts of a NumPy column between each two of `bounds`, which cost one walk in all."""
    return _cut(column, bounds, _slices(bounds))


def _cut(column: Column, bounds: Offsets, slices: list[slice]) -> Iterator[Column]:
    if isinstance(column, dict):
        parts = [_cut(child, bounds, slices) for child in column.values()]
        return (dict(zip(column, map(next, parts), strict=True)) for _ in slices)
    if isinstance(column, Lists):
        offsets = (column.offsets[s.start : s.stop + 1] - column.offsets[s.start] for s in slices)
        values = cut_rows(column.values, column.offsets[bounds])
        return map(Lists, values, offsets, repeat(column.length))
    if isinstance(column, Masked):
        values = cut_rows(column.values, offsets_of(column.present)[bounds])
        return map(Masked, values, _cut(column.present, bounds, slices))
    if isinstance(column, Arrays):
        values = cut_rows(column.values, offsets_of(column.shapes.prod(axis=1))[bounds])
        return map(Arrays, values, _cut(column.shapes, bounds, slices), repeat(column.shape))
    return map(dense(column).__getitem__, slices)


def _slices(bounds: Offsets) -> list[slice]:
    return list(starmap(slice, pairwise(bounds.tolist())))


def take_rows(column: Column, rows: Offsets) -> Column:
    """The given rows of a NumPy column, in that order."""
    if isinstance(column, dict):
        return {key: take_rows(child, rows) for key, child in column.items()}
    if isinstance(column, Lists):
        items, offsets = _ranges(column.offsets, rows)
        return Lists(take_rows(column.values, items), offsets, column.length)
    if isinstance(column, Masked):
        present = column.present[rows]
        return Masked(take_rows(column.values, offsets_of(column.present)[rows[present]]), present)
    if isinstance(column, Arrays):
        # Arrays are large, so a position for each value would take many times their memory.
        bounds = offsets_of(column.shapes.prod(axis=1))
        parts = map(slice, bounds[rows].tolist(), bounds[rows + 1].tolist())
        values = np.concatenate([column.values[:0], *map(column.values.__getitem__, parts)])
        return Arrays(
            values.astype(column.values.dtype, copy=False), column.shapes[rows], column.shape
        )
    if isinstance(column, Deferred):
        both = column
        return Deferred(
            len(rows),
            lambda: take_rows(both.decoded, rows),
            lambda: take_rows(both.stored, rows),
            both.is_stored,
        )
    taken: Dense = column[rows]
    return taken


def _ranges(offsets: Offsets, rows: Offsets) -> tuple[Offsets, Offsets]:
    """The positions of the items in some lists, and the offsets of those lists among them."""
    starts = offsets[rows]
    lengths = offsets[rows + 1] - starts
    taken = offsets_of(lengths)
    return np.repeat(starts - taken[:-1], lengths) + np.arange(taken[-1]), taken


def pick(column: Column, keys: Sequence[str], backend: Backend) -> Column:
    """The column under `keys`, still inside the lists and masks on the way to it."""
    if not keys:
        return column
    if isinstance(column, Lists):
        return Lists(pick(column.values, keys, backend), column.offsets, column.length)
    if isinstance(column, Masked):
        inner = pick(column.values, keys, backend)
        if isinstance(inner, Masked):
            return Masked(inner.values, backend.spread(inner.present, column.present))
        return Masked(inner, column.present)
    if isinstance(column, Deferred):
        return pick(column.decoded, keys, backend)
    assert not isinstance(column, Arrays)
    return pick(column[keys[0]], keys[1:], backend)


def concatenate(columns: Sequence[Any]) -> Column:
    """NumPy columns of one feature, and so all of the first one's kind, end to end."""
    first: Column = columns[0]
    if len(columns) == 1:
        return first
    if isinstance(first, dict):
        return {key: concatenate([column[key] for column in columns]) for key in first}
    if isinstance(first, Deferred):
        return Deferred(
            sum(map(len, columns)),
            lambda: concatenate([column.decoded for column in columns]),
            lambda: concatenate([column.stored for column in columns]),
            all(column.is_stored for column in columns),
        )
    if not isinstance(first, Lists | Masked | Arrays):
        joined = np.empty((sum(map(len, columns)), *first.shape[1:]), first.dtype)
        return np.concatenate(columns, out=joined)
    values = concatenate([column.values for column in columns])
    if isinstance(first, Lists):
        lengths = np.concatenate([np.diff(column.offsets) for column in columns])
        return Lists(values, offsets_of(lengths), first.length)
    if isinstance(first, Masked):
        return Masked(values, np.concatenate([column.present for column in columns]))
    return Arrays(values, np.concatenate([column.shapes for column in columns]), first.shape)
