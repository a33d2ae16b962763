"""Reading records at random, with an index of one or two bytes for each."""

from __future__ import annotations

import bisect
import contextlib
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..records.errors import DatasetError, RecordError
from ..records.record_batch import Origins, Records
from ..records.tfrecord.file import RecordFile
from ..records.tfrecord.frames import FRAME_OVERHEAD
from ..records.tfrecord.index import decode_lengths
from ..records.tfrecord.indexed_read import read_indexed
from .scratch import numbers_of, offsets_in_file

# Beside larger records, a file's own index of eight bytes for each takes little memory.
_SMALL_RECORD = 2_048
_RUN = 8_192


class _Run(NamedTuple):
    first: int
    offset: int
    lengths: NDArray[Any]


def needs_frames(file: RecordFile) -> bool:
    """Whether a plain file's own index would take much memory, or a second download."""
    if type(file) is not RecordFile or not file.seekable:
        return False
    if not file.location.is_local:
        return file.known_count is None
    if file.known_count is not None:
        return file.size < _SMALL_RECORD * file.known_count
    first = next(file.blocks(on_damage=lambda damage: None), None)
    return first is not None and first.nbytes < _SMALL_RECORD * len(first)


class FramePlaces:
    """Where the records of a plain file lie: all that its stored index lists, or those added."""

    def __init__(self, file: RecordFile) -> None:
        self._file = file
        self._runs: list[_Run] = []
        self._lock = threading.Lock()
        with contextlib.suppress(OSError, DatasetError):
            lengths = decode_lengths(file._index.read_bytes() if file._index else b"")
            size = int(lengths.sum(dtype=np.int64)) + FRAME_OVERHEAD * len(lengths)
            if (len(lengths), size) == (file.known_count, file.size):
                self._extend(0, 0, lengths)

    def add(self, records: Records) -> None:
        """Notes those of some consecutive records that follow the last one noted."""
        with self._lock:
            stop = self._runs[-1].first + len(self._runs[-1].lengths) if self._runs else 0
            if len(new := records[max(stop - int(numbers_of(records)[0]), 0) :]):
                lengths = new.lengths.astype(np.min_scalar_type(new.lengths.max()))
                self._extend(int(numbers_of(new)[0]), int(offsets_in_file(new)[0]), lengths)

    def _extend(self, first: int, offset: int, lengths: NDArray[Any]) -> None:
        for at in range(0, len(lengths), _RUN):
            self._runs.append(run := _Run(first + at, offset, lengths[at : at + _RUN]))
            offset += int(run.lengths.sum()) + FRAME_OVERHEAD * len(run.lengths)

    def get(self, numbers: Sequence[int]) -> dict[int, Records]:
        """Each of these records by itself, if its place is known and it is intact."""
        extents = {n: extent for n in sorted(numbers) if (extent := self._extent(n))}
        if not extents:
            return {}
        bounds = np.array(list(extents.values()))
        name, limits = str(self._file.location), self._file.limits
        with contextlib.suppress(RecordError), self._file._open() as source:
            # As offsets, these bounds make every other "record" one that is wanted.
            records = read_indexed(
                source, name, np.arange(0, bounds.size, 2), bounds.ravel(), limits
            )
            if records is not None:
                records.origins = Origins.in_file(name, np.array(list(extents)), bounds[:, 0])
                return {number: records[at : at + 1] for at, number in enumerate(extents)}
        known, half = list(extents), len(extents) // 2
        return self.get(known[:half]) | self.get(known[half:]) if half else {}

    def _extent(self, number: int) -> tuple[int, int] | None:
        at = bisect.bisect(self._runs, number, key=lambda run: run.first) - 1
        if at < 0 or (before := number - (run := self._runs[at]).first) >= len(run.lengths):
            return None
        start = run.offset + int(run.lengths[:before].sum()) + FRAME_OVERHEAD * before
        return start, start + int(run.lengths[before]) + FRAME_OVERHEAD
