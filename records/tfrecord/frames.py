"""TFRecord frames: a length, its checksum, the payload, and the payload's checksum."""

from __future__ import annotations

import functools
import itertools
import struct
from typing import Any

import numpy as np
import pyarrow as pa
from google_crc32c import value as crc32c
from numpy.typing import NDArray

from ..buffers import Bytes, Positions, as_pieces, binary_parts, join_columns, sliding
from ..example.value_lists import Offsets

HEADER_BYTES = 12
TRAILER_BYTES = 4
FRAME_OVERHEAD = HEADER_BYTES + TRAILER_BYTES

_MASK_DELTA = 0xA282EAD8
# Any bytes, followed by their CRC xor this, leave the CRC register as it starts: at a CRC of 0.
_RESET = 0x9BE09BAB
_FEW_FRAMES = 8
_HEADER = struct.Struct("<QI")
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")


def masked(crc: Any) -> Any:
    """A CRC, or a uint32 array of them, as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


@functools.cache
def _length_byte_table(place: int) -> NDArray[np.uint32]:
    """What each value of one byte of a length does to its CRC, which is linear in them."""
    crcs = np.array([crc32c(_LENGTH.pack(byte << 8 * place)) for byte in range(256)], np.uint32)
    table: NDArray[np.uint32] = crcs ^ crcs[0]
    return table


def length_checksums(lengths: NDArray[Any]) -> Any:
    """The stored checksum of each non-negative length."""
    crcs = np.full(len(lengths), crc32c(bytes(8)), np.uint32)
    for place in range((int(lengths.max(initial=0)).bit_length() + 7) // 8):
        crcs ^= _length_byte_table(place).take(lengths >> 8 * place & 0xFF)
    return masked(crcs)


def frame(payloads: pa.LargeBinaryArray) -> Bytes:
    """The bytes of a TFRecord file that holds `payloads`.

    Example:
        >>> frame(pa.array([b""], pa.large_binary())).tobytes().hex()
        '000000000000000029039807d8ea82a2'
    """
    data, offsets = binary_parts(payloads)
    lengths = np.diff(offsets)
    bounds = offsets.tolist()
    views = map(data.data.__getitem__, map(slice, bounds, bounds[1:]))
    trailers = masked(np.fromiter(map(crc32c, views), "<u4", len(lengths)))
    headers = np.empty(len(lengths), [("length", "<u8"), ("check", "<u4")])
    headers["length"], headers["check"] = lengths, length_checksums(lengths)
    return join_columns([as_pieces(headers), (data, offsets), as_pieces(trailers)])[0]


def length_at(data: Any, position: int = 0) -> int | None:
    """The length in the header at `position`, or None if that is cut or fails its checksum."""
    if position + HEADER_BYTES > len(data):
        return None
    length, check = _HEADER.unpack_from(data, position)
    return int(length) if masked(crc32c(_LENGTH.pack(length))) == check else None


def checksum_at(data: Bytes, position: int) -> int:
    """The checksum that is stored at `position`."""
    return int(_CHECKSUM.unpack_from(data.data, position)[0])


def payload_is_intact(data: Bytes, position: int, length: int) -> bool:
    """Whether the frame at `position` has the checksum of its payload."""
    stop = position + HEADER_BYTES + length
    return bool(masked(crc32c(data[stop - length : stop])) == checksum_at(data, stop))


def split_frames(data: Bytes) -> Offsets:
    """The offsets of the whole frames at the start of `data`, going by their unchecked lengths."""
    view, size = data.data, len(data)
    if size >= HEADER_BYTES:
        # Where all records have one size, there is no need to walk.
        step = _LENGTH.unpack_from(view)[0] + FRAME_OVERHEAD
        if step < size and (sliding(data, "<u8")[::step] == step - FRAME_OVERHEAD).all():
            return np.arange(0, size + 1, step)
    offsets: list[int] = []
    note, read = offsets.append, _LENGTH.unpack_from
    position = 0
    try:
        while True:
            note(position)
            position += read(view, position)[0] + FRAME_OVERHEAD
    except (struct.error, OverflowError):
        if offsets[-1] > size:
            offsets.pop()
    return np.array(offsets, np.int64)


def frames_are_intact(data: Bytes, offsets: Offsets) -> bool:
    """Checks both checksums of the frames that lie end to end between `offsets`, from 0.

    Each stored checksum is replaced by the four bytes that reset the CRC register if it is right.
    One pass over all frames then ends at 0, and at anything else if any checksum is wrong; the
    chance that two errors cancel is that of one escaping its own CRC. `data` must be writable, and
    gets its checksums back only if the check fails.
    """
    if len(offsets) <= _FEW_FRAMES:
        bounds = offsets.tolist()
        return all(
            length_at(data, start) == (length := stop - start - FRAME_OVERHEAD)
            and payload_is_intact(data, start, length)
            for start, stop in itertools.pairwise(bounds)
        )
    words = sliding(data, "<u4")
    places = np.concatenate([offsets[:-1] + 8, offsets[1:] - TRAILER_BYTES])
    stored = words[places]
    rotated = stored - np.uint32(_MASK_DELTA)
    words[places] = (rotated << 15 | rotated >> 17) ^ np.uint32(_RESET)
    if crc32c(data[: offsets[-1]]) == 0:
        return True
    words[places] = stored
    return False


def find_headers(data: Bytes) -> tuple[Positions, Positions]:
    """Every position that holds a valid header for under 4 GiB, and the length there."""
    found = [np.empty((2, 0), np.int64)]
    step = 1 << 18
    for first in range(0, len(data) - HEADER_BYTES + 1, step):
        chunk = data[first : first + step + HEADER_BYTES - 1]
        zeros = chunk == 0
        zeros = zeros[:-1] & zeros[1:]
        zeros = zeros[:-2] & zeros[2:]
        # The length's upper half is zero. A long run of zeros is no header: 0 has a checksum.
        places = np.flatnonzero(zeros[4:-4] & ~(zeros[:-8] & zeros[8:]))
        words = sliding(chunk, "<u4")
        lengths = words[places]
        valid = length_checksums(lengths) == words[places + 8]
        found.append(np.stack([places[valid] + first, lengths[valid]]))
    positions, lengths = np.concatenate(found, axis=1)
    return positions, lengths
