"""The order in which batches are read, as a function of a few numbers."""

from __future__ import annotations

import itertools
import secrets
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...records.arguments import as_count, as_flag
from ...records.buffers import Positions
from ...records.errors import DataWarning, UsageError
from ...records.record_batch import Records
from ...records.tfrecord.many_files import any_remote
from ..sources.combined import end_to_end
from ..sources.record_ranges import regrouped, runs, without_first
from ..sources.source import Picks, Source, Visit
from ..steps.view import View
from .block_order import BlockOrder, block_rows
from .block_reading import BlockReader
from .options import OrderOptions, as_shard, as_shuffle
from .permutation import permutation, permuted
from .shares import Shard
from .shuffle_buffer import pooled, shuffled
from .stretches import PickedStretch, Stretch

# A window is read at once. These keep it efficient, and small in memory.
_WINDOW_BYTES = 2 << 20
_WINDOW_RECORDS = 16384
# A shuffled window opens every file, so it grows by its own size for each so many, up to a point.
_FILES_PER_WINDOW = 32
_MOST_WINDOWS_IN_ONE = 16
# Opening a file costs little beside reading a record of this size.
_LARGE_RECORD_BYTES = 32 << 10
# Sizes are looked up about so many windows ahead, since that may take building a file's index.
_WINDOWS_LOOKED_UP = 4
# Each remote record of a shuffle is a request, and its batch waits for all of the window's.
_REMOTE_RECORDS = 1024


class Plan:
    """Cuts rows into windows: runs of whole batches, of which only the last may be short.

    An empty window is one batch: that of a host for which a step has no example left.

    Args:
        view: What the records stand for. Bucketing takes its lengths from that.

    Attributes:
        most_records: Bounds a window, unless it is one batch. The order is the same for any bound.
        step_size: The size of a batch before it is dealt out to the hosts, if it is.
        has_drawn_seed: Whether the order depends on a seed that no other process knows.
        is_thread_safe: Whether its windows are found without any code of a user's.
    """

    def __init__(self, source: Source, batch_size: int, options: OrderOptions, view: View) -> None:
        self.source, rows = source, source.store
        self.batch_size = as_count("batch_size", batch_size, 1)
        self.shuffle = as_shuffle(options.get("shuffle"))
        self.drop_remainder = as_flag("drop_remainder", options.get("drop_remainder"))
        epoch, repeat, seed = options.get("epoch"), options.get("repeat", 1), options.get("seed")
        self.epoch = 0 if epoch is None else as_count("epoch", epoch, 0)
        self.repeat = None if repeat is None else as_count("repeat", repeat, 1)
        self.start = as_count("start", options.get("start", 0), 0)
        self.shard = Shard(*as_shard(options.get("shard")))
        self.elastic = as_flag("elastic", options.get("elastic"))
        self.budget = options.get("budget")
        # Hosts either divide the epoch and make their own batches, or divide each step.
        in_step = self.elastic or self.budget is not None
        self._of_epoch, self._of_step = (Shard(), self.shard) if in_step else (self.shard, Shard())
        self.step_size = self.batch_size * self._of_step.hosts
        self.has_drawn_seed = bool(self.shuffle) and seed is None
        if self.has_drawn_seed and (self.shard.hosts > 1 or self.start):
            raise UsageError("shard= and start= need a seed, so that every reader shuffles alike")
        self.seed = (
            secrets.randbits(32)
            if self.has_drawn_seed
            else as_count("seed", 0 if seed is None else seed, 0)
        )
        self._bucket_by = options.get("bucket_by")
        self._measuring = None if self._bucket_by is None else view.for_lengths(self._bucket_by)
        self.is_thread_safe = self._measuring is None or self._measuring.is_thread_safe
        self.bucket_window = as_count("bucket_window", options.get("bucket_window", 32), 1)
        self.buffer = as_count("shuffle_buffer", options.get("shuffle_buffer", 10_000), 2)
        scale = 1
        if self.shuffle is True and rows.seekable and rows.typical_bytes < _LARGE_RECORD_BYTES:
            scale = min(max(len(rows.spans) // _FILES_PER_WINDOW, 1), _MOST_WINDOWS_IN_ONE)
        self.most_records, self._most_bytes = scale * _WINDOW_RECORDS, scale * _WINDOW_BYTES
        if self.shuffle == "blocks" and not rows.seekable:
            raise UsageError(
                "shuffle='blocks' needs random access, which compressed files lack; shuffle=True "
                "reads them in order, and shuffles them by shard and in a buffer"
            )
        if self.shuffle and not rows.seekable:
            warnings.warn(
                "these files can only be read in order, since they are compressed, so they are "
                f"shuffled by shard and in a buffer of {self.buffer:,} examples, not globally",
                DataWarning,
                stacklevel=4,
            )

    @property
    def _part(self) -> range:
        """This shard's range of an epoch's order."""
        part = self._of_epoch.part(self.source.count)
        if self.drop_remainder:
            size = self.source.count // self._of_epoch.hosts
            return part[: size - size % self.step_size]
        return part

    @property
    def batches_per_epoch(self) -> int:
        """The number of batches that this shard reads in an epoch."""
        return -(-len(self._part) // self.step_size)

    @property
    def batch_count(self) -> int | None:
        """The number of batches after `start`, or None if they never end."""
        if self.repeat is None:
            return None if self.batches_per_epoch else 0
        return max(self.batches_per_epoch * self.repeat - self.start, 0)

    def batches_in(self, window: Records) -> int:
        """The number of batches that a window holds."""
        return max(-(-len(window) // self.batch_size), 1)

    @property
    def setup(self) -> tuple[Any, ...]:
        """What the order depends on, beside the source, the seed and the epoch."""
        bucketing = self._bucket_by and (self._bucket_by, self.bucket_window)
        buffer = self.shuffle and not self.source.store.seekable and self.buffer
        hosts = "elastic" if self.elastic else self.shard.hosts
        return self.step_size, self.shuffle, hosts, self.drop_remainder, bucketing, buffer

    def landmark(self, start: int) -> dict[str, int]:
        """What a state needs beside the number of batches before it, to be found again quickly."""
        return {}

    def go_on_from(self, state: Mapping[str, int]) -> None:
        """Takes note of the `landmark` in a saved state."""

    def windows(self, first_epoch: int, taken: int = 0) -> Iterator[Records]:
        """Every window from `taken` batches after `start` on."""
        start = self.start + taken
        done, skip = divmod(start, self.batches_per_epoch or 1) if start else (0, 0)
        for epoch in itertools.count(done) if self.repeat is None else range(done, self.repeat):
            is_empty = True
            for window in self._epoch(first_epoch + epoch, skip):
                is_empty = False
                yield window
            if is_empty:
                return
            skip = 0

    def _epoch(self, epoch: int, skip: int) -> Iterator[Records]:
        """An epoch's windows after `skip` batches."""
        if self._measuring is not None:
            yield from self._in_windows(self._bucketed(epoch, skip))
        elif self.shuffle == "blocks":
            yield from self._in_windows(self._by_blocks(epoch, skip * self.batch_size))
        elif self._is_indexed(skip):
            yield from self._indexed(epoch, skip)
        else:
            yield from without_first(map(self._own, self._streamed(epoch)), skip * self.batch_size)
        if self._of_step.hosts > 1 and 0 < len(self._part) % self.step_size <= self.shard.host:
            yield self._no_rows()

    def _is_indexed(self, skip: int) -> bool:
        """Whether to go straight to each record, or else through the files."""
        store = self.source.store
        jumps = self.shuffle or self._of_step.hosts > 1 or (skip and store.is_counted)
        return bool(jumps) and self.shuffle != "blocks" and store.seekable

    def _no_rows(self) -> Records:
        return self.source.take(np.empty(0, np.int64))

    def _own(self, window: Records) -> Records:
        """This host's part of each batch."""
        if self._of_step.hosts == 1:
            return window
        return window.take(self._of_step.dealt(len(window), self.batch_size))

    def _in_windows(self, blocks: Iterable[Records]) -> Iterator[Records]:
        most = max(self.most_records // self.batch_size, 1) * self.batch_size
        for group in regrouped(blocks, self.batch_size, most):
            for start, stop in runs(group.lengths, self._most_bytes, self.batch_size):
                yield group[start:stop]

    def _visit(self, epoch: int) -> Visit:
        return Visit.of_epoch(self.seed, epoch, shuffle=bool(self.shuffle))

    def _picks(self, epoch: int, positions: Positions, visit: Visit | None = None) -> Picks:
        source, rows = self.source, positions
        if self.shuffle and not source.shuffles_itself:
            rows = permuted(positions, source.count, self.seed, epoch)
        return source.pick(rows, visit or self._visit(epoch))

    def _indexed(self, epoch: int, skip: int) -> Iterator[Records]:
        records = _WINDOWS_LOOKED_UP * self._most_bytes // self.source.store.typical_bytes
        is_slow = self.shuffle and any_remote([span.file for span in self.source.store.spans])
        most = min(records, self.most_records, _REMOTE_RECORDS if is_slow else records)
        batches = max(most // self.batch_size, 1)
        rest, count = self._part[skip * self.step_size :], 1 if is_slow else batches
        while rest:
            span, rest = rest[: count * self.step_size], rest[count * self.step_size :]
            own = span.start + self._of_step.dealt(len(span), self.batch_size)
            count = min(4 * count, batches)
            if len(own):
                yield from self._picks(epoch, own).in_parts(self._most_bytes, self.batch_size)

    def _by_blocks(self, epoch: int, skip: int) -> Iterator[Records]:
        """After `skip` of them, this host's records; or all hosts', if they are sorted together."""
        # Under `elastic` a slot is a place in the global batch, and otherwise it is a host.
        is_dealt = self.elastic and self._measuring is None
        shard, slots = (self.shard, self.batch_size) if is_dealt else (self._of_epoch, 1)
        source = self.source
        rows = block_rows(source.store.typical_bytes)
        order = BlockOrder(source.count, rows, slots * shard.hosts, is_dealt, self.seed, epoch)
        stop = len(self._part) * self._of_epoch.hosts if self.drop_remainder else source.count
        visit = replace(self._visit(epoch), block_rows=rows)
        return BlockReader(source, visit, order, shard, slots, stop, self.batch_size).records(skip)

    def _streamed(self, epoch: int) -> Iterator[Records]:
        """Runs of whole batches before they are dealt, and the remainder unless it is dropped."""
        source = self.source
        if self.shuffle:
            shards = source.shards
            order = permutation(len(shards), self.seed, epoch, "files")
            source = end_to_end([shards[at] for at in order])
        start, stop = (self._part.start, self._part.stop) if self._of_epoch.hosts > 1 else (0, None)
        blocks = source.blocks(self._visit(epoch), start, stop, self.step_size)
        if self.shuffle:
            blocks = shuffled(blocks, self.buffer, self.seed, epoch, self._of_epoch.host)
        most = max(self.most_records // self.step_size, 1) * self.step_size
        for window in regrouped(blocks, self.step_size, most):
            if not (self.drop_remainder and len(window) < self.step_size):
                yield window

    def _positions_in(self, number: int) -> Positions:
        """Those of the stretch with this number."""
        size = self.bucket_window * self.step_size
        span = self._part[number * size : (number + 1) * size]
        return np.arange(span.start, span.stop)

    def _stretches(self, epoch: int, first: int) -> Iterator[Stretch]:
        """The runs that are sorted by length, from the one with the number `first` on."""
        size = self.bucket_window * self.step_size
        if self._is_indexed(first):
            for number in range(first, -(-len(self._part) // size)):
                picks = self._picks(epoch, self._positions_in(number))
                yield PickedStretch(picks, self._most_bytes)
        elif self.shuffle == "blocks":
            yield from pooled(self._by_blocks(epoch, first * size), size)
        else:
            yield from pooled(without_first(self._streamed(epoch), first * size), size)

    def _lengths(self, stretch: Stretch) -> Positions:
        assert self._measuring is not None
        return np.concatenate(list(map(self._measuring.lengths, stretch.parts())))

    def _bucketed(self, epoch: int, skip: int) -> Iterator[Records]:
        first, skip = divmod(skip, self.bucket_window)
        for number, stretch in enumerate(self._stretches(epoch, first), first):
            order = np.argsort(self._lengths(stretch), kind="stable")
            if self.shuffle:
                whole = len(order) // self.step_size
                batches = order[: whole * self.step_size].reshape(whole, self.step_size)
                batches[:] = batches[permutation(whole, self.seed, epoch, "buckets", number)]
            own = order[self._of_step.dealt(len(order), self.batch_size)]
            yield from stretch.take(own[skip * self.batch_size :])
            skip = 0
