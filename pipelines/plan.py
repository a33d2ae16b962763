"""The order in which batches are read, as a function of a few numbers."""

from __future__ import annotations

import itertools
import operator
import secrets
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..records.errors import DataWarning, UsageError
from ..records.payloads import Records
from .permutation import permutation, permuted
from .rows import Rows, regrouped

# A window is read and decoded at once. These keep it efficient, and small in memory.
_WINDOW_BYTES = 2 << 20
_WINDOW_RECORDS = 16384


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


def whole_number(value: Any, name: str, least: int) -> int:
    """Checks an option."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise UsageError(f"{name} must be a whole number from {least}, not {value!r}")
    return operator.index(value)


class Plan:
    """Cuts rows into windows: runs of whole batches, of which only an epoch's last is short.

    Args:
        lengths_of: Gives the length of each record, if batches are bucketed.

    Attributes:
        most_records: Bounds a window, unless it is one batch or bucketed. The order is the same
            for any bound.
    """

    def __init__(
        self,
        rows: Rows,
        batch_size: int,
        options: OrderOptions,
        lengths_of: Callable[[Records], NDArray[np.int64]] | None,
    ) -> None:
        for name in options.keys() - OrderOptions.__annotations__.keys():
            raise UsageError(f"unknown option {name!r}; see recordloom.Dataset.batches")
        self.rows = rows
        self.most_records = _WINDOW_RECORDS
        self.batch_size = whole_number(batch_size, "batch_size", 1)
        self.shuffle = _as_flag(options.get("shuffle"), "shuffle")
        self.drop_remainder = _as_flag(options.get("drop_remainder"), "drop_remainder")
        self.epoch = whole_number(options.get("epoch") or 0, "epoch", 0)
        repeat, seed = options.get("repeat", 1), options.get("seed")
        self.repeat = None if repeat is None else whole_number(repeat, "repeat", 1)
        self.start = whole_number(options.get("start", 0), "start", 0)
        self.shard = _as_shard(options.get("shard"))
        if self.shuffle and seed is None and (self.shard[1] > 1 or self.start):
            raise UsageError("shard= and start= need a seed, so that every reader shuffles alike")
        self.seed = secrets.randbits(32) if seed is None else whole_number(seed, "seed", 0)
        self._lengths_of = lengths_of
        self.bucket_window = whole_number(options.get("bucket_window", 32), "bucket_window", 1)
        self.buffer = whole_number(options.get("shuffle_buffer", 10_000), "shuffle_buffer", 2)
        if self.shuffle and not rows.seekable:
            warnings.warn(
                "these files can only be read in order, since they are compressed, so they are "
                f"shuffled by shard and in a buffer of {self.buffer:,} examples, not globally",
                DataWarning,
                stacklevel=4,
            )

    @property
    def is_in_stored_order(self) -> bool:
        """Whether every epoch reads the rows from the first on, in their order."""
        return not (self.shuffle or self.start or self.shard[1] > 1 or self._lengths_of)

    @property
    def is_indexed(self) -> bool:
        """Whether `window` can give any window without the ones before it."""
        return (self.shuffle or self.rows.is_counted) and self.rows.seekable

    @property
    def _part(self) -> tuple[int, int]:
        """This shard's range of an epoch's order."""
        index, count = self.shard
        size, extra = divmod(self.rows.count, count)
        first = index * size + min(index, extra)
        if self.drop_remainder:
            return first, first + size - size % self.batch_size
        return first, first + size + (index < extra)

    @property
    def examples_per_epoch(self) -> int:
        """The number of examples that this shard reads in an epoch."""
        first, stop = self._part
        return stop - first

    @property
    def batches_per_epoch(self) -> int:
        """The number of batches that this shard reads in an epoch."""
        return -(-self.examples_per_epoch // self.batch_size)

    @property
    def batch_count(self) -> int | None:
        """The number of batches after `start`, or None if they never end."""
        if self.repeat is None:
            return None if self.batches_per_epoch else 0
        return max(self.batches_per_epoch * self.repeat - self.start, 0)

    @property
    def window_batches(self) -> int:
        """The number of batches in a window of `window`."""
        if self._lengths_of is not None:
            return self.bucket_window
        records = min(_WINDOW_BYTES // self.rows.typical_bytes, self.most_records)
        return max(records // self.batch_size, 1)

    def window(self, epoch: int, number: int, batches: int) -> Records:
        """One window of `batches` batches, read through the files' indexes."""
        first, stop = self._part
        size = batches * self.batch_size
        rows = np.arange(first + number * size, min(first + (number + 1) * size, stop))
        if self.shuffle:
            rows = permuted(rows, self.rows.count, self.seed, epoch)
        return self._bucketed(self.rows.take(rows), epoch, number)

    def windows(self, first_epoch: int) -> Iterator[Records]:
        """Every window from `start` on."""
        done, skip = divmod(self.start, self.batches_per_epoch or 1) if self.start else (0, 0)
        for epoch in itertools.count(done) if self.repeat is None else range(done, self.repeat):
            is_empty = True
            for window in self._epoch(first_epoch + epoch, skip):
                is_empty = False
                yield window
            if is_empty:
                return
            skip = 0

    def _epoch(self, epoch: int, skip: int) -> Iterator[Records]:
        windows: Iterator[Records]
        if (self.shuffle and self.rows.seekable) or (skip and self.is_indexed):
            batches = self.window_batches
            first, skip = divmod(skip, batches)
            numbers = range(first, -(-self.batches_per_epoch // batches))
            windows = (self.window(epoch, number, batches) for number in numbers)
        else:
            windows = self._streamed(epoch)
        unwanted = skip * self.batch_size
        for window in windows:
            if unwanted < len(window):
                yield window[unwanted:]
            unwanted = max(unwanted - len(window), 0)

    def _streamed(self, epoch: int) -> Iterator[Records]:
        rows = self.rows
        if self.shuffle:
            order = permutation(len(rows.spans), self.seed, epoch, "files")
            rows = Rows(rows.spans[at] for at in order)
        if self.shard[1] > 1:
            rows = rows.between(*self._part)
        blocks = self._buffered(rows, epoch) if self.shuffle else rows.blocks()
        if self._lengths_of is None:
            most = max(self.most_records // self.batch_size, 1) * self.batch_size
            windows = regrouped(blocks, self.batch_size, most)
        else:
            size = self.bucket_window * self.batch_size
            windows = regrouped(blocks, size, size)
        for number, window in enumerate(windows):
            kept = len(window) - self.drop_remainder * (len(window) % self.batch_size)
            if kept:
                yield self._bucketed(window[:kept], epoch, number)

    def _buffered(self, rows: Rows, epoch: int) -> Iterator[Records]:
        """Mixes each half buffer of new records with the half that stayed behind."""
        half = self.buffer // 2
        pool = Records.of([])
        for number, fresh in enumerate(regrouped(rows.blocks(), half, half)):
            pool = Records.concat([pool, fresh])
            pool = pool.take(permutation(len(pool), self.seed, epoch, self.shard[0], number))
            yield pool[half:]
            pool = pool[:half].copy()
        yield pool

    def _bucketed(self, window: Records, epoch: int, number: int) -> Records:
        if self._lengths_of is None:
            return window
        order = np.argsort(self._lengths_of(window), kind="stable")
        if self.shuffle:
            whole = len(window) // self.batch_size
            batches = order[: whole * self.batch_size].reshape(whole, self.batch_size)
            batches[:] = batches[permutation(whole, self.seed, epoch, "buckets", number)]
        return window.take(order)


def _as_flag(value: Any, name: str) -> bool:
    if value not in (None, False, True):
        raise UsageError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _as_shard(shard: Any) -> tuple[int, int]:
    if shard is None:
        return 0, 1
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise UsageError(f"shard must be (index, count), not {shard!r}")
    index, count = (
        whole_number(shard[0], "a shard's index", 0),
        whole_number(shard[1], "the count of shards", 1),
    )
    if index >= count:
        raise UsageError(
            f"shard must be (index, count) with the index from 0 to {count - 1}: {shard!r}"
        )
    return index, count
