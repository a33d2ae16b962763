"""A shuffle of runs of neighbouring rows, which can be read in large requests.

The rows are cut into strata of equal size, and each stratum into blocks. A round takes one block
from every stratum, so it spans the dataset however that is sorted. Positions go to slots by turns,
and each slot mixes the rows of its own blocks. So whoever reads some slots needs only their blocks.

Every number in this file is part of a released order.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...records.buffers import Positions
from .permutation import permuted

# So many blocks are mixed with each other.
_BLOCKS_MIXED = 100
_BLOCK_BYTES = 1 << 20
_MOST_BLOCK_ROWS = 4096
# An epoch's first blocks are also cut at these fractions, so that its first batch comes soon.
_OPENING_FRACTIONS = 32, 6


def block_rows(typical_bytes: int) -> int:
    """The most rows in a block."""
    return min(max(_BLOCK_BYTES // typical_bytes, 1), _MOST_BLOCK_ROWS)


class BlockOrder:
    """One epoch's order of `count` rows. A step is one position for each slot.

    Args:
        most_rows: The most rows in a block.
        slots: The number of hosts; or, if `elastic`, the size of a global batch.
        elastic: One host may read any number of slots, so all together must fit its memory.
        key: Chooses the order.
    """

    def __init__(self, count: int, most_rows: int, slots: int, elastic: bool, *key: object) -> None:
        self._count, self._slots, self._key = count, slots, key
        # A lane is the blocks that a slot gets, in all rounds, from one part of the dataset.
        self._lanes = _ceil(_BLOCKS_MIXED, slots) if elastic else _BLOCKS_MIXED
        self._depth, self._left_over = divmod(count, slots * self._lanes)
        self._block = max(_ceil(self._depth, _ceil(self._depth, most_rows) or 1), 1)
        self._rows_held = _BLOCKS_MIXED * most_rows
        self._pool_depth = _ceil(self._rows_held, self._lanes * (slots if elastic else 1))
        cuts = [_ceil(most_rows, fraction) for fraction in _OPENING_FRACTIONS]
        self._opening_cuts = cuts if self._depth > cuts[-1] else []
        self._rotation = int(permuted(np.zeros(1, np.int64), max(count, 1), *key, "start")[0])

    def rows(self, positions: Positions) -> Positions:
        """The rows at these ascending positions."""
        steps, slots = np.divmod(positions, self._slots)
        rows, done = np.empty_like(positions), 0
        while done < len(positions):
            pool = self._pool_at(int(steps[done]))
            part = slice(done, int(np.searchsorted(steps, pool.stop)))
            if pool.start < self._depth * self._lanes:
                rows[part] = self._of_pool(pool, steps[part], slots[part])
            else:
                rows[part] = self._of_left_over(positions[part])
            done = part.stop
        return (rows + self._rotation) % self._count

    def loads(self, wanted: range, slots: int) -> Iterator[range]:
        """The steps to fetch together for so many slots: first few beyond `wanted`, then all."""
        end = _ceil(self._count, self._slots)
        start = self._pool_at(wanted.start).start if wanted.start < end else end
        stop = self._pool_at(wanted[-1]).stop
        while start < end:
            while stop < end and start > wanted.start:
                further = self._pool_at(stop).stop
                if stop > start and (further - start) * slots > self._rows_held:
                    break
                stop = further
            yield range(start, stop)
            start = stop

    def _pool_at(self, step: int) -> range:
        """The steps whose rows are mixed with those of this one."""
        depth = step // self._lanes
        if depth >= self._depth:
            return range(self._depth * self._lanes, _ceil(self._count, self._slots))
        block_start = depth - depth % self._block
        low = depth - (depth - block_start) % self._pool_depth
        high = min(low + self._pool_depth, block_start + self._block, self._depth)
        for cut in self._opening_cuts:
            low, high = (max(low, cut), high) if cut <= depth else (low, min(high, cut))
        return range(low * self._lanes, high * self._lanes)

    def _of_pool(self, pool: range, steps: Positions, slots: Positions) -> Positions:
        number, passed = divmod(pool.start // self._lanes, self._block)
        key = *self._key, "pool", pool.start
        mixed = permuted(steps - pool.start, len(pool), *key, variants=slots)
        offsets, lanes = np.divmod(mixed, self._lanes)
        least = int(slots.min())
        starts = self._block_starts(number, np.arange(least, slots.max() + 1))
        rows: Positions = starts[slots - least, lanes] + passed + offsets
        return rows

    def _block_starts(self, number: int, slots: Positions) -> Positions:
        """By slot and lane, the first row of the block in the round with this number."""
        lanes = np.tile(np.arange(self._lanes), len(slots))
        key = *self._key, "strata", number
        strata = permuted(slots.repeat(self._lanes), self._slots, *key, variants=lanes)
        strata += lanes * self._slots
        blocks = np.full_like(strata, number)
        # Short blocks stay last, so that those of a round have one size.
        if number < (whole := self._depth // self._block):
            blocks = permuted(blocks, whole, *self._key, "blocks", variants=strata)
        firsts = strata * self._depth + np.minimum(strata, self._left_over)
        return np.reshape(firsts + blocks * self._block, (len(slots), self._lanes))

    def _of_left_over(self, positions: Positions) -> Positions:
        """The first strata have one row more than the others. Those rows come last."""
        places = positions - (self._count - self._left_over)
        strata = permuted(places, self._left_over, *self._key, "left over")
        return strata * (self._depth + 1) + self._depth


def _ceil(count: int, size: int) -> int:
    return -(-count // size)
