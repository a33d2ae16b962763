"""Which pieces share a row.

Sorting by length packs tightly too, but gives rows of only long or only short examples. Here a row
takes its pieces as they come, and only its last gap is filled with a piece chosen by its size.
"""

from __future__ import annotations

import bisect
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...records.buffers import Positions

_NO_ROW = -1
# So many sizes are tried as the first of two pieces that fill a gap exactly.
_PAIRS_TRIED = 8
_OPEN_ROWS = 1024


def rows_of(sizes: Positions, capacities: tuple[int, ...]) -> Positions:
    """The row of each piece, from its size in each lane. Rows follow their first pieces."""
    if not len(sizes):
        return np.empty(0, np.int64)
    if len(set(capacities)) == 1 and (sizes == sizes[:, :1]).all():
        rows = np.array(_in_one_lane(sizes[:, 0], capacities[0]))
    else:
        rows = _in_lanes(sizes, np.array(capacities))
    firsts = np.full(rows.max() + 1, len(rows))
    np.minimum.at(firsts, rows, np.arange(len(rows)))
    numbers: Positions = np.argsort(np.argsort(firsts))[rows]
    return numbers


class _Waiting:
    """The pieces that have no row yet, by size."""

    def __init__(self, sizes: Positions, rows: list[int]) -> None:
        # The earliest piece of a size is the last of its list.
        order = len(sizes) - 1 - np.argsort(compact(sizes[::-1]), kind="stable")
        bounds = [*np.flatnonzero(np.diff(sizes[order], prepend=-1)).tolist(), len(order)]
        pieces = order.tolist()
        self.sizes: list[int] = sizes[order[bounds[:-1]]].tolist()
        lists = (pieces[start:stop] for start, stop in pairwise(bounds))
        self._pieces, self._rows = dict(zip(self.sizes, lists, strict=True)), rows

    def fill(self, row: int, room: int) -> None:
        """Gives a row the pieces that leave the least of its room."""
        while room and (size := self._best_size(room)):
            self._rows[self._pieces[size].pop()] = row
            room -= size

    def _best_size(self, room: int) -> int:
        if self._has(room):
            return room
        largest = self._largest(room)
        if largest and room - largest < self.sizes[0]:
            size = room - self.sizes[0] + 1
            for _ in range(_PAIRS_TRIED):
                if not (size := self._largest(size - 1)):
                    break
                if self._has(room - size):
                    return size
        return largest

    def _largest(self, most: int) -> int:
        while (at := bisect.bisect(self.sizes, most)) and not self._has(self.sizes[at - 1]):
            pass
        return self.sizes[at - 1] if at else 0

    def _has(self, size: int) -> bool:
        """Whether a piece of that size waits. Those that got a row in their turn go now."""
        if (pieces := self._pieces.get(size)) is None:
            return False
        rows = self._rows
        while pieces and rows[pieces[-1]] != _NO_ROW:
            pieces.pop()
        if not pieces:
            del self._pieces[size], self.sizes[bisect.bisect_left(self.sizes, size)]
        return bool(pieces)


def _in_one_lane(sizes: Positions, capacity: int) -> list[int]:
    rows = [_NO_ROW] * len(sizes)
    waiting = _Waiting(sizes, rows)
    # No two of these share a row, so they have the first choice of the small pieces.
    large = np.flatnonzero(2 * sizes > capacity)
    large = large[np.argsort(-sizes[large], kind="stable")]
    for row, (piece, size) in enumerate(zip(large.tolist(), sizes[large].tolist(), strict=True)):
        rows[piece] = row
        waiting.fill(row, capacity - size)
    row, room, least = len(large), capacity, int(sizes.min())
    for piece, size in enumerate(sizes.tolist()):
        if rows[piece] != _NO_ROW:
            continue
        # A gap that is smaller than every piece could not be filled.
        if room - size < least and size != room and room < capacity:
            waiting.fill(row, room)
            row, room = row + 1, capacity
            if rows[piece] != _NO_ROW:
                continue
        rows[piece] = row
        room -= size
    return rows


def _in_lanes(sizes: Positions, capacities: Positions) -> Positions:
    """Gives each piece the fullest open row with room, or closes the fullest for a new one."""
    rows = np.empty(len(sizes), np.int64)
    room = np.full((len(capacities), _OPEN_ROWS), -1)
    numbers, free = np.zeros(_OPEN_ROWS, np.int64), np.full(_OPEN_ROWS, -1.0)
    shares, count = (sizes / capacities).sum(axis=1).tolist(), 0
    for piece, size in enumerate(sizes[:, :, None]):
        fits = (room >= size).all(axis=0)
        at = np.where(fits, free, np.inf).argmin()
        if not fits[at]:
            at = free.argmin()
            room[:, at], numbers[at], free[at] = capacities, count, len(capacities)
            count += 1
        room[:, at] -= size[:, 0]
        free[at] -= shares[piece]
        rows[piece] = numbers[at]
    return rows


def compact(counts: NDArray[Any]) -> NDArray[Any]:
    """Counts in a small type that holds them. NumPy also sorts those in linear time."""
    most = int(counts.max(initial=0))
    return counts.astype(np.min_scalar_type(most) if most < 1 << 32 else np.int64)
