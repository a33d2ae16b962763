"""The order in which batches are read, as a function of a few numbers."""

from __future__ import annotations

import functools
import itertools
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from ...features.connectors.features_dict import did_you_mean
from ...records.arguments import as_count, as_flag
from ...records.errors import DataWarning, UsageError
from ...records.record_batch import Records
from ..sources.combined import end_to_end
from ..sources.record_ranges import regrouped
from ..sources.source import Picks, Source, Visit
from .permutation import permutation, permuted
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
_OTHER_OPTIONS = ("select", "pad", "truncate", "pad_value", "int64", "as_supervised", "state")


class OrderOptions(TypedDict, total=False):
    """How to go through a dataset. `Dataset.batches` and `Dataset.as_tf` take the same options.

    Attributes:
        shuffle: Read in an order that depends only on `seed` and the epoch. It is a shuffle of
            the whole dataset, except that compressed files are shuffled by shard and buffer.
        seed: Chooses the shuffle. By default one is drawn at random.
        epoch: The number of the first epoch.
        repeat: The number of epochs, or None for no end. No batch spans two epochs.
        drop_remainder: Leave out each epoch's short last batch. All shards then have the same
            number of batches.
        shard: `(index, count)`: read one of `count` parts, which hold each example once.
        start: The number of batches to skip, counted from the first epoch.
        bucket_by: A feature's path. Examples with a similar length of it share a batch.
        bucket_window: The number of batches whose examples are sorted together for that.
        shuffle_buffer: The number of examples held to shuffle compressed files.
    """

    shuffle: bool
    seed: int | None
    epoch: int | None
    repeat: int | None
    drop_remainder: bool
    shard: tuple[int, int] | None
    start: int
    bucket_by: str | None
    bucket_window: int
    shuffle_buffer: int


def check_options(options: OrderOptions, *, is_random: bool) -> None:
    """Refuses names that are unknown, and options whose user has forgotten what they belong to."""
    known = OrderOptions.__annotations__
    for name in options.keys() - known.keys():
        hint = did_you_mean(name, [*known, *_OTHER_OPTIONS])
        raise UsageError(f"unknown option {name!r}{hint}; see recordloom.Dataset.batches")
    if "bucket_window" in options and "bucket_by" not in options:
        raise UsageError("bucket_window does nothing alone; name a feature with bucket_by=")
    if "shuffle" not in options:
        if "shuffle_buffer" in options:
            raise UsageError("shuffle_buffer does nothing alone; add shuffle=True")
        if options.get("seed") is not None and not is_random:
            message = "seed does nothing alone, so the examples come in order; add shuffle=True"
            warnings.warn(message, DataWarning, stacklevel=4)


class Plan:
    """Cuts rows into windows: runs of whole batches, of which only an epoch's last is short.

    Args:
        lengths_of: Gives the length of each record, if batches are bucketed.

    Attributes:
        most_records: Bounds a window, unless it is one batch or bucketed. The order is the same
            for any bound.
        has_drawn_seed: Whether the order depends on a seed that no other process knows.
    """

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
        self.shard = _as_shard(options.get("shard"))
        self.has_drawn_seed = self.shuffle and seed is None
        if self.has_drawn_seed and (self.shard[1] > 1 or self.start):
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
        index, count = self.shard
        size, extra = divmod(self.source.count, count)
        first = index * size + min(index, extra)
        if self.drop_remainder:
            return first, first + size - size % self.batch_size
        return first, first + size + (index < extra)

    @property
    def batches_per_epoch(self) -> int:
        """The number of batches that this shard reads in an epoch."""
        first, stop = self._part
        return -((first - stop) // self.batch_size)

    @property
    def batch_count(self) -> int | None:
        """The number of batches after `start`, or None if they never end."""
        if self.repeat is None:
            return None if self.batches_per_epoch else 0
        return max(self.batches_per_epoch * self.repeat - self.start, 0)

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
            picks = self._picks(epoch, number * batches, (number + 1) * batches)
            yield from self._stretch(epoch, number, picks, skip * self.batch_size)
            skip = 0

    def _stretch(self, epoch: int, number: int, picks: Picks, unwanted: int) -> Iterator[Records]:
        if self._lengths_of is not None:
            if picks.sizes().sum() <= _SORTED_BYTES:
                whole = picks.read()
                yield whole.take(self._by_length(epoch, [whole], number)[unwanted:])
                return
            picks = picks[self._by_length(epoch, picks.in_parts(self._most_bytes), number)]
        yield from picks[unwanted:].in_parts(self._most_bytes, self.batch_size)

    def _picks(self, epoch: int, first: int, stop: int) -> Picks:
        source, (low, high) = self.source, self._part
        rows = np.arange(low + first * self.batch_size, min(low + stop * self.batch_size, high))
        if self.shuffle and not source.shuffles_itself:
            rows = permuted(rows, source.count, self.seed, epoch)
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
        store = self.source.store
        if (self.shuffle or (skip and store.is_counted)) and store.seekable:
            yield from self._indexed(epoch, skip)
            return
        unwanted = skip * self.batch_size
        for window in self._streamed(epoch):
            if unwanted < len(window):
                yield window[unwanted:]
            unwanted = max(unwanted - len(window), 0)

    def _streamed(self, epoch: int) -> Iterator[Records]:
        source = self.source
        if self.shuffle:
            shards = source.shards
            order = permutation(len(shards), self.seed, epoch, "files")
            source = end_to_end([shards[at] for at in order])
        start, stop = self._part if self.shard[1] > 1 else (0, None)
        blocks = source.blocks(self._visit(epoch), start, stop, self.batch_size)
        if self.shuffle:
            blocks = shuffled(blocks, self.buffer, self.seed, epoch, self.shard[0])
        if self._lengths_of is not None:
            size = self.bucket_window * self.batch_size
            blocks = rearranged(self._kept(blocks), size, functools.partial(self._by_length, epoch))
        return self._kept(blocks)

    def _kept(self, blocks: Iterator[Records]) -> Iterator[Records]:
        """Windows of whole batches, and then the remainder unless it is dropped."""
        most = max(self.most_records // self.batch_size, 1) * self.batch_size
        for window in regrouped(blocks, self.batch_size, most):
            if not (self.drop_remainder and len(window) < self.batch_size):
                yield window

    def _by_length(self, epoch: int, parts: Iterable[Records], number: int) -> NDArray[np.int64]:
        """The order that makes buckets of a stretch, whose records come in `parts`."""
        assert self._lengths_of is not None
        order = np.argsort(np.concatenate(list(map(self._lengths_of, parts))), kind="stable")
        if self.shuffle:
            whole = len(order) // self.batch_size
            batches = order[: whole * self.batch_size].reshape(whole, self.batch_size)
            batches[:] = batches[permutation(whole, self.seed, epoch, "buckets", number)]
        return order


def _as_shard(shard: Any) -> tuple[int, int]:
    if shard is None:
        return 0, 1
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise UsageError(f"shard must be (index, count), not {shard!r}")
    index, count = (
        as_count("a shard's index", shard[0], 0),
        as_count("the count of shards", shard[1], 1),
    )
    if index >= count:
        raise UsageError(
            f"shard must be (index, count) with the index from 0 to {count - 1}: {shard!r}"
        )
    return index, count
