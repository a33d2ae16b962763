"""Temporary storage on disk, for what would otherwise make memory grow with the dataset."""

from __future__ import annotations

import bisect
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..records.buffers import Positions
from ..records.record_batch import Origins, Records

_NUMBER_BYTES = 8


class Scratch:
    """A file without a name, which threads append to and read from.

    Attributes:
        size: The bytes written.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._room = shutil.disk_usage(tempfile.gettempdir()).free // 4
        self.size = 0

    @property
    def is_full(self) -> bool:
        """Whether it has taken its share of the disk."""
        return self.size > self._room

    def append(self, array: Any) -> int:
        """Writes an array, and returns where it starts."""
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            self.size += self._file.write(np.ascontiguousarray(array).data)
            return start

    def read(self, start: int, size: int) -> bytes:
        """Some bytes."""
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def numbers(self, start: int, count: int) -> Positions:
        """Some 64-bit integers."""
        return np.frombuffer(self.read(start, count * _NUMBER_BYTES), np.int64)


class IndexList:
    """A list of indices that only grows."""

    def __init__(self) -> None:
        self._scratch = Scratch()

    def __len__(self) -> int:
        return self._scratch.size // _NUMBER_BYTES

    def extend(self, indices: Positions) -> None:
        """Adds indices at the end."""
        self._scratch.append(indices.astype(np.int64, copy=False))

    def between(self, start: int, stop: int) -> list[int]:
        """Those from one position up to another."""
        count = min(stop, len(self)) - start
        return self._scratch.numbers(start * _NUMBER_BYTES, count).tolist() if count > 0 else []


class _Block(NamedTuple):
    first: int
    stop: int
    table_at: int
    data_at: int


class PlainCopy:
    """What has been read of a file that cannot be read at random itself."""

    def __init__(self, file: str, scratch: Scratch) -> None:
        self._file, self._scratch = file, scratch
        self._blocks: list[_Block] = []
        self._lock = threading.Lock()

    def add(self, records: Records) -> None:
        """Keeps those of some consecutive records that follow the last one kept."""
        with self._lock:
            numbers = numbers_of(records)
            stop = self._blocks[-1].stop if self._blocks else 0
            if numbers[-1] >= stop and not self._scratch.is_full:
                new = records[max(stop - int(numbers[0]), 0) :].copy()
                table = np.column_stack([new.starts, new.lengths, offsets_in_file(new)])
                places = self._scratch.append(table), self._scratch.append(new.data)
                self._blocks.append(_Block(int(numbers_of(new)[0]), int(numbers[-1]) + 1, *places))

    def get(self, numbers: Sequence[int]) -> dict[int, Records]:
        """Each of these records by itself, if it has been kept."""
        return {number: record for number in numbers if (record := self._record(number))}

    def _record(self, number: int) -> Records | None:
        at = bisect.bisect(self._blocks, number, key=lambda block: block.first) - 1
        if at < 0 or number >= (block := self._blocks[at]).stop:
            return None
        row_at = block.table_at + (number - block.first) * 3 * _NUMBER_BYTES
        start, length, offset = self._scratch.numbers(row_at, 3).tolist()
        record = Records.of([self._scratch.read(block.data_at + start, length)])
        record.origins = Origins.in_file(self._file, np.array([number]), offset)
        return record


def numbers_of(records: Records) -> Positions:
    """Each record's number in its file."""
    assert records.origins is not None
    return records.origins.places[:, 1]


def offsets_in_file(records: Records) -> Positions:
    """Each record's offset in its file."""
    assert records.origins is not None
    return records.origins.places[:, 2]
