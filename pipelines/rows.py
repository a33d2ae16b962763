"""Which records a dataset holds: ranges of files, end to end."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..records.payloads import Records
from ..records.record_file import RecordFile
from ..records.value_lists import Offsets, offsets_of


@dataclass(frozen=True)
class Span:
    """Records `start` to `stop` of a file. A `stop` of None is its end, found only if needed."""

    file: RecordFile
    start: int = 0
    stop: int | None = None

    @property
    def count(self) -> int:
        """The number of records."""
        return (len(self.file) if self.stop is None else self.stop) - self.start


class Rows:
    """Spans in order, numbered from 0."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = tuple(spans)

    @functools.cached_property
    def _offsets(self) -> Offsets:
        return offsets_of(np.array([span.count for span in self.spans], np.int64))

    @functools.cached_property
    def seekable(self) -> bool:
        """Whether any record can be reached without reading those before it."""
        return all(span.file.seekable for span in self.spans)

    @property
    def count(self) -> int:
        """The number of records. Files that do not know theirs are read to find it."""
        return int(self._offsets[-1])

    @property
    def is_counted(self) -> bool:
        """Whether `count` is known without reading a file."""
        return all(s.stop is not None or s.file.known_count is not None for s in self.spans)

    @property
    def typical_bytes(self) -> int:
        """The mean stored size of a record, going by the first file that has any."""
        files = (span.file for span in self.spans if span.count)
        return next((max(file.size // len(file), 1) for file in files), 1)

    def between(self, start: int, stop: int) -> Rows:
        """Rows `start` to `stop`, which lie between 0 and `count`."""
        spans = []
        for span, (first, end) in zip(self.spans, pairwise(self._offsets.tolist()), strict=True):
            low, high = max(start, first), min(stop, end)
            if low < high:
                spans.append(Span(span.file, span.start + low - first, span.start + high - first))
        return Rows(spans)

    def blocks(self) -> Iterator[Records]:
        """All records in order, a few megabytes at a time."""
        for span in self.spans:
            yield from span.file.blocks(span.start, span.stop)

    def take(self, rows: NDArray[np.int64]) -> Records:
        """The records in these rows, in that order."""
        if len(self.spans) == 1 or len(rows) == 1:
            at = 0 if len(self.spans) == 1 else bisect.bisect(self._offsets, rows[0]) - 1
            span = self.spans[at]
            return span.file.take(rows + (span.start - self._offsets[at]))
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        cuts = np.searchsorted(ascending, self._offsets)
        parts = []
        for at in np.flatnonzero(np.diff(cuts)).tolist():
            numbers = ascending[cuts[at] : cuts[at + 1]] - self._offsets[at] + self.spans[at].start
            parts.append(self.spans[at].file.take(numbers))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return Records.concat(parts).take(places)


def regrouped(
    blocks: Iterable[Records], multiple: int, most: int | None = None
) -> Iterator[Records]:
    """The same records in groups whose size is a multiple of `multiple`, but for the last.

    Args:
        most: The largest size of a group; itself such a multiple.
    """
    waiting: list[Records] = []
    count = 0
    for block in blocks:
        if waiting:
            # Only the records that complete a group are copied.
            needed = multiple - count
            waiting.append(block[:needed])
            count, block = count + len(waiting[-1]), block[needed:]
            if count < multiple:
                continue
            yield Records.concat(waiting)
        whole = len(block) - len(block) % multiple
        for start in range(0, whole, most or whole or 1):
            yield block[start : min(start + (most or whole), whole)]
        count = len(block) - whole
        waiting = [block[whole:]] if count else []
    if waiting:
        yield Records.concat(waiting)
