"""Rows that no record holds, since they are put together from other rows as they are read."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...records.buffers import Positions
from ...records.record_batch import Records
from .source import FIRST_VISIT, Picks, Source, Store, Visit


class _Blanks:
    """A `Store` of records that are all zeros, and share them.

    Readers and writers take so many bytes of records at a time, so each has the size that its row
    would have if it were stored.
    """

    is_counted = seekable = True

    def __init__(self, behind: Store, count: int, size: int) -> None:
        self.spans, self.count, self.typical_bytes = behind.spans, count, size
        self.is_remote = behind.is_remote

    def take(self, rows: Positions) -> Records:
        zeros = np.zeros(self.typical_bytes, np.uint8)
        return Records(zeros, np.zeros(len(rows), np.int64), self.sizes(rows))

    def sizes(self, rows: Positions) -> Positions:
        return np.full(len(rows), self.typical_bytes)


class _Placeholders(Source):
    """Blank records with two marks: the row's number among those of all splits, and the salt."""

    mark_count = 2

    def __init__(self, store: Store, first: int, signature: Any) -> None:
        self.store, self._first, self._signature = store, first, signature

    @property
    def count(self) -> int:
        return self.store.count

    @property
    def signature(self) -> Any:
        return self._signature

    def pick(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Picks:
        marks = np.empty((len(rows), 2), np.int64)
        marks[:, 0], marks[:, 1] = rows + self._first, visit.salt
        return Picks(self.store, rows, marks)


def placeholders(
    behind: Mapping[str, Source], rows: Mapping[str, tuple[int, Any]], size: int
) -> dict[str, Source]:
    """For each split, a source of rows that a `GatheringParser` makes from those `behind` it.

    Args:
        rows: For each split, how many there are, and plain data that says how they are made.
        size: About the bytes that one of them would take if it were stored.
    """
    firsts = itertools.accumulate((count for count, _ in rows.values()), initial=0)
    return {
        split: _Placeholders(
            _Blanks(behind[split].store, count, size), first, (behind[split].signature, recipe)
        )
        for (split, (count, recipe)), first in zip(rows.items(), firsts, strict=False)
    }
