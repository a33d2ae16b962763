"""Runs: the files in which framed records wait until the shards of their split are known."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from ...records.buffers import take_pieces
from ...records.example.value_lists import offsets_of
from ...records.io import atomic_files
from ...records.io.location import Location
from .keys import Order, Ranks, keys_to_json, ranks_of

# How many bytes of records are sorted in memory at once. A split that fits is written only once.
SORT_BYTES = 128 << 20
# How many are moved at once: few enough to stay in the processor's cache.
BLOCK_BYTES = 1 << 20

# A run's table has one entry for each record: its rank, and its place in the frames file.
ENTRY = np.dtype([("high", "<u8"), ("low", "<u8"), ("start", "<i8"), ("size", "<i8")])
Table = NDArray[np.void]
Sizes = NDArray[np.int64]


@dataclass(frozen=True)
class Run:
    """Records in their final order, though records of other runs may come between them.

    Its files are `NAME.frames`, `NAME.table` and, if the keys were the user's, `NAME.keys`.
    """

    name: str
    count: int
    size: int
    checksum: int
    table_checksum: int
    has_keys: bool

    def file(self, folder: Location, kind: str) -> Location:
        """One of its files."""
        return folder / f"{self.name}.{kind}"

    def sizes(self, folder: Location) -> Sizes:
        """The size of each of its records."""
        return np.frombuffer(self.file(folder, "table").read_bytes(), ENTRY)["size"]

    def is_intact(self, folder: Location) -> bool:
        """Whether its files are as they were written, which a power cut does not promise."""
        frames, table = self.file(folder, "frames"), self.file(folder, "table")
        if not (frames.exists() and table.exists()):
            return False
        checksums = (self.checksum, self.table_checksum)
        return not folder.is_local or (_checksum(frames), _checksum(table)) == checksums


def _checksum(location: Location) -> int:
    checksum = 0
    with location.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            checksum = google_crc32c.extend(checksum, block)
    return checksum


class RunWriter:
    """Writes one run. Its name is new, so a stray worker cannot write into another's files."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._name = secrets.token_hex(8)
        self._frames = atomic_files.create(folder / f"{self._name}.frames")
        self._table = atomic_files.create(folder / f"{self._name}.table")
        self._count = self._size = self._checksum = self._table_checksum = 0

    def add(self, frames: Any, sizes: Sizes, ranks: Ranks | None = None) -> None:
        """Adds framed records, given the size of each."""
        table = np.zeros(len(sizes), ENTRY)
        if ranks is not None:
            table["high"], table["low"] = ranks.T
        offsets = offsets_of(sizes)
        table["start"], table["size"] = offsets[:-1] + self._size, sizes
        entries = table.tobytes()
        self._checksum = google_crc32c.extend(self._checksum, frames)
        self._table_checksum = google_crc32c.extend(self._table_checksum, entries)
        self._frames.write(frames)
        self._table.write(entries)
        self._count += len(sizes)
        self._size += int(offsets[-1])

    def finish(self, keys: bytes = b"") -> Run:
        """Closes the files. `keys` are lines of JSON, kept only to name a duplicate."""
        self.close()
        if keys:
            atomic_files.put(self._folder / f"{self._name}.keys", keys)
        checksums = self._checksum, self._table_checksum
        return Run(self._name, self._count, self._size, *checksums, has_keys=bool(keys))

    def close(self) -> None:
        """Closes the files, finished or not."""
        try:
            self._frames.close()
        finally:
            self._table.close()


class Spill:
    """Takes the framed records of one split as they come, and leaves runs on disk.

    Args:
        in_task: It serves one task of a build. Many run at once, so it takes less memory.
    """

    def __init__(
        self, folder: Location, split: str, order: Order, *, in_task: bool = False
    ) -> None:
        self._room = SORT_BYTES // 4 if in_task else SORT_BYTES
        self._folder, self.split, self.order = folder, split, order
        self.runs: list[Run] = []
        self._writer: RunWriter | None = None
        # What waits to be sorted. The buffer is reused, and costs only what is touched.
        self._buffer = np.empty(0, np.uint8)
        self._filled = self._held = 0
        self._sizes: list[Sizes] = []
        self._ranks: list[Ranks] = []
        self._keys: list[bytes] = []

    @property
    def held(self) -> int:
        """The bytes that `flush` would free. Open files count too, since a process has few."""
        return self._held + (0 if self._writer is None else 2 * BLOCK_BYTES)

    def add(self, frames: Any, sizes: Sizes, keys: Sequence[Any], *, positional: bool) -> None:
        """Adds records. Keys that are `positional` cannot repeat, and are not kept."""
        if not len(sizes):
            return
        if self.order is Order.GIVEN:
            self._writer = self._writer or RunWriter(self._folder)
            self._writer.add(frames, sizes)
            return
        ranks = ranks_of(keys, self.split, self.order)
        frames = np.frombuffer(frames, np.uint8)
        key_line = b"" if positional else keys_to_json(keys)
        # Sorting takes some 64 bytes for each record, which counts where records are tiny.
        cost = len(frames) + len(key_line) + 64 * len(sizes)
        if self._held + cost > self._room:
            self._sort()
        if len(frames) > len(self._buffer):
            self._buffer = np.empty(max(len(frames), self._room), np.uint8)
        self._buffer[self._filled : self._filled + len(frames)] = frames
        self._filled += len(frames)
        self._held += cost
        self._sizes.append(sizes)
        self._ranks.append(ranks)
        self._keys.append(key_line)

    def flush(self) -> None:
        """Puts all that has been added into `runs`, and frees the memory for sorting."""
        self._sort()
        self._finish_run()
        self._buffer = np.empty(0, np.uint8)

    def close(self) -> None:
        """Lets go of an unfinished run."""
        if self._writer is not None:
            self._writer.close()

    def _sort(self) -> None:
        if not self._sizes:
            return
        sizes, ranks = np.concatenate(self._sizes), np.concatenate(self._ranks)
        order = sorting_order(ranks[:, 0], ranks[:, 1])
        offsets = offsets_of(sizes)
        self._writer = RunWriter(self._folder)
        for block in blocks_of(sizes[order], BLOCK_BYTES):
            chosen = order[block]
            frames, _ = take_pieces(self._buffer, offsets, chosen)
            self._writer.add(frames, sizes[chosen], ranks[chosen])
        self._finish_run(b"".join(self._keys))
        self._sizes, self._ranks, self._keys = [], [], []
        self._filled = self._held = 0

    def _finish_run(self, keys: bytes = b"") -> None:
        if self._writer is not None:
            self.runs.append(self._writer.finish(keys))
            self._writer = None


def sorting_order(high: NDArray[np.uint64], low: NDArray[np.uint64]) -> NDArray[np.intp]:
    """The positions of 128-bit ranks in ascending order."""
    order = np.argsort(high)
    ascending = high[order]
    # Hashes almost never tie in their first half.
    return np.lexsort((low, high)) if (ascending[1:] == ascending[:-1]).any() else order


def blocks_of(sizes: Sizes, limit: int) -> Iterator[slice]:
    """Cuts records into stretches of at most `limit` bytes, or else of one record."""
    offsets = offsets_of(sizes)
    start = 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(offsets, offsets[start] + limit, "right")) - 1)
        yield slice(start, stop)
        start = stop
