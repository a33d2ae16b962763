"""Finding the rows that have equal keys.

The searches take keys a piece at a time, and hold under 40 bytes for each row of both sides.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..records.buffers import Positions
from ..records.example.value_lists import offsets_of
from .keys import Keys, never_missing


class Matches(NamedTuple):
    """How the rows of a left side find those of a right side.

    Attributes:
        rows: For each left row, the first right row with its key, or -1 if there is none.
        firsts: For each right row, the first right row with its key: itself, unless it repeats.
    """

    rows: Positions
    firsts: Positions

    @property
    def repeated(self) -> Positions:
        """The right rows whose key an earlier right row has."""
        return np.flatnonzero(self.firsts != np.arange(len(self.firsts)))


def first_occurrences(keys: Iterable[Keys]) -> Positions:
    """The rows whose key no earlier row has, in ascending order."""
    firsts, _ = first_equal(keys)
    return np.flatnonzero(firsts == np.arange(len(firsts)))


def match_rows(left: Iterable[Keys], right: Iterable[Keys]) -> Matches:
    """For each left row, the right row with the same key."""
    firsts, (count, _) = first_equal(right, left)
    rows = firsts[count:]
    return Matches(np.where(rows < count, rows, -1), firsts[:count].copy())


def equal_pairs(left: Iterable[Keys], right: Iterable[Keys]) -> Positions:
    """Every left and right row with equal keys, in ascending order, of shape (n, 2).

    Rows whose key is `MISSING_KEY` pair with nothing.
    """
    rows, firsts = match_rows(left, never_missing(right))
    found = np.flatnonzero(rows >= 0)
    rows = rows[found]
    order = np.argsort(firsts, kind="stable")
    firsts.sort()
    starts = np.searchsorted(firsts, rows)
    sizes = np.searchsorted(firsts, rows, side="right") - starts
    del rows, firsts
    offsets = offsets_of(sizes)
    pairs = np.empty((offsets[-1], 2), np.int64)
    pairs[:, 0] = np.repeat(found, sizes)
    pairs[:, 1] = np.repeat(starts - offsets[:-1], sizes)
    pairs[:, 1] += np.arange(len(pairs))
    pairs[:, 1] = order[pairs[:, 1]]
    return pairs


def first_equal(*sides: Iterable[Keys]) -> tuple[Positions, list[int]]:
    """For each row of the sides end to end, the first with the same key; and where each ends."""
    halves, ends = [bytearray(), bytearray()], []
    for side in sides:
        for keys in side:
            halves[0] += keys[:, 0].tobytes()
            halves[1] += keys[:, 1].tobytes()
        ends.append(len(halves[0]) // 8)
    order = np.lexsort([np.frombuffer(half, np.uint64) for half in halves])
    is_first = np.zeros(len(order), np.bool_)
    is_first[:1] = True
    while halves:
        ascending = np.frombuffer(halves.pop(), np.uint64)[order]
        is_first[1:] |= ascending[1:] != ascending[:-1]
        del ascending
    # The sort is stable, so each run of equal keys starts with its earliest row.
    run_starts = np.arange(len(order))
    run_starts *= is_first
    np.maximum.accumulate(run_starts, out=run_starts)
    firsts = np.empty_like(order)
    firsts[order] = order[run_starts]
    return firsts, ends
