"""Reading a host's part of a `BlockOrder`, with the next blocks on their way."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...records.buffers import Positions
from ...records.core import kernels
from ...records.example.value_lists import offsets_of
from ...records.io.threads import MOST_REQUESTS, Readers, concurrently
from ...records.record_batch import Records
from ..sources.combined import back_in_order
from ..sources.record_ranges import runs, without_first
from ..sources.source import Picks, Source, Visit
from .block_order import BlockOrder
from .shares import Shard

# Blocks are sized by the mean record. Where records are far larger, they are fetched in parts.
_MOST_BYTES = 120 << 20
_NARROW_GAP_ROWS = 8
_READS_AT_ONCE = 32
# Among so many batches, it matters little that the first is fetched twice.
_MANY_BATCHES = 25


@dataclass(frozen=True)
class BlockReader:
    """A host that has `slots` of the slots of `order`, and reads the positions before `stop`."""

    source: Source
    visit: Visit
    order: BlockOrder
    shard: Shard
    slots: int
    stop: int
    batch_size: int

    def records(self, skip: int) -> Iterator[Records]:
        """Its records after `skip`, a load at a time, while the next is fetched."""
        if self._begins_singly(skip):
            yield self._one_batch(skip)
            skip += self.batch_size
        loads = self._loads(skip)
        if (records := next(loads, None)) is None:
            return
        # The first batch does not have to share the machine with the next load.
        yield records[: self.batch_size]
        skip, records = skip + min(len(records), self.batch_size), records[self.batch_size :]
        process = os.getpid()
        with Readers(1) as thread:
            while records is not None:
                coming = thread.submit(next, loads, None)
                skip += len(records)
                yield records
                if os.getpid() != process:
                    # A fork inherits no threads, so what was under way would never arrive.
                    yield from self.records(skip)
                    return
                records = coming.result()

    def _begins_singly(self, skip: int) -> bool:
        """Whether to fetch the first batch by itself, in fewer requests than its blocks take."""
        is_long = self.stop // self.shard.hosts - skip >= _MANY_BATCHES * self.batch_size
        return self.source.store.is_remote and self.batch_size <= MOST_REQUESTS and is_long

    def _one_batch(self, skip: int) -> Records:
        steps, slots = np.divmod(np.arange(skip, skip + self.batch_size), self.slots)
        positions = (steps * self.shard.hosts + self.shard.host) * self.slots + slots
        return self.source.take(self.order.rows(positions), self.visit)

    def _loads(self, skip: int) -> Iterator[Records]:
        width = self.slots * self.shard.hosts
        first_batch = range(skip // self.slots, (skip + self.batch_size) // self.slots)
        for steps in self.order.loads(first_batch, self.slots):
            first = steps.start * width
            count = max(min(steps.stop * width, self.stop) - first, 0)
            positions = first + self.shard.dealt(count, self.slots)
            # Rows that were taken before a pause lie among the others, so they are fetched again.
            taken = max(skip - steps.start * self.slots, 0)
            if taken < len(positions):
                rows = self.order.rows(positions)
                picks = self.source.pick(rows, self.visit)
                sizes = picks.sizes()
                cuts = (slice(*bounds) for bounds in runs(sizes, _MOST_BYTES))
                parts = (_read(picks[cut], rows[cut], sizes[cut]) for cut in cuts)
                yield from without_first(parts, taken)


def _read(picks: Picks, rows: Positions, sizes: Positions) -> Records:
    """Reads each run of neighbouring `rows` by itself, into one buffer, so none is held twice."""
    ascending = np.argsort(rows)
    blocks = np.split(ascending, np.flatnonzero(np.diff(rows[ascending]) > 1) + 1)
    blocks = [at[_reading_order(picks.rows[at])] for at in blocks]
    offsets = offsets_of(np.array([sizes[at].sum() for at in blocks]))
    data = kernels.empty_bytes(int(offsets[-1]))

    def read_block(number: int) -> Records:
        part, (start, stop) = picks[blocks[number]].read(), offsets[number : number + 2]
        if len(part.data) > stop - start:
            return part
        data[start : start + len(part.data)] = part.data
        return Records(data, part.starts + start, part.stops + start, part.origins)

    threads = _READS_AT_ONCE if picks.store.is_remote else 1
    parts = concurrently(read_block, range(len(blocks)), threads)
    return Records.concat(parts).take(back_in_order(blocks))


def _reading_order(stored_rows: Positions) -> Positions:
    """A store reads through the gaps between ascending rows, which pays only if they are narrow."""
    order = np.argsort(stored_rows, kind="stable")
    is_wide = np.diff(stored_rows[order]) > _NARROW_GAP_ROWS
    return order[::-1] if 4 * np.count_nonzero(is_wide) > len(is_wide) else order
