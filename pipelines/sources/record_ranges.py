"""Which records a dataset holds: ranges of files, end to end."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...records.example.value_lists import Offsets, offsets_of
from ...records.io.location import Location
from ...records.record_batch import Records
from ...records.tfrecord.file import RecordFile, take_across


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

    @functools.cached_property
    def typical_bytes(self) -> int:
        """The mean stored size of a record in the files."""
        files = [span.file for span in self.spans if span.count]
        return max(sum(file.size for file in files) // max(sum(map(len, files)), 1), 1)

    @property
    def fills_its_files(self) -> bool:
        """Whether the rows are each record of their files, once."""
        by_file: dict[Location, list[Span]] = {}
        for span in self.spans:
            by_file.setdefault(span.file.location, []).append(span)
        for spans in by_file.values():
            spans.sort(key=lambda span: span.start)
            last = spans[-1]
            if [span.start for span in spans] != [0, *(span.stop for span in spans[:-1])] or (
                last.stop is not None and last.stop < len(last.file)
            ):
                return False
        return True

    def between(self, start: int, stop: int) -> Rows:
        """Rows `start` to `stop`, which lie between 0 and `count`."""
        spans = []
        for at in range(bisect.bisect(self._offsets, start) - 1, len(self.spans)):
            span, (first, end) = self.spans[at], self._offsets[at : at + 2].tolist()
            if first >= stop:
                break
            low, high = max(start, first), min(stop, end)
            if low < high:
                spans.append(Span(span.file, span.start + low - first, span.start + high - first))
        return Rows(spans)

    def after(self, start: int) -> Rows:
        """The rows from `start` on. For 0, no file is counted."""
        return self.between(start, self.count) if start else self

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
        if not len(rows):
            return Records.of([])
        distinct, places = np.unique(rows, return_inverse=True)
        return take_across(*self._by_file(distinct)).take(places)

    def sizes(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The bytes that `take` holds for each of these rows, if they are `seekable`."""
        order = np.argsort(rows)
        files, numbers, cuts = self._by_file(rows[order])
        parts = zip(files, pairwise(cuts.tolist()), strict=True)
        sizes = np.empty_like(order)
        sizes[order] = np.concatenate(
            [file.sizes(numbers[low:high]) for file, (low, high) in parts]
        )
        return sizes

    def _by_file(
        self, ascending: NDArray[np.int64]
    ) -> tuple[list[RecordFile], NDArray[np.int64], Offsets]:
        """The files that hold these rows, each row's number in its file, and where files change."""
        owners = np.searchsorted(self._offsets, ascending, side="right") - 1
        cuts = np.append(np.flatnonzero(np.diff(owners, prepend=-1)), len(owners))
        spans = [self.spans[at] for at in owners[cuts[:-1]].tolist()]
        starts = np.repeat([span.start for span in spans], np.diff(cuts))
        return [span.file for span in spans], ascending - self._offsets[owners] + starts, cuts


def runs(sizes: NDArray[np.int64], most: int, multiple: int = 1) -> Iterator[tuple[int, int]]:
    """Cuts items into runs of a `multiple`, each as long as fits in `most` but never empty."""
    ends, start = offsets_of(sizes), 0
    while start < len(sizes):
        stop = int(np.searchsorted(ends, ends[start] + most, side="right")) - 1
        if stop < len(sizes):
            stop = min(start + max((stop - start) // multiple, 1) * multiple, len(sizes))
        yield start, stop
        start = stop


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
