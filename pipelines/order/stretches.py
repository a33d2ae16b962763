"""Stretches: runs of an epoch's order, whose records are measured and then put in another order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ...records.buffers import Positions
from ...records.record_batch import Records
from ..sources.source import Picks

# Records that are sorted together are held up to this size. More are read twice.
_SORTED_BYTES = 32 << 20


class Stretch(Protocol):
    """Records that can be gone through more than once, a few megabytes at a time."""

    def parts(self) -> Iterator[Records]: ...
    def take(self, order: Positions) -> Iterator[Records]: ...


class PickedStretch:
    """A stretch that is read through the files' indexes."""

    def __init__(self, picks: Picks, part_bytes: int) -> None:
        self.picks, self._part_bytes = picks, part_bytes
        self._whole: Records | None = None

    def parts(self) -> Iterator[Records]:
        """All records."""
        if self.picks.sizes().sum() <= _SORTED_BYTES:
            self._whole = self.picks.read()
        return self.take(np.arange(len(self.picks)))

    def take(self, order: Positions) -> Iterator[Records]:
        """The records at these places."""
        if self._whole is not None:
            yield self._whole.take(order)
        elif len(order):
            yield from self.picks[order].in_parts(self._part_bytes)
