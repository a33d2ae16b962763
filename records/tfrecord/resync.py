"""Where a file's records resume after damage.

A valid header is not proof enough, since a payload may hold framed records of its own. Those form
a chain that stops inside the damaged record, where the file's own records run on past it. If a
record has lost both its header and part of its payload, the two cannot be told apart, and whatever
passes both checksums is kept.
"""

from __future__ import annotations

import bisect
from dataclasses import dataclass

import numpy as np
from google_crc32c import extend as extend_crc32c

from ..buffers import Bytes
from .frames import FRAME_OVERHEAD, HEADER_BYTES, TRAILER_BYTES, checksum_at, find_headers, masked

# How many places are tried as the end of a record whose header is damaged.
_MOST_ENDS_TRIED = 64


@dataclass(frozen=True, slots=True)
class Damage:
    """A part of a file that a reader skipped.

    Attributes:
        file: The file.
        record: The number of the first record lost. Where no index tells better, each earlier
            damage counts as one record.
        offset: The first byte lost, after decompression; None inside ArrayRecord and Parquet.
        bytes_lost: How many bytes were skipped. What a cut or a failed decompression took away
            cannot be counted.
        reason: What was wrong.
    """

    file: str
    record: int
    offset: int | None
    bytes_lost: int
    reason: str

    def __str__(self) -> str:
        skipped = f" ({self.bytes_lost:,} bytes skipped)" if self.bytes_lost else ""
        offset = "" if self.offset is None else f", offset {self.offset}"
        return f"{self.file}, record {self.record}{offset}: {self.reason}{skipped}"


class Headers:
    """The valid headers in a part of a file, and the chains that they form.

    Args:
        data: The part.
        is_last: Whether the file's bytes stop where `data` does.
    """

    def __init__(self, data: Bytes, is_last: bool) -> None:
        self._data = data
        self._is_last = is_last
        starts, lengths = find_headers(data)
        stops = starts + lengths + FRAME_OVERHEAD
        self._starts: list[int] = starts.tolist()
        self._chain_starts: list[int] = starts[~np.isin(starts, stops)].tolist()
        if is_last:
            self._chain_starts.append(len(data))
        self._chain_stop: dict[int, int] = {}
        for start, stop in zip(self._starts[::-1], stops[::-1].tolist(), strict=True):
            self._chain_stop[start] = self._chain_stop.get(stop, stop)
        # Headers that claim the same bytes again and again would make the search quadratic.
        self._allowance = 16 * len(data)

    def _is_boundary(self, position: int) -> bool:
        return position in self._chain_stop or (self._is_last and position == len(self._data))

    def after_bad_payload(self, position: int, length: int) -> int | None:
        """Where to resume after a valid header whose payload is wrong or cut."""
        size = len(self._data)
        stop = position + length + FRAME_OVERHEAD
        self._allowance -= min(stop, size) - position
        if self._allowance < 0:
            return min(stop, size)
        first = bisect.bisect_right(self._starts, position)
        inside = self._starts[first : bisect.bisect_left(self._starts, stop)]
        # If bytes went missing, the records that follow have moved into this one's range.
        for start in inside:
            reach = self._chain_stop[start]
            if reach > stop - TRAILER_BYTES or (reach == size and stop > size):
                return start
        if stop > size or self._is_boundary(stop):
            return min(stop, size)
        if any(self._chain_stop[start] == stop - TRAILER_BYTES for start in inside):
            return self.first_from(stop)
        return self.first_from(position + 1)

    def after_bad_header(self, position: int) -> int | None:
        """Where to resume after a header that fails its checksum."""
        # If only the header is damaged, the payload's checksum tells where the record ends.
        first = bisect.bisect_left(self._chain_starts, position + FRAME_OVERHEAD)
        crc, done = 0, position + HEADER_BYTES
        for start in self._chain_starts[first : first + _MOST_ENDS_TRIED]:
            trailer = start - TRAILER_BYTES
            crc, done = extend_crc32c(crc, self._data[done:trailer]), trailer
            if masked(crc) == checksum_at(self._data, trailer):
                return start
        return self.first_from(position + 1)

    def first_from(self, position: int) -> int | None:
        """The first header from `position`, if any."""
        number = bisect.bisect_left(self._starts, position)
        return self._starts[number] if number < len(self._starts) else None
