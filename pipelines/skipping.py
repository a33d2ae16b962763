"""Reading past damage."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..records.errors import DataWarning
from ..records.file_types import Compression
from ..records.payloads import Records
from ..records.record_file import Damage, OnDamage, RecordFile


class IntactRecords(RecordFile):
    """The intact records of a file, numbered from 0 as if nothing else were there.

    Attributes:
        damage: What has been skipped so far. Each entry is also given once as a `DataWarning`.
    """

    def __init__(self, file: RecordFile) -> None:
        super().__init__(file.location, limits=file.limits)
        self._file = file
        self._count: int | None = None
        self.damage: dict[Damage, None] = {}

    def __len__(self) -> int:
        return sum(map(len, self.blocks())) if self._count is None else self._count

    @property
    def known_count(self) -> int | None:
        return self._count

    @property
    def compression(self) -> Compression | None:
        return self._file.compression

    @property
    def seekable(self) -> bool:
        return False

    def blocks(
        self, start: int = 0, stop: int | None = None, *, on_damage: OnDamage | None = None
    ) -> Iterator[Records]:
        first = 0
        for block in self._file.blocks(on_damage=on_damage or self._report):
            part = block[max(start - first, 0) : None if stop is None else max(stop - first, 0)]
            if len(part):
                yield part
            first += len(block)
            if stop is not None and first >= stop and stop != self._count:
                return
        self._count = first

    def take(self, numbers: ArrayLike) -> Records:
        distinct, order = np.unique(np.asarray(numbers, np.int64), return_inverse=True)
        return self._take_by_streaming(distinct).take(order) if len(order) else Records.of([])

    def _report(self, damage: Damage) -> None:
        if damage not in self.damage:
            self.damage[damage] = None
            warnings.warn(f"skipped damage in {damage}", DataWarning, stacklevel=2)
