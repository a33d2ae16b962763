"""Reordering records that are read in order."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ...records.errors import DatasetError
from ...records.example.value_lists import offsets_of
from ...records.record_batch import Records, concat_origins
from ..sources.record_ranges import runs
from .permutation import permutation
from .stretches import Stretch

# The order depends on the number of records in a buffer, so large ones wait on disk.
_MEMORY_BYTES = 32 << 20
_PIECE_BYTES = 2 << 20


def shuffled(blocks: Iterable[Records], size: int, *key: object) -> Iterator[Records]:
    """Mixes each half buffer of new records with the half that stayed behind."""
    half = size // 2
    kept: Iterable[Records] = ()
    with contextlib.closing(_Pool()) as even, contextlib.closing(_Pool()) as odd:
        for number, fresh in itertools.groupby(_numbered(blocks, half), lambda part: part[0]):
            pool = odd if number % 2 else even
            pool.fill(itertools.chain(kept, (records for _, records in fresh)))
            order = permutation(pool.count, *key, number)
            yield from pool.take(order[half:])
            kept = pool.take(order[:half])
        yield from kept


def pooled(blocks: Iterable[Records], size: int) -> Iterator[Stretch]:
    """Each run of `size` records, which is held until the next is asked for."""
    with contextlib.closing(_Pool()) as pool:
        for _, parts in itertools.groupby(_numbered(blocks, size), lambda part: part[0]):
            pool.fill(records for _, records in parts)
            yield pool


def _numbered(blocks: Iterable[Records], size: int) -> Iterator[tuple[int, Records]]:
    """Parts of blocks, each with the number of the run of `size` records that it lies in."""
    done = 0
    for block in blocks:
        while len(block):
            number, place = divmod(done, size)
            part, block = block[: size - place], block[size - place :]
            done += len(part)
            yield number, part


class _Pool:
    """Records in memory while they fit, and otherwise in a temporary file."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._records = Records.of([])

    @property
    def count(self) -> int:
        return len(self._records)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self._records = None, Records.of([])

    def fill(self, blocks: Iterable[Records]) -> None:
        self.close()
        parts, size, written = [], 0, 0
        for block in blocks:
            parts.append(block.copy())
            size += block.nbytes
            while size > _MEMORY_BYTES and written < len(parts):
                parts[written] = self._written(parts[written])
                written += 1
        if self._file is None:
            self._records = Records.concat(parts)
        else:
            offsets = offsets_of(np.concatenate([part.lengths for part in parts]))
            self._records = Records(parts[0].data, offsets[:-1], offsets[1:], concat_origins(parts))

    def _written(self, packed: Records) -> Records:
        """Moves the bytes of `packed` to the file, and gives the rest of it."""
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(packed.data.data)
            self._file.flush()
        except OSError as error:
            raise DatasetError(
                f"records to be reordered cannot be written to a temporary file: {error}; "
                "lower shuffle_buffer= or bucket_window=, or name another folder in TMPDIR"
            ) from error
        return Records(np.empty(0, np.uint8), packed.starts, packed.stops, packed.origins)

    def parts(self) -> Iterator[Records]:
        return self.take(np.arange(self.count))

    def take(self, order: NDArray[np.int64]) -> Iterator[Records]:
        chosen = self._records.take(order)
        for start, stop in runs(chosen.lengths, _PIECE_BYTES):
            part = chosen[start:stop]
            if self._file is not None:
                payloads = []
                for offset, length in zip(part.starts.tolist(), part.lengths.tolist(), strict=True):
                    self._file.seek(offset)
                    payloads.append(self._file.read(length))
                read = Records.of(payloads)
                part = Records(read.data, read.starts, read.stops, part.origins)
            yield part
