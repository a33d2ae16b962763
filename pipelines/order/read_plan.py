"""The order in which batches are read, as a function of a few numbers."""

from __future__ import annotations

import functools
import itertools
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ...records.arguments import as_count, as_flag
from ...records.buffers import Positions
from ...records.errors import DataWarning, UsageError
from ...records.record_batch import Records
from ..sources.combined import end_to_end
from ..sources.record_ranges import regrouped
from ..sources.source import Picks, Source, Visit
from .options import OrderOptions, as_shard
from .permutation import permutation, permuted
from .shares import Shard
from .shuffle_buffer import rearranged, shuffled

# A window is read at once. These keep it efficient, and small in memory.
_WINDOW_BYTES = 2 << 20
_WINDOW_RECORDS = 16384
# A shuffled window opens every file, so it grows by its own size for each so many, up to a point.
_FILES_PER_WINDOW = 32
_MOST_WINDOWS_IN_ONE = 16
# Opening a file costs little beside reading a record of this size.
_LARGE_RECORD_BYTES = 32 << 10
# Sizes are looked up about so many windows ahead, since that may take building a file's index.
_WINDOWS_PER_STRETCH = 4
# Records that are sorted together are held up to this size. More are read twice.
_SORTED_BYTES = 32 << 20


class Plan:
    """Cuts rows into windows: runs of whole batches, of which only the last may be short.

    An empty window is one batch: that of a host for which a step has no example left.

    Args:
        lengths_of: Gives the length of each record, if batches are bucketed.

    Attributes:
        most_records: Bounds a window, unless it is one batch or bucketed. The order is the same
            for any bound.
        step_size: The size of a batch before it is dealt out to the hosts, if it is.
        has_drawn_seed: Whether the order depends on a seed that no other process knows.
    """

    # Whether its windows are found without any code of a user's.
    is_thread_safe = True

    def __init__(
        self,
        source: Source,
        batch_size: int,
        options: OrderOptions,
        lengths_of: Callable[[Records], NDArray[np.int64]] | None,
    ) -> None:
        self.source, rows = source, source.store
        self.batch_size = as_count("batch_size", batch_size, 1)
        self.shuffle = as_flag("shuffle", options.get("shuffle"))
        self.drop_remainder = as_flag("drop_remainder", options.get("drop_remainder"))
        epoch, repeat, seed = options.get("epoch"), options.get("repeat", 1), options.get("seed")
        self.epoch = 0 if epoch is None else as_count("epoch", epoch, 0)
        self.repeat = None if repeat is None else as_count("repeat", repeat, 1)
        self.start = as_count("start", options.get("start", 0), 0)
        self.shard = Shard(*as_shard(options.get("shard")))
        self.elastic = as_flag("elastic", options.get("elastic"))
        # Hosts either divide the epoch and make their own batches, or divide each global batch.
        self._of_epoch, self._of_step = (
            (Shard(), self.shard) if self.elastic else (self.shard, Shard())
        )
        self.step_size = self.batch_size * self._of_step.hosts
        self.has_drawn_seed = self.shuffle and seed is None
        if self.has_drawn_seed and (self.shard.hosts > 1 or self.start):
            raise UsageError("shard= and start= need a seed, so that every reader shuffles alike")
        self.seed = (
            secrets.randbits(32)
            if self.has_drawn_seed
            else as_count("seed", 0 if seed is None else seed, 0)
        )
        self._lengths_of = lengths_of
        self.bucket_window = as_count("bucket_window", options.get("bucket_window", 32), 1)
        self.buffer = as_count("shuffle_buffer", options.get("shuffle_buffer", 10_000), 2)
        scale = 1
        if self.shuffle and rows.seekable and rows.typical_bytes < _LARGE_RECORD_BYTES:
            scale = min(max(len(rows.spans) // _FILES_PER_WINDOW, 1), _MOST_WINDOWS_IN_ONE)
        self.most_records, self._most_bytes = scale * _WINDOW_RECORDS, scale * _WINDOW_BYTES
        if self.shuffle and not rows.seekable:
            warnings.warn(
                "these files can only be read in order, since they are compressed, so they are "
                f"shuffled by shard and in a buffer of {self.buffer:,} examples, not globally",
                DataWarning,
                stacklevel=4,
            )

    @property
    def _part(self) -> tuple[int, int]:
        """This shard's range of an epoch's order."""
        part = self._of_epoch.part(self.source.count)
        if self.drop_remainder:
            size = self.source.count // self._of_epoch.hosts
            return part.start, part.start + size - size % self.step_size
        return part.start, part.stop

    @property
    def batches_per_epoch(self) -> int:
        """The number of batches that this shard reads in an epoch."""
        first, stop = self._part
        return -((first - stop) // self.step_size)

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
    def _stretch_batches(self) -> int:
        """The number of batches in a stretch: a part of an epoch that is cut into windows."""
        if self._lengths_of is not None:
            return self.bucket_window
        records = _WINDOWS_PER_STRETCH * self._most_bytes // self.source.store.typical_bytes
        return max(min(records, self.most_records) // self.batch_size, 1)

    def _indexed(self, epoch: int, skip: int) -> Iterator[Records]:
        """An epoch's windows after `skip` batches, read through the files' indexes."""
        if skip >= self.batches_per_epoch:
            return
        batches = self._stretch_batches
        done, skip = divmod(skip, batches)
        for number in range(done, -(-self.batches_per_epoch // batches)):
            low, high = self._part
            low += number * batches * self.step_size
            count = min(batches * self.step_size, high - low)
            yield from self._stretch(epoch, number, range(low, low + count), skip * self.batch_size)
            skip = 0

    def _stretch(self, epoch: int, number: int, span: range, unwanted: int) -> Iterator[Records]:
        own = self._of_step.dealt(len(span), self.batch_size)[unwanted:]
        if not len(own):
            return
        if self._lengths_of is None:
            picks = self._picks(epoch, own + span.start)
        else:
            picks = self._picks(epoch, np.arange(span.start, span.stop))
            if picks.sizes().sum() <= _SORTED_BYTES:
                whole = picks.read()
                yield whole.take(self._by_length(epoch, [whole], number)[own])
                return
            picks = picks[self._by_length(epoch, picks.in_parts(self._most_bytes), number)[own]]
        yield from picks.in_parts(self._most_bytes, self.batch_size)

    def _picks(self, epoch: int, positions: Positions) -> Picks:
        source, rows = self.source, positions
        if self.shuffle and not source.shuffles_itself:
            rows = permuted(positions, source.count, self.seed, epoch)
        return source.pick(rows, self._visit(epoch))

    def _visit(self, epoch: int) -> Visit:
        return Visit.of_epoch(self.seed, epoch, shuffle=self.shuffle)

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
        store, is_dealt = self.source.store, self._of_step.hosts > 1
        if (self.shuffle or is_dealt or (skip and store.is_counted)) and store.seekable:
            yield from self._indexed(epoch, skip)
        else:
            yield from _without_first(self._streamed(epoch), skip * self.batch_size)
        if is_dealt and 0 < self._part[1] % self.step_size <= self.shard.host:
            yield self.source.take(np.empty(0, np.int64))

    def _streamed(self, epoch: int) -> Iterator[Records]:
        source = self.source
        if self.shuffle:
            shards = source.shards
            order = permutation(len(shards), self.seed, epoch, "files")
            source = end_to_end([shards[at] for at in order])
        start, stop = self._part if self._of_epoch.hosts > 1 else (0, None)
        blocks = source.blocks(self._visit(epoch), start, stop, self.step_size)
        if self.shuffle:
            blocks = shuffled(blocks, self.buffer, self.seed, epoch, self._of_epoch.host)
        if self._lengths_of is not None:
            size = self.bucket_window * self.step_size
            blocks = rearranged(self._kept(blocks), size, functools.partial(self._by_length, epoch))
        for window in self._kept(blocks):
            if self._of_step.hosts > 1:
                window = window.take(self._of_step.dealt(len(window), self.batch_size))
            if len(window):
                yield window

    def _kept(self, blocks: Iterator[Records]) -> Iterator[Records]:
        """Windows of whole batches, and then the remainder unless it is dropped."""
        most = max(self.most_records // self.step_size, 1) * self.step_size
        for window in regrouped(blocks, self.step_size, most):
            if not (self.drop_remainder and len(window) < self.step_size):
                yield window

    def _by_length(self, epoch: int, parts: Iterable[Records], number: int) -> NDArray[np.int64]:
        """The order that makes buckets of a stretch, whose records come in `parts`."""
        assert self._lengths_of is not None
        order = np.argsort(np.concatenate(list(map(self._lengths_of, parts))), kind="stable")
        if self.shuffle:
            whole = len(order) // self.step_size
            batches = order[: whole * self.step_size].reshape(whole, self.step_size)
            batches[:] = batches[permutation(whole, self.seed, epoch, "buckets", number)]
        return order


def _without_first(windows: Iterable[Records], unwanted: int) -> Iterator[Records]:
    for window in windows:
        if unwanted < len(window):
            yield window[unwanted:]
        unwanted = max(unwanted - len(window), 0)
