"""Telling a step what only the source knows about a record."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...records.buffers import Positions
from ...records.record_batch import Records, with_columns
from .source import FIRST_VISIT, Picks, Source, Stride, Visit, checksum


class Marked(Source):
    """The rows of another source, whose records each carry two more marks: a value and the salt.

    They travel with a record through every later choice, mixture and shuffle, to the step that was
    added together with them.

    Args:
        at: The place of the first. Every inner mark lies before it.
        values: One for all rows, or one for each. By default it is the row's own number.
    """

    def __init__(self, inner: Source, at: int, values: int | Positions | None = None) -> None:
        self._inner, self._at, self._values = inner, at, values
        self.store, self.shuffles_itself = (
            inner.store,
            inner.shuffles_itself and _rows_may_vary(values),
        )
        self.mark_count = at + 2
        # A long chain of maps must not nest: all of them get the same two marks.
        if values is None and isinstance(inner, Marked) and inner._values is None:
            self._inner, self._at = inner._inner, inner._at

    def label(self, at: int) -> tuple[Source, int] | None:
        """The inner source and the value, if all rows have the same one in this place."""
        return (self._inner, self._values) if at == self._at and type(self._values) is int else None

    @property
    def count(self) -> int:
        return self._inner.count

    @property
    def signature(self) -> Any:
        values, inner = self._values, self._inner.signature
        return (inner, checksum(values)) if isinstance(values, np.ndarray) else inner

    @property
    def shard_lengths(self) -> list[int]:
        return self._inner.shard_lengths

    @property
    def strides(self) -> list[Stride] | None:
        return self._inner.strides

    def pick(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Picks:
        picks = self._inner.pick(rows, self._inner_visit(visit))
        marks = with_columns(picks.marks, self._at, self._marks(rows, visit))
        return Picks(self.store, picks.rows, marks)

    def blocks(
        self, visit: Visit = FIRST_VISIT, start: int = 0, stop: int | None = None, multiple: int = 1
    ) -> Iterator[Records]:
        for block in self._inner.blocks(self._inner_visit(visit), start, stop, multiple):
            yield block.marked(self._at, self._marks(np.arange(start, start + len(block)), visit))
            start += len(block)

    def _inner_visit(self, visit: Visit) -> Visit:
        return visit if _rows_may_vary(self._values) else visit.pinned

    def _marks(self, rows: Positions, visit: Visit) -> Positions:
        marks = np.empty((len(rows), self.mark_count - self._at), np.int64)
        values = self._values
        if isinstance(values, np.ndarray):
            values = values[rows]
        marks[:, ::2].T[:] = rows if values is None else values
        marks[:, 1::2].T[:] = visit.salt
        return marks


def _rows_may_vary(values: int | Positions | None) -> bool:
    """Whether the inner rows may differ from pass to pass. A value for each row ties them down."""
    return not isinstance(values, np.ndarray)
