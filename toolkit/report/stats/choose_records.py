"""Choosing the records of a split that a report describes."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ...pipelines.sources.record_ranges import Rows, Span
from ...pipelines.sources.source import Files, Source, Store
from ...records.errors import Error
from ...records.io.storage_failures import raise_if_storage_failed
from ...records.record_batch import UNKNOWN, Records
from ...records.tfrecord.file import RecordFile
from ...records.tfrecord.frames import FRAME_OVERHEAD
from ...records.tfrecord.resync import Damage

_T = TypeVar("_T")

_TAKEN_AT_ONCE = 8 << 20
# Plain files up to this size are counted, which takes a hop from each record to the next.
MOST_BYTES_COUNTED = 1 << 30
_MOST_FILES_SCANNED = 32
_MOST_REMOTE_FILES_SIZED = 64


@dataclass(frozen=True)
class Budget:
    """How much of one split is kept, and how much may be read to choose it."""

    records: int
    nbytes: int
    scanned_bytes: int


@dataclass
class Sample:
    """Records of a split, in stored order.

    Attributes:
        numbers: Each record's index in the split, or `UNKNOWN`.
        total: The number of records in the split, if known.
        is_random: False if only the start of some files could be drawn from.
        faults: The damage that was skipped, and the files that could not be read on.
    """

    records: Records
    numbers: NDArray[np.int64]
    total: int | None
    is_random: bool = True
    faults: list[str] = field(default_factory=list)


def stored_bytes(rows: Store) -> int | None:
    """The size of the files that hold `rows`, unless one is gone or asking would be slow."""
    files = {span.file.location: span.file for span in rows.spans}
    if sum(not location.is_local for location in files) <= _MOST_REMOTE_FILES_SIZED:
        with contextlib.suppress(Error):
            return sum(file.size for file in files.values())
    return None


def draw(source: Source, budget: Budget) -> Sample:
    """All of `source`, or as many as the budget allows. The same rows give the same sample."""
    if not isinstance(source, Files):
        is_indexed = source.store.seekable and source.count
        return _by_index(source, budget) if is_indexed else _from_the_start(source, budget)
    rows = source.store
    size = stored_bytes(rows)
    is_local = all(span.file.location.is_local for span in rows.spans)
    if size is not None and size > budget.nbytes and is_local:
        # After an error here, the scan below finds and names the damage.
        with contextlib.suppress(Error):
            if rows.seekable and (rows.is_counted or size <= MOST_BYTES_COUNTED) and rows.count:
                return _by_index(source, budget)
    return _by_scanning(rows, budget, is_small=size is not None and size <= budget.scanned_bytes)


def _by_index(rows: Source, budget: Budget) -> Sample:
    wanted = np.random.default_rng(0).choice(rows.count, min(budget.records, rows.count), False)
    parts, held = [], 0
    for part in rows.pick(wanted).in_parts(_TAKEN_AT_ONCE):
        parts.append(part)
        held += part.nbytes
        if held >= budget.nbytes:
            break
    records = Records.concat(parts)
    order = np.argsort(wanted[: len(records)])
    return Sample(records.take(order), wanted[order], rows.count)


def _from_the_start(source: Source, budget: Budget) -> Sample:
    reservoir, scanned = _Reservoir(budget), 0
    for block in source.blocks():
        if scanned >= budget.scanned_bytes:
            total = source.count if source.store.is_counted else None
            return Sample(*reservoir.kept(), total, is_random=False)
        reservoir.add(block, is_numbered=True)
        scanned += block.nbytes + FRAME_OVERHEAD * len(block)
    return Sample(*reservoir.kept(), reservoir.seen)


def _by_scanning(rows: Rows, budget: Budget, *, is_small: bool) -> Sample:
    spans = rows.spans if is_small else spread(rows.spans, _MOST_FILES_SCANNED)
    reservoir, faults = _Reservoir(budget), list[Damage | Error]()
    is_whole = len(spans) == len(rows.spans)
    scanned = 0
    for done, span in enumerate(spans):
        # What a short file leaves of its share goes to the next. A small split may still inflate.
        left = budget.scanned_bytes - scanned
        if left <= 0:
            is_whole = False
            break
        stop = scanned + (left if is_small else left // (len(spans) - done))
        is_numbered = is_whole or span is rows.spans[0]
        try:
            for block in span.file.blocks(span.start, span.stop, on_damage=faults.append):
                if scanned >= stop:
                    is_whole = False
                    break
                reservoir.add(block, is_numbered)
                scanned += block.nbytes + FRAME_OVERHEAD * len(block)
        except Error as error:
            raise_if_storage_failed(error)
            faults.append(error)
    total = reservoir.seen if is_whole else rows.count if rows.is_counted else None
    return Sample(*reservoir.kept(), total, is_whole, list(map(str, faults)))


def indices_in(
    splits: Mapping[str, Source], part: Source, rows: NDArray[np.int64]
) -> list[tuple[str, int]] | None:
    """The split and the index there of some rows of `part`, if it was cut from whole files."""
    firsts: dict[RecordFile, tuple[str, int]] = {}
    files = {span.file for span in part.store.spans}
    for name, split in splits.items():
        spans = split.store.spans
        if files.isdisjoint(span.file for span in spans):
            continue
        if split is part or not isinstance(split, Files):
            return None
        starts = itertools.accumulate((span.count for span in spans), initial=0)
        firsts |= {s.file: (name, at - s.start) for s, at in zip(spans, starts, strict=False)}
    if not isinstance(part.store, Rows) or not files <= firsts.keys():
        return None
    cut: Sequence[Span] = part.store.spans
    bounds = list(itertools.accumulate((span.count for span in cut), initial=0))
    found = []
    for row in part.pick(rows).rows.tolist():
        at = bisect.bisect(bounds, row) - 1
        name, first = firsts[cut[at].file]
        found.append((name, first + cut[at].start + row - bounds[at]))
    return found


def spread(items: Sequence[_T], most: int) -> Sequence[_T]:
    """At most so many of `items`, evenly spaced from the first to the last.

    >>> spread(range(10), 4)
    [0, 3, 6, 9]
    """
    if len(items) <= most:
        return items
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, most).tolist()]


class _Reservoir:
    """A uniform sample of a stream: the records that drew the lowest lots."""

    def __init__(self, budget: Budget) -> None:
        self.seen = 0
        self._budget = budget
        self._random = np.random.default_rng(0)
        self._bar = 1.0
        self._parts = [(Records.of([]), np.empty(0), np.empty(0, np.int64))]
        self._count = self._nbytes = 0

    def add(self, block: Records, is_numbered: bool) -> None:
        lots = self._random.random(len(block))
        rows = np.flatnonzero(lots < self._bar)
        numbers = rows + self.seen if is_numbered else np.full_like(rows, UNKNOWN)
        records = block.take(rows).copy()
        self._parts.append((records, lots[rows], numbers))
        self.seen += len(block)
        self._count += len(records)
        self._nbytes += records.nbytes
        if self._count > 2 * self._budget.records or self._nbytes > 2 * self._budget.nbytes:
            self._prune()

    def kept(self) -> tuple[Records, NDArray[np.int64]]:
        self._prune()
        records, _, numbers = self._parts[0]
        return records, numbers

    def _prune(self) -> None:
        blocks, all_lots, all_numbers = zip(*self._parts, strict=True)
        records, lots = Records.concat(blocks), np.concatenate(all_lots)
        order = np.argsort(lots)
        fitting = int(np.searchsorted(np.cumsum(records.lengths[order]), self._budget.nbytes)) + 1
        count = min(fitting, self._budget.records)
        if count < len(order):
            self._bar = lots[order[count]]
        rows = np.sort(order[:count])
        records = records.take(rows)
        self._parts = [(records, lots[rows], np.concatenate(all_numbers)[rows])]
        self._count, self._nbytes = len(records), records.nbytes
