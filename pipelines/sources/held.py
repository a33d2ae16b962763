"""Records that are held in memory."""

from __future__ import annotations

from typing import Any

from ...records.buffers import Positions
from ...records.record_batch import Records
from .source import FIRST_VISIT, Picks, Source, Visit


class _Memory:
    """A `Store` with no file."""

    spans, is_counted, seekable, is_remote = (), True, True, False

    def __init__(self, records: Records) -> None:
        self._records, self.count = records, len(records)
        self.typical_bytes = max(records.nbytes // max(len(records), 1), 1)

    def take(self, rows: Positions) -> Records:
        return self._records.take(rows)

    def sizes(self, rows: Positions) -> Positions:
        return self._records.take(rows).lengths


class Held(Source):
    """These records, in their order."""

    def __init__(self, records: Records) -> None:
        self.store = _Memory(records)

    @property
    def count(self) -> int:
        return self.store.count

    @property
    def signature(self) -> Any:
        return self.count

    def pick(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Picks:
        return Picks(self.store, rows)
