"""Reading runs back as one sequence, in a fixed amount of memory."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...records.buffers import take_pieces
from ...records.example.value_lists import offsets_of
from ...records.io import atomic_files
from ...records.io.location import Location
from .keys import DuplicateKeyError, Order, duplicate_error, keys_from_json, ranks_of
from .runs import BLOCK_BYTES, ENTRY, Run, RunWriter, Table, blocks_of, sorting_order

# The most runs that are merged at once. More would make each read from them too small.
FAN_IN = 256
# How many table entries, and how many bytes of records, are in memory over all runs.
WINDOW_ENTRIES = 1 << 17
WINDOW_BYTES = 32 << 20
_READ_BYTES = 128 << 10


@dataclass(frozen=True)
class RunSpan:
    """The records of a run from `start` up to `stop`."""

    run: Run
    start: int
    stop: int


def whole(runs: Sequence[Run]) -> list[RunSpan]:
    """Spans that cover the runs."""
    return [RunSpan(run, 0, run.count) for run in runs]


def read_spans(
    folder: Location, spans: Sequence[RunSpan], order: Order
) -> Iterator[tuple[Any, Table]]:
    """Yields the records of the spans in order, as frames and their table entries.

    The frames are valid only until the next are asked for.
    """
    if order is not Order.GIVEN:
        yield from _merged_frames(folder, spans)
        return
    for span in spans:
        yield from _merged_frames(folder, [span])


def merge_runs(folder: Location, runs: Sequence[Run]) -> Run:
    """Merges sorted runs into a longer one."""
    writer = RunWriter(folder)
    try:
        for frames, table in _merged_frames(folder, whole(runs)):
            writer.add(frames, table["size"], np.stack([table["high"], table["low"]], axis=1))
        return writer.finish()
    finally:
        writer.close()


def cut_in_sequence(runs: Sequence[Run], ends: Sequence[int]) -> list[list[RunSpan]]:
    """Divides runs, one after another, into shards that end at the given counts."""
    firsts = [0, *itertools.accumulate(run.count for run in runs)]
    shards = []
    for start, stop in itertools.pairwise([0, *ends]):
        numbers = range(bisect.bisect_right(firsts, start) - 1, bisect.bisect_left(firsts, stop))
        shards.append(
            [
                RunSpan(runs[n], max(start - firsts[n], 0), min(stop - firsts[n], runs[n].count))
                for n in numbers
            ]
        )
    return shards


class RepeatedRankError(Exception):
    """Two records have the same rank, which is the only argument."""


def cut_merged(folder: Location, runs: Sequence[Run], ends: Sequence[int]) -> list[list[RunSpan]]:
    """Divides the merge of sorted runs into shards that end at the given counts.

    It reads only the tables, and raises `RepeatedRankError` if two keys are alike.
    """
    cuts = [taken := np.zeros(len(runs), np.int64)]
    seen, last = 0, np.empty(0, ENTRY)
    for table, sources in _merged_tables(folder, whole(runs)):
        _require_distinct(np.concatenate([last, table[:1]]))
        _require_distinct(table)
        while len(cuts) <= len(ends) and (end := ends[len(cuts) - 1] - seen) <= len(table):
            cuts.append(taken + np.bincount(sources[:end], minlength=len(runs)))
        taken = taken + np.bincount(sources, minlength=len(runs))
        seen, last = seen + len(table), table[-1:]
    return [
        [
            RunSpan(run, int(a), int(b))
            for run, a, b in zip(runs, starts, stops, strict=True)
            if a < b
        ]
        for starts, stops in itertools.pairwise(cuts)
    ]


def duplicate_key_error(
    folder: Location, runs: Sequence[Run], split: str, order: Order, rank: tuple[int, int]
) -> DuplicateKeyError:
    """Looks up the keys that have a repeated rank, and says what is wrong with them."""
    found = []
    for run in runs:
        lines = run.file(folder, "keys").read_bytes().splitlines() if run.has_keys else []
        for keys in map(keys_from_json, lines):
            matches = (ranks_of(keys, split, order) == np.array(rank, np.uint64)).all(axis=1)
            found += [keys[position] for position in np.flatnonzero(matches)]
    return duplicate_error(split, found)


def _require_distinct(table: Table) -> None:
    high, low = table["high"], table["low"]
    repeats = np.flatnonzero((high[1:] == high[:-1]) & (low[1:] == low[:-1]))
    if len(repeats):
        raise RepeatedRankError(_rank(table[repeats[0]]))


def _rank(entry: Any) -> tuple[int, int]:
    return int(entry["high"]), int(entry["low"])


class _Cursor:
    """The next few table entries of a span."""

    def __init__(self, folder: Location, span: RunSpan, capacity: int) -> None:
        self._file = span.run.file(folder, "table")
        self._next, self._stop, self._capacity = span.start, span.stop, capacity
        self.entries: Table = np.empty(0, ENTRY)

    @property
    def has_more(self) -> bool:
        return self._next < self._stop

    @property
    def is_low(self) -> bool:
        return self.has_more and len(self.entries) <= self._capacity // 2

    def next_range(self) -> tuple[Location, int, int]:
        """Where in its table the entries lie that are to be added next."""
        stop = min(self._next + self._capacity, self._stop)
        return self._file, self._next * ENTRY.itemsize, stop * ENTRY.itemsize

    def add(self, more: Table) -> None:
        self._next += len(more)
        self.entries = _joined([self.entries, more])

    def take(self, bound: tuple[int, int] | None) -> Table:
        """Gives up the entries whose rank is at most `bound`, or all of them."""
        count = len(self.entries)
        if bound is not None:
            high, low = map(np.uint64, bound)
            first = np.searchsorted(self.entries["high"], high, "left")
            last = np.searchsorted(self.entries["high"], high, "right")
            count = int(first + np.searchsorted(self.entries["low"][first:last], low, "right"))
        taken, self.entries = self.entries[:count], self.entries[count:]
        return taken


def _refill(cursors: Sequence[_Cursor]) -> None:
    """Reads on for all at once, so that requests to an object store overlap."""
    ranges = [cursor.next_range() for cursor in cursors]
    ends = [0, *itertools.accumulate(stop - start for _, start, stop in ranges)]
    content = np.empty(ends[-1], np.uint8)
    atomic_files.read_ranges(ranges, content.data)
    for cursor, (start, stop) in zip(cursors, itertools.pairwise(ends), strict=True):
        cursor.add(content[start:stop].view(ENTRY))


def _joined(tables: Sequence[Table]) -> Table:
    # NumPy copies structured arrays a field at a time, and plain bytes all at once.
    return np.concatenate([table.view(np.uint8) for table in tables]).view(ENTRY)


def _merged_tables(
    folder: Location, spans: Sequence[RunSpan]
) -> Iterator[tuple[Table, NDArray[np.intp]]]:
    """Yields table entries in order of rank, each with the number of its span."""
    cursors = [_Cursor(folder, span, max(WINDOW_ENTRIES // len(spans), 2)) for span in spans]
    while any(cursor.has_more or len(cursor.entries) for cursor in cursors):
        _refill([cursor for cursor in cursors if cursor.is_low])
        # No entry that is still on disk can come before this rank.
        bound = min((_rank(c.entries[-1]) for c in cursors if c.has_more), default=None)
        tables = [cursor.take(bound if len(spans) > 1 else None) for cursor in cursors]
        sources = np.repeat(np.arange(len(spans)), [len(table) for table in tables])
        if len(spans) == 1:
            yield tables[0], sources
        else:
            table = _joined(tables)
            order = sorting_order(table["high"], table["low"])
            yield table.take(order), sources[order]


def _merged_frames(folder: Location, spans: Sequence[RunSpan]) -> Iterator[tuple[Any, Table]]:
    locations = [span.run.file(folder, "frames") for span in spans]
    # An object store charges by the request; a local read is best while it fits the cache.
    window = max(BLOCK_BYTES, _READ_BYTES * len(spans)) if folder.is_local else WINDOW_BYTES
    buffer = np.empty(window := min(window, WINDOW_BYTES), np.uint8)
    for entries, sources in _merged_tables(folder, spans):
        for block in blocks_of(entries["size"], window):
            table, source = entries[block], sources[block]
            # Each span's share of a block is one range of its file.
            by_source = np.argsort(source.astype(np.uint16), kind="stable")
            offsets = offsets_of(table["size"][by_source])
            edges = offsets_of(np.bincount(source)).tolist()
            ranges = []
            for location, first, last in zip(locations, edges, edges[1:], strict=False):
                if first < last:
                    start = int(table["start"][by_source[first]])
                    ranges.append((location, start, start + int(offsets[last] - offsets[first])))
            if offsets[-1] > len(buffer):
                buffer = np.empty(offsets[-1], np.uint8)
            atomic_files.read_ranges(ranges, buffer.data)
            if len(ranges) == 1:
                yield buffer.data[: offsets[-1]], table
                continue
            places = np.empty_like(by_source)
            places[by_source] = np.arange(len(table))
            for piece in blocks_of(table["size"], BLOCK_BYTES):
                yield take_pieces(buffer, offsets, places[piece])[0].data, table[piece]
