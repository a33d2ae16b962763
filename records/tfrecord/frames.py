"""TFRecord frames: a length, its checksum, the payload, and the payload's checksum."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from google_crc32c import value as crc32c

from ..buffers import Bytes, Pieces, Positions
from ..core import kernels
from ..example.value_lists import Offsets
from ..record_batch import Records

HEADER_BYTES = 12
TRAILER_BYTES = 4
FRAME_OVERHEAD = HEADER_BYTES + TRAILER_BYTES

_MASK_DELTA = 0xA282EAD8
_HEADER = struct.Struct("<QI")
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")


def masked(crc: int) -> int:
    """A CRC as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def frame(records: Records) -> Pieces:
    """The bytes of a TFRecord file that holds `records`, and the offset of each frame.

    Example:
        >>> frame(Records.of([b""]))[0].tobytes().hex()
        '000000000000000029039807d8ea82a2'
    """
    return kernels.join_ranges(records.data, records.starts, records.stops, True)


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


def intact_frames(data: Bytes, largest: int) -> Offsets:
    """The offsets of the frames that `data` starts with, up to one that is cut or damaged.

    Args:
        largest: Also stop at a payload of more bytes than this.
    """
    return kernels.scan_frames(data, min(largest, len(data)))


def frames_are_intact(data: Bytes, offsets: Offsets) -> bool:
    """Whether `data` holds intact frames that begin and end at just these offsets."""
    return intact_frames(data, len(data)).tobytes() == offsets.tobytes()


def find_headers(data: Bytes) -> tuple[Positions, Positions]:
    """Every position that holds a valid header for under 4 GiB, and the length there."""
    positions = kernels.find_headers(data)
    lengths = data[positions[:, None] + np.arange(4)].view("<u4")
    return positions, lengths.ravel().astype(np.int64)
