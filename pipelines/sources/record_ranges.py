"""Which records a dataset holds: ranges of files, end to end."""

from __future__ import annotations

import bisect
import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...records.buffers import Positions
from ...records.example.value_lists import Offsets, offsets_of
from ...records.io.location import Location
from ...records.io.threads import concurrently
from ...records.record_batch import Records
from ...records.tfrecord.file import RecordFile
from ...records.tfrecord.many_files import any_remote, each_by_number, in_turn
from ...records.tfrecord.scanner import ScanHints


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
    """Spans in order, numbered from 0. Requests for remote files overlap."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = tuple(spans)

    @functools.cached_property
    def is_remote(self) -> bool:
        """Whether some file is read over a network, where each request takes a while."""
        return any_remote([span.file for span in self.spans])

    @functools.cached_property
    def _offsets(self) -> Offsets:
        _count([span.file for span in self.spans if span.stop is None])
        return offsets_of(np.array([span.count for span in self.spans], np.int64))

    @functools.cached_property
    def _firsts(self) -> list[int]:
        """The same as a list, in which one row is quicker to find."""
        firsts: list[int] = self._offsets.tolist()
        return firsts

    @functools.cached_property
    def seekable(self) -> bool:
        """Whether any record can be reached without reading those before it."""
        self._open([span.file for span in self.spans if span.file.needs_opening])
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
        counts = np.diff(self._offsets).tolist()
        files = [span.file for span, count in zip(self.spans, counts, strict=True) if count]
        _count(files)
        self._open([file for file in files if file.listed_size is None])
        size = sum(file.listed_size or file.size for file in files)
        return max(size // max(sum(map(len, files)), 1), 1)

    def _open(self, files: list[RecordFile]) -> None:
        if self.is_remote:
            concurrently(lambda file: file.size, files)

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
        done, process = 0, os.getpid()

        def blocks_of(number: int, first_bytes: int) -> Iterator[Records]:
            span = self.spans[number]
            first = span.start + -done % batch_size
            cuts = slice(first, None, batch_size) if batch_size > 1 else None
            return span.file.blocks(span.start, span.stop, hints=ScanHints(cuts, first_bytes))

        for number, blocks in enumerate(in_turn([span.file for span in self.spans], blocks_of)):
            span, before = self.spans[number], done
            for block in blocks:
                done += len(block)
                yield block
                if os.getpid() != process:
                    # A fork inherits no threads, so what was under way would never arrive.
                    rest = Span(span.file, span.start + done - before, span.stop)
                    yield from Rows([rest, *self.spans[number + 1 :]]).blocks(batch_size)
                    return

    def take(self, rows: NDArray[np.int64]) -> Records:
        """The records in these rows, in that order.

        Rows that lie side by side in a remote file come in large requests, in whatever order they
        are asked for.
        """
        if not len(rows):
            return Records.of([])
        if len(self.spans) == 1 or len(rows) == 1:
            at = bisect.bisect(self._firsts, rows.item(0), hi=len(self.spans)) - 1
            shift = self.spans[at].start - self._firsts[at]
            return self.spans[at].file.take(rows + shift if shift else rows)
        files, numbers, places = self._by_file(rows)
        parts = each_by_number(lambda n: files[n].take(numbers[n]), files)
        return Records.concat(parts).take(places)

    def sizes(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The bytes that `take` holds for each of these rows, if they are `seekable`."""
        files, numbers, places = self._by_file(rows)
        if self.is_remote and (waiting := [file for file in files if not file.is_indexed]):
            each_by_number(lambda n: waiting[n].sizes(rows[:0]), waiting)
        return np.concatenate([f.sizes(own) for f, own in zip(files, numbers, strict=True)])[places]

    def _by_file(self, rows: Positions) -> tuple[list[RecordFile], list[Positions], Positions]:
        """The files, the numbers of the rows in each, and each row's place among all of those."""
        owners = np.searchsorted(self._offsets, rows, side="right") - 1
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(owners.astype(np.min_scalar_type(len(self.spans))), kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        numbers, counts = (rows + self._shifts[owners])[order], np.bincount(owners)
        used = np.flatnonzero(counts)
        cuts = pairwise(offsets_of(counts[used]).tolist())
        files = [self.spans[at].file for at in used.tolist()]
        return files, [numbers[low:high] for low, high in cuts], places

    @functools.cached_property
    def _shifts(self) -> Positions:
        """For each span, what turns a row into its number in the file."""
        return np.array([span.start for span in self.spans], np.int64) - self._offsets[:-1]


def _count(files: list[RecordFile]) -> None:
    uncounted = [file for file in dict.fromkeys(files) if file.known_count is None]
    each_by_number(lambda n: len(uncounted[n]), uncounted)


def runs(sizes: NDArray[np.int64], most: int, multiple: int = 1) -> Iterator[tuple[int, int]]:
    """Cuts items into runs of a `multiple`, each as long as fits in `most` but never empty."""
    ends, start = offsets_of(sizes), 0
    while start < len(sizes):
        stop = int(np.searchsorted(ends, ends[start] + most, side="right")) - 1
        if stop < len(sizes):
            stop = min(start + max((stop - start) // multiple, 1) * multiple, len(sizes))
        yield start, stop
        start = stop


def without_first(blocks: Iterable[Records], unwanted: int) -> Iterator[Records]:
    """The records after so many, in blocks of which none is empty."""
    for block in blocks:
        if unwanted < len(block):
            yield block[unwanted:]
        unwanted = max(unwanted - len(block), 0)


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
            waiting.clear()  # It holds all of the last block's buffer.
        whole = len(block) - len(block) % multiple
        for start in range(0, whole, most or whole or 1):
            yield block[start : min(start + (most or whole), whole)]
        count = len(block) - whole
        waiting = [block[whole:]] if count else []
    if waiting:
        yield Records.concat(waiting)
