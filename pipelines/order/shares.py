"""Which part of an epoch each host reads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...records.buffers import Positions


class Shard(NamedTuple):
    """One of `hosts` readers."""

    host: int = 0
    hosts: int = 1

    def part(self, count: int) -> range:
        """Its run of `count` positions, which are divided as evenly as can be."""
        size, extra = divmod(count, self.hosts)
        first = self.host * size + min(self.host, extra)
        return range(first, first + size + (self.host < extra))

    def dealt(self, count: int, batch_size: int) -> Positions:
        """Its `part` of each global batch of `count` positions, of which the last may be short."""
        steps, rest = divmod(count, batch_size * self.hosts)
        firsts = (np.arange(steps) * self.hosts + self.host) * batch_size
        last = np.array(self.part(rest), np.int64) + (count - rest)
        return np.append(firsts[:, None] + np.arange(batch_size), last)
