"""Which records a dataset holds: ranges of files, end to end."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...records.buffers import Positions
from ...records.example.value_lists import Offsets, offsets_of
from ...records.io.location import Location
from ...records.record_batch import Records
from ...records.tfrecord.file import RecordFile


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
    def _firsts(self) -> list[int]:
        """The same as a list, in which one row is quicker to find."""
        firsts: list[int] = self._offsets.tolist()
        return firsts

    @functools.cached_property
    def seekable(self) -> bool:
        """Whether any record can be reached without reading those before it."""
        return all(span.file.seekable for span in self.spans)

    @property
    def count(self) -> int:
        """The number of records. Files that do not know theirs are read to find it."""
        return self._firsts[-1]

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
        for at in range(bisect.bisect(self._firsts, start) - 1, len(self.spans)):
            span, (first, end) = self.spans[at], self._firsts[at : at + 2]
            if first >= stop:
                break
            low, high = max(start, first), min(stop, end)
            if low < high:
                spans.append(Span(span.file, span.start + low - first, span.start + high - first))
        return Rows(spans)

    def after(self, start: int) -> Rows:
        """The rows from `start` on. For 0, no file is counted."""
        return self.between(start, self.count) if start else self

    def blocks(self, batch_size: int = 1) -> Iterator[Records]:
        """All records in order, a few megabytes at a time, and where possible in whole batches."""
        done = 0
        for span in self.spans:
            first = span.start + -done % batch_size
            cuts = slice(first, None, batch_size) if batch_size > 1 else None
            for block in span.file.blocks(span.start, span.stop, cuts=cuts):
                done += len(block)
                yield block

    def take(self, rows: NDArray[np.int64]) -> Records:
        """The records in these rows, in that order."""
        if not len(rows):
            return Records.of([])
        if len(self.spans) == 1 or len(rows) == 1:
            at = bisect.bisect(self._firsts, rows.item(0), hi=len(self.spans)) - 1
            shift = self.spans[at].start - self._firsts[at]
            return self.spans[at].file.take(rows + shift if shift else rows)
        parts, places = self._by_file(rows)
        return Records.concat([file.take(numbers) for file, numbers in parts]).take(places)

    def sizes(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The bytes that `take` holds for each of these rows, if they are `seekable`."""
        parts, places = self._by_file(rows)
        return np.concatenate([file.sizes(numbers) for file, numbers in parts])[places]

    def _by_file(self, rows: Positions) -> tuple[list[tuple[RecordFile, Positions]], Positions]:
        """Each file with the numbers of its rows, and each row's place among all of those."""
        owners = np.searchsorted(self._offsets, rows, side="right") - 1
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(owners.astype(np.min_scalar_type(len(self.spans))), kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        numbers, counts = (rows + self._shifts[owners])[order], np.bincount(owners)
        used = np.flatnonzero(counts)
        cuts = zip(used.tolist(), pairwise(offsets_of(counts[used]).tolist()), strict=True)
        return [(self.spans[at].file, numbers[low:high]) for at, (low, high) in cuts], places

    @functools.cached_property
    def _shifts(self) -> Positions:
        """For each span, what turns a row into its number in the file."""
        return np.array([span.start for span in self.spans], np.int64) - self._offsets[:-1]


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
