"""Several sources as one: end to end, or mixed in fixed proportions."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...records.buffers import Positions
from ...records.example.value_lists import Offsets, offsets_of
from ...records.record_batch import UNKNOWN, Records
from ..order.permutation import permuted_in_blocks
from .record_ranges import Rows
from .source import FIRST_VISIT, Files, Picks, Source, Store, Stride, Visit

# A row that comes again in a later lap gets other random numbers.
_SALT_STEP = 0x2545F4914F6CDD1D


def end_to_end(parts: Sequence[Source]) -> Source:
    """The rows of each part in turn."""
    if len(parts) == 1:
        return parts[0]
    # A loop that adds one part at a time must not nest them.
    parts = [piece for part in parts for piece in pieces_of(part)]
    if all(isinstance(part, Files) for part in parts):
        return Files(span for part in parts for span in part.store.spans)
    return _Concatenation(parts)


def pieces_of(source: Source) -> Sequence[Source]:
    """What `end_to_end` has joined, or else the source alone."""
    return source._parts if isinstance(source, _Concatenation) else [source]


class _Combination(Source):
    def __init__(self, parts: Sequence[Source]) -> None:
        self._parts = tuple(parts)
        self.mark_count = max(part.mark_count for part in parts)
        self._stores = list({id(part.store): part.store for part in parts}.values())
        self.store = _one_store(self._stores)

    @functools.cached_property
    def _shifts(self) -> list[int]:
        """For each part, what turns a row of its store into one of the whole."""
        firsts = itertools.accumulate((store.count for store in self._stores), initial=0)
        shifts = dict(zip(map(id, self._stores), firsts, strict=False))
        return [shifts[id(part.store)] for part in self._parts]

    def _merged(self, count: int, parts: Iterable[tuple[int, Positions, Picks]]) -> Picks:
        """One `Picks` from each part's number, the places of its rows, and its own."""
        rows = np.empty(count, np.int64)
        marks = np.full((count, self.mark_count), UNKNOWN) if self.mark_count else None
        for number, places, picks in parts:
            rows[places] = picks.rows + self._shifts[number]
            if marks is not None and picks.marks is not None:
                marks[places, : picks.marks.shape[1]] = picks.marks
        return Picks(self.store, rows, marks)


class _Concatenation(_Combination):
    @functools.cached_property
    def _offsets(self) -> Offsets:
        return offsets_of(np.array([part.count for part in self._parts], np.int64))

    @property
    def count(self) -> int:
        return int(self._offsets[-1])

    @property
    def signature(self) -> Any:
        return tuple(part.signature for part in self._parts)

    @property
    def shard_lengths(self) -> list[int]:
        return [length for part in self._parts for length in part.shard_lengths]

    @property
    def strides(self) -> list[Stride] | None:
        parts = [part.strides for part in self._parts]
        return None if None in parts else [stride for part in parts for stride in part or ()]

    def pick(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Picks:
        owners = np.searchsorted(self._offsets, rows, side="right") - 1
        parts = (
            (n, at, self._parts[n].pick(rows[at] - self._offsets[n], visit.of_rows(at)))
            for n, at in grouped(owners)
        )
        return self._merged(len(rows), parts)

    def blocks(
        self, visit: Visit = FIRST_VISIT, start: int = 0, stop: int | None = None, multiple: int = 1
    ) -> Iterator[Records]:
        if not start and stop is None:
            for part in self._parts:
                yield from part.blocks(visit, multiple=multiple)
            return
        bounds = itertools.pairwise(self._offsets.tolist())
        for part, (first, end) in zip(self._parts, bounds, strict=True):
            low, high = max(start, first), end if stop is None else min(stop, end)
            if low < high:
                yield from part.blocks(visit, low - first, high - first, multiple)


class Mixture(_Combination):
    """Takes from its parts by turns, so that every stretch of rows holds each part's share.

    A part is gone through in laps, which run on across the epochs. Each has its own shuffle.

    Args:
        quotas: How many rows each part gives in an epoch.
    """

    shuffles_itself = True

    def __init__(self, parts: Sequence[Source], quotas: Sequence[int]) -> None:
        super().__init__(parts)
        self._quotas = tuple(quotas)

    @property
    def count(self) -> int:
        return sum(self._quotas)

    @property
    def signature(self) -> Any:
        return self._quotas, tuple(part.signature for part in self._parts)

    def pick(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Picks:
        dealt = self._dealt(0, len(self._parts), np.arange(len(rows)), rows)
        parts = ((n, at, self._drawn(n, draws, visit.of_rows(at))) for n, at, draws in dealt)
        return self._merged(len(rows), parts)

    def _dealt(
        self, first: int, stop: int, places: Positions, rows: Positions
    ) -> Iterator[tuple[int, Positions, Positions]]:
        """Halves the parts, and deals their rows to the halves as evenly as a line is drawn.

        Yields each part's number, the places of its rows, and which of its draws they are.
        """
        if not len(rows):
            return
        if stop - first == 1:
            yield first, places, rows
            return
        middle = (first + stop) // 2
        share, total = sum(self._quotas[first:middle]), sum(self._quotas[first:stop])
        # The product may not fit 64 bits.
        scaled = (rows if total < 1 << 31 else rows.astype(object)) * share + total // 2
        before = (scaled // total).astype(np.int64, copy=False)
        is_left = scaled % total + share >= total
        left, right = np.flatnonzero(is_left), np.flatnonzero(~is_left)
        yield from self._dealt(first, middle, places[left], before[left])
        yield from self._dealt(middle, stop, places[right], (rows - before)[right])

    def _drawn(self, number: int, draws: Positions, visit: Visit) -> Picks:
        part = self._parts[number]
        laps, rows = np.divmod(visit.turn * self._quotas[number] + draws, part.count)
        if visit.seed is not None and not part.shuffles_itself:
            key = visit.seed, "mixture", number
            rows = permuted_in_blocks(rows, part.count, visit.block_rows, *key, variants=laps)
        return part.pick(rows, replace(visit, salt=visit.salt + laps * _SALT_STEP, turn=laps))


class _Stores:
    """Stores end to end, of which some are not files."""

    def __init__(self, stores: Sequence[Store]) -> None:
        self._stores = stores
        self._offsets = offsets_of(np.array([store.count for store in stores], np.int64))
        self.spans = tuple(span for store in stores for span in store.spans)
        self.count, self.is_counted = int(self._offsets[-1]), True
        self.seekable = all(store.seekable for store in stores)
        self.is_remote = any(store.is_remote for store in stores)

    @property
    def typical_bytes(self) -> int:
        return max(sum(s.typical_bytes * s.count for s in self._stores) // max(self.count, 1), 1)

    def take(self, rows: Positions) -> Records:
        parts, order = self._by_store(rows)
        return Records.concat([store.take(own) for store, own in parts]).take(order)

    def sizes(self, rows: Positions) -> Positions:
        parts, order = self._by_store(rows)
        return np.concatenate([rows[:0], *(store.sizes(own) for store, own in parts)])[order]

    def _by_store(self, rows: Positions) -> tuple[list[tuple[Store, Positions]], Positions]:
        groups = list(grouped(np.searchsorted(self._offsets, rows, side="right") - 1))
        parts = [(self._stores[n], rows[at] - self._offsets[n]) for n, at in groups]
        return parts, back_in_order([at for _, at in groups])


def _one_store(stores: Sequence[Store]) -> Store:
    if len(stores) == 1:
        return stores[0]
    if all(isinstance(store, Rows) for store in stores):
        return Rows(span for store in stores for span in store.spans)
    return _Stores(stores)


def grouped(owners: Positions) -> Iterator[tuple[int, Positions]]:
    """Each number that occurs, from the least, with the places where it does."""
    counts = np.bincount(owners)
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(owners.astype(np.min_scalar_type(len(counts))), kind="stable")
    for owner, (start, stop) in enumerate(itertools.pairwise(offsets_of(counts).tolist())):
        if start < stop:
            yield owner, order[start:stop]


def back_in_order(places: Sequence[Positions]) -> Positions:
    """For groups laid end to end, where the row of each of their `places` now is."""
    order = np.empty(sum(map(len, places)), np.int64)
    order[np.concatenate([order[:0], *places])] = np.arange(len(order))
    return order
