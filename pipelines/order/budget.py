"""Batches whose padded size stays within a total, and so have more rows where those are short."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...features.columns.padding import Choices
from ...records.arguments import as_count
from ...records.buffers import Positions
from ...records.errors import RecordError, UsageError
from ...records.record_batch import Records
from ..sources.source import Picks, Source
from ..steps.view import View
from .options import OrderOptions
from .permutation import permutation
from .read_plan import Plan
from .stretches import PickedStretch, Stretch

# For each array of a feature, the sizes that it may be padded to, and whether it is truncated.
PadSizes = Sequence[tuple[Choices, bool]]
_MARK_MIXER = 0x2545F4914F6CDD1D


class BudgetPlan(Plan):
    """A plan in which each window is one batch, of a size that depends on its lengths.

    Every host measures the same stretches, makes the same batches of them, and takes its turn. So
    all have the same number. How many a stretch gives is known only once it has been measured, so
    a state also names the stretch that it is in.
    """

    def __init__(
        self, source: Source, batch_size: int, options: OrderOptions, view: View, pad: PadSizes
    ) -> None:
        super().__init__(source, batch_size, options, view)
        if self.elastic or self.drop_remainder:
            raise UsageError(
                f"budget cannot go with {'elastic' if self.elastic else 'drop_remainder'}=True, "
                "which needs batches of one size; all shards get the same number of batches anyway"
            )
        budget: Any = options["budget"]
        if isinstance(budget, float) and budget.is_integer():
            budget = int(budget)  # As in 3.2e6.
        self._total, self._pad = as_count("budget", budget, 1), pad
        # The number of batches before a stretch, and its number, counted from the first epoch.
        self._landmarks = [(0, 0)]
        self._known = None if view.is_random else _KnownLengths()

    @property
    def setup(self) -> tuple[Any, ...]:
        return *super().setup, self._total, sorted(set(self._pad))

    @property
    def batch_count(self) -> int | None:
        """Finding it takes the length of every example."""
        if self.repeat is None:
            return None if self.source.count else 0
        for _ in self._measured(self.epoch, *self._landmarks[-1]):
            pass
        return max(self._landmarks[-1][0] - self.start, 0)

    def landmark(self, start: int) -> dict[str, int]:
        before, number = self._landmark_before(start)
        return {"stretch": number, "stretch_start": before}

    def go_on_from(self, state: Mapping[str, int]) -> None:
        if 0 < state.get("stretch_start", 0) <= self.start and "stretch" in state:
            self._landmarks.append((state["stretch_start"], state["stretch"]))

    def windows(self, first_epoch: int, taken: int = 0) -> Iterator[Records]:
        start = self.start + taken
        landmark = self._landmark_before(start) if first_epoch == self.epoch else (0, 0)
        for before, stretch, batches in self._measured(first_epoch, *landmark):
            for batch in batches[max(start - before, 0) :]:
                yield Records.concat(list(stretch.take(batch))) if len(batch) else self._no_rows()

    def _landmark_before(self, start: int) -> tuple[int, int]:
        return self._landmarks[bisect.bisect(self._landmarks, start, key=lambda at: at[0]) - 1]

    def _measured(
        self, first_epoch: int, before: int, first: int
    ) -> Iterator[tuple[int, Stretch, list[Positions]]]:
        """From a landmark on: the number of batches before each stretch, it, and its batches."""
        if not (per_epoch := -(-self.batches_per_epoch // self.bucket_window)):
            return
        done, first = divmod(first, per_epoch)
        for turn in itertools.count(done) if self.repeat is None else range(done, self.repeat):
            epoch = first_epoch + turn
            for number, stretch in enumerate(self._stretches(epoch, first), first):
                batches = self._own_batches(epoch, number, stretch)
                after = before + len(batches), turn * per_epoch + number + 1
                if first_epoch == self.epoch and after > self._landmarks[-1]:
                    self._landmarks.append(after)
                yield before, stretch, batches
                before = after[0]
            first = 0

    def _own_batches(self, epoch: int, number: int, stretch: Stretch) -> list[Positions]:
        lengths = self._lengths_in(stretch, epoch, number)
        sizes = _padded(lengths, self._pad)
        if sizes[at := int(sizes.argmax())] > self._total:
            padded = "" if sizes[at] == lengths[at] else f", or {sizes[at]:,} when padded"
            reason = (
                f"the example has the length {lengths[at]:,}{padded}, which is over the budget of "
                f"{self._total:,}; raise budget=, filter it out, or cut it with pad= and truncate="
            )
            record = next(stretch.take(np.array([at])))
            raise record.locate(RecordError(reason, 0, (str(self._bucket_by),)))
        host, hosts = self.shard
        own = _evened(_within(sizes, self._total, self.batch_size), hosts)[host::hosts]
        if self.shuffle:
            return [own[at] for at in permutation(len(own), self.seed, epoch, "buckets", number)]
        return own

    def _lengths_in(self, stretch: Stretch, epoch: int, number: int) -> Positions:
        if self._known is None or not isinstance(stretch, PickedStretch):
            return self._lengths(stretch)
        picks = stretch.picks
        if picks.marks is not None:
            # Marks hold the epoch's salt, which only random steps heed.
            visit = replace(self._visit(epoch), salt=0)
            picks = self._picks(epoch, self._positions_in(number), visit)
        if (lengths := self._known.get(picks)) is None:
            self._known.put(picks, lengths := self._lengths(stretch))
        return lengths


class _KnownLengths:
    """The length that each record of a store had, and a checksum of the marks it had then."""

    def __init__(self) -> None:
        self._table = np.empty((0, 2), np.int64)

    def get(self, picks: Picks) -> Positions | None:
        if not len(self._table):
            self._table = np.zeros((picks.store.count, 2), np.int64)
        lengths, tags = self._table[picks.rows].T
        return lengths if np.array_equal(tags, _tags(picks)) else None

    def put(self, picks: Picks, lengths: Positions) -> None:
        self._table[picks.rows] = np.column_stack([lengths, _tags(picks)])


def _tags(picks: Picks) -> Positions:
    """Odd numbers that differ between rows whose marks do."""
    tags = np.zeros(len(picks), np.int64)
    for marks in () if picks.marks is None else picks.marks.T:
        tags = (tags + marks) * _MARK_MIXER
    return tags * 2 + 1


def _padded(lengths: Positions, pad: PadSizes) -> Positions:
    """The size that each length becomes, if it is the longest in its batch."""
    sizes = []
    for choices, is_truncated in pad:
        fitting = np.array(choices or [0])
        fitting = fitting.take(np.searchsorted(fitting, lengths), mode="clip")
        sizes.append(fitting if choices and is_truncated else np.maximum(fitting, lengths))
    return np.maximum.reduce(sizes) if sizes else lengths


def _within(sizes: Positions, budget: int, most_rows: int) -> list[Positions]:
    """As few batches as can be, from the shortest to the longest."""
    order, batches = np.argsort(sizes, kind="stable"), []
    while len(order):
        longest = int(sizes[order[-1]])
        rows = min(budget // longest, most_rows) if longest else most_rows
        batches.append(order[-rows:])
        order = order[:-rows]
    return batches[::-1]


def _evened(batches: list[Positions], hosts: int) -> list[Positions]:
    """Halves the batches with the most rows until each host has as many. A half may be empty."""
    while len(batches) % hosts:
        at = max(range(len(batches)), key=lambda n: len(batches[n]))
        batches[at : at + 1] = np.array_split(batches[at], 2)
    return batches
