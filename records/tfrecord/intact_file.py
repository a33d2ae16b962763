"""Reading past damage."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..buffers import Positions
from ..errors import DataWarning
from ..io.range_reader import AHEAD_BYTES
from ..io.read_ahead import on_arrival
from ..io.sniff import Compression
from ..io.stat import Stat
from ..record_batch import UNKNOWN, Records
from .file import Damage, OnDamage, RecordFile
from .frames import FRAME_OVERHEAD
from .scanner import NO_HINTS, ScanHints


class IntactRecords(RecordFile):
    """The intact records of a file, numbered from 0 as if nothing else were there.

    One pass through the file finds them. From then on they are counted, and read by their offsets.

    Attributes:
        damage: What has been skipped so far. Each entry is also given once as a `DataWarning`.
    """

    def __init__(self, file: RecordFile) -> None:
        super().__init__(file.location, checksum=file._checksum, limits=file.limits)
        self._file = file
        self._numbers: Positions | None = None
        self.damage: dict[Damage, None] = {}
        self._found: dict[Damage, None] = {}

    def __len__(self) -> int:
        return len(self._intact_numbers())

    @property
    def known_count(self) -> int | None:
        return None if self._numbers is None else len(self._numbers)

    @property
    def compression(self) -> Compression | None:
        return self._file.compression

    @property
    def listed_size(self) -> int | None:
        return self._file.listed_size

    def load_index(self) -> None:
        # A stored index does not say which records are intact.
        self._identify()

    def blocks(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        on_damage: OnDamage | None = None,
        hints: ScanHints = NO_HINTS,
    ) -> Iterator[Records]:
        first = 0
        places = [np.empty((0, 3), np.int64)]
        for block in self._file.blocks(
            on_damage=on_damage or self._report, hints=hints._replace(cuts=None)
        ):
            if self._numbers is None:
                assert block.origins is not None
                places.append(np.column_stack([block.origins.places[:, 1:], block.lengths]))
            part = block[max(start - first, 0) : None if stop is None else max(stop - first, 0)]
            if len(part):
                yield part
            first += len(block)
            if stop is not None and first >= stop and stop != self.known_count:
                return
        if self._numbers is None:
            self._remember(*np.concatenate(places).T)

    def take(self, numbers: ArrayLike) -> Records:
        distinct, order = np.unique(np.asarray(numbers, np.int64), return_inverse=True)
        if not len(order):
            return Records.of([])
        if not self.seekable:
            return self._take_by_streaming(distinct).take(order)
        stored = self._intact_numbers()[distinct]
        if self._offsets is None:
            return self._file.take(stored).take(order)
        if (records := self._take_at(stored, self._offsets)) is None:
            raise self._error("the file has changed since it was read through", None, None)
        return records.take(order)

    def sizes(self, numbers: Positions) -> Positions:
        stored = self._intact_numbers()[numbers]
        return self._file.sizes(stored) if self._offsets is None else super().sizes(stored)

    def _identify(self) -> tuple[Stat, Compression | None, int]:
        return self._file._identify()

    def _intact_numbers(self) -> Positions:
        """The number that each intact record has in the file."""
        if self._numbers is None:
            for _ in self.blocks(hints=ScanHints(first_bytes=AHEAD_BYTES)):
                pass
        assert self._numbers is not None
        if len(self.damage) < len(self._found):
            # It was found by reading ahead, for a reader that has not come to it and may never.
            for damage in list(self._found):
                self._report(damage)
        return self._numbers

    def _remember(self, numbers: Positions, starts: Positions, lengths: Positions) -> None:
        # ArrayRecord and Parquet have no offsets, and find a record by its number.
        if len(numbers) and starts[0] != UNKNOWN and self.seekable:
            # Damage takes up a number too, so no record's end is another's start unless they touch.
            offsets = np.zeros(numbers[-1] + 2, np.int64)
            offsets[numbers + 1] = starts + lengths + FRAME_OVERHEAD
            offsets[numbers] = starts
            self._offsets = offsets
        self._numbers = numbers.copy()

    def _report(self, damage: Damage) -> None:
        self._found[damage] = None
        on_arrival(lambda: self._announce(damage))

    def _announce(self, damage: Damage) -> None:
        if damage not in self.damage:
            self.damage[damage] = None
            warnings.warn(f"skipped damage in {damage}", DataWarning, stacklevel=2)
