"""Cutting a stream into checked records, a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..buffers import Bytes, Positions
from ..errors import RecordError
from ..example.value_lists import Offsets
from ..io.compression import OnBytes, Stream
from ..io.sniff import HEAD_BYTES, describe_other_file
from ..limits import DEFAULT_LIMITS, Limits
from ..record_batch import Origins, Records
from .frames import FRAME_OVERHEAD, HEADER_BYTES, TRAILER_BYTES, intact_frames, length_at
from .resync import Damage, Headers

# Blocks start small, so that the first record comes quickly.
FIRST_BLOCK_BYTES = 256 << 10
BLOCK_BYTES = 4 << 20
_MOST_BYTES = 16 << 20
# How far past damage the search for the next record sees at least.
LOOKAHEAD_BYTES = 8 << 20


class ScanHints(NamedTuple):
    """How to read a file through. None of it changes which records come.

    Attributes:
        cuts: The records that begin a batch. Blocks begin there too, if an index is at hand.
        first_bytes: How much of a remote file to fetch at once.
        on_bytes: Is shown the bytes of a TFRecord file as they are read.
    """

    cuts: slice | None = None
    first_bytes: int = FIRST_BLOCK_BYTES
    on_bytes: OnBytes | None = None


NO_HINTS = ScanHints()


def placed(error: RecordError, file: str, record: int | None, offset: int | None) -> RecordError:
    """`error`, with its place filled in."""
    error.file, error.record, error.offset = file, record, offset
    return error


class Scanner:
    """Yields the intact records of a stream in blocks, and between them each `Damage`.

    Args:
        stream: The framed bytes.
        file: The name to report.
        limits: Bounds the size of a record, and of a stream whose size is unknown.
        recover: Search for the next record after damage. If not, the first damage ends the scan.
        number: The number of the stream's first record.
        offset: The stream's first byte in the file.
        known_offsets: Gives the offsets that records should have, to number them after damage.
        batch_ends: The offsets at which a block had best end. They change nothing but its size.
    """

    def __init__(
        self,
        stream: Stream,
        file: str,
        limits: Limits,
        *,
        recover: bool = False,
        number: int = 0,
        offset: int = 0,
        known_offsets: Callable[[], Offsets | None] = lambda: None,
        batch_ends: Offsets | None = None,
    ) -> None:
        self._stream = stream
        self._file = file
        self._limits = limits
        self._recover = recover
        self._known_offsets = known_offsets
        self._batch_ends = batch_ends
        self.number = number
        self.offset = offset
        # The unread part of the buffer starts at `_position`, which is `offset` in the file.
        self._data: Bytes = np.empty(0, np.uint8)
        self._position = 0
        self._headers: Headers | None = None

    def __iter__(self) -> Iterator[Records | Damage]:
        block_bytes = FIRST_BLOCK_BYTES
        while True:
            if self._headers is None and self._unread < block_bytes and not self._stream.stopped:
                self._read(self._to_batch_end(block_bytes))
                block_bytes = min(4 * block_bytes, BLOCK_BYTES)
            offsets = intact_frames(self._data[self._position :], self._limits.record_bytes)
            if len(offsets) > 1:
                yield self._take(offsets)

            length = length_at(self._data, self._position)
            needed = HEADER_BYTES if length is None else length + FRAME_OVERHEAD
            reason = None if length is None else self._check_length(length)
            if self._unread < needed and not reason and not self._stream.stopped:
                self._read(self._to_batch_end(needed - self._unread + block_bytes))
            elif self._unread or self._stream.fault:
                damage = self._skip(reason or self._diagnose(length), length)
                yield damage
                if not self._recover:
                    return
            else:
                return

    @property
    def _unread(self) -> int:
        return len(self._data) - self._position

    def _to_batch_end(self, size: int) -> int:
        """`size` or more, up to the end of a batch, which would be copied if two blocks held it."""
        if (ends := self._batch_ends) is None:
            return size
        done = self.offset + self._unread
        at = np.searchsorted(ends, done + size)
        return max(min(int(ends[at]) - done, _MOST_BYTES), size) if at < len(ends) else size

    def _read(self, size: int) -> None:
        self._data = self._stream.extend(self._data[self._position :], size)
        self._position, self._headers = 0, None
        self._check_inflated(self._unread, None)

    def _check_inflated(self, ahead: int, record: int | None) -> None:
        """Refuses a stream of unknown size that goes `ahead` bytes on and so past the limit."""
        if self._stream.left is None and self.offset + ahead > self._limits.decompressed_bytes:
            found = f"the file would decompress to {self.offset + ahead:,} bytes or more"
            error = self._limits.refusal("decompressed_bytes", found)
            raise placed(error, self._file, record, None if record is None else self.offset)

    def _advance(self, size: int) -> None:
        self._position += size
        self.offset += size

    def _take(self, offsets: Offsets) -> Records:
        numbers: Positions = np.arange(self.number, self.number + len(offsets) - 1)
        origins = Origins.in_file(self._file, numbers, offsets[:-1] + self.offset)
        data = self._data[self._position : self._position + offsets[-1]]
        self._advance(len(data))
        self.number += len(numbers)
        return Records(data, offsets[:-1] + HEADER_BYTES, offsets[1:] - TRAILER_BYTES, origins)

    def _check_length(self, length: int) -> str | None:
        """Refuses a record past the limit, and says why one cannot be real."""
        if self._stream.left is not None:
            left = self._unread + self._stream.left
            if length + FRAME_OVERHEAD > left:
                return _cut_payload(length, left)
        if length <= self._limits.record_bytes:
            self._check_inflated(length + FRAME_OVERHEAD, self.number)
            return None
        if self._recover and length > DEFAULT_LIMITS.record_bytes:
            return f"the header claims a record of {length:,} bytes"
        error = self._limits.refusal("record_bytes", f"the record has {length:,} bytes")
        raise placed(error, self._file, self.number, self.offset)

    def _diagnose(self, length: int | None) -> str:
        if length is None and not self.offset:
            if other := describe_other_file(self._data[:HEAD_BYTES].tobytes()):
                return f"this is not a TFRecord file: it is {other}"
            if self._unread >= HEADER_BYTES:
                return "the first header fails its checksum: it is damaged, or not a TFRecord file"
        if length is None:
            if self._unread >= HEADER_BYTES:
                return "the record's header fails its checksum"
            return self._stream.fault or "the file ends inside a record's header"
        if self._unread < length + FRAME_OVERHEAD:
            return self._stream.fault or _cut_payload(length, self._unread)
        return "the record fails its checksum"

    def _skip(self, reason: str, length: int | None) -> Damage:
        """Moves to the next record, if recovering, and describes what lay before it."""
        number, offset = self.number, self.offset
        if self._recover:
            self._move_past_damage(length)
            self.number += self.offset > offset
            if not self._unread and self._stream.fault:
                if self._stream.fault != reason:
                    reason = f"{reason}; {self._stream.fault}"
                self._read(BLOCK_BYTES)
            if self.offset > offset and (known := self._known_offsets()) is not None:
                self.number = max(self.number, int(np.searchsorted(known, self.offset)))
        return Damage(self._file, number, offset, self.offset - offset, reason)

    def _move_past_damage(self, length: int | None) -> None:
        if length is None or length > max(self._limits.record_bytes, DEFAULT_LIMITS.record_bytes):
            found = self._look_ahead(0).after_bad_header(self._position)
        else:
            found = self._look_ahead(length).after_bad_payload(self._position, length)
        while found is None and not self._stream.stopped:
            self._advance(self._unread - HEADER_BYTES + 1)
            found = self._look_ahead(0).first_from(self._position)
        self._advance(self._unread if found is None else found - self._position)

    def _look_ahead(self, size: int) -> Headers:
        """The headers in the next `size` bytes, and well beyond."""
        if self._unread < size + LOOKAHEAD_BYTES and not self._stream.stopped:
            self._read(size + 2 * LOOKAHEAD_BYTES - self._unread)
        if self._headers is None:
            self._headers = Headers(self._data, self._stream.stopped)
        return self._headers


def _cut_payload(length: int, left: int) -> str:
    return (
        f"the file ends {left - HEADER_BYTES:,} bytes into a record of {length:,} and its checksum"
    )
