"""The offset index of one TFRecord file, and the cache of those built for others' files.

An index is, in little-endian order: the magic `RLIX`; the version, 1 (u16); the width of a length
in bytes, 1, 2, 4 or 8 (u16); the record count (u64); each payload's length, at that width; and the
CRC-32C of all the above (u32). Offsets follow from the lengths and the 16 bytes of each frame.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from google_crc32c import value as crc32c
from numpy.typing import ArrayLike, NDArray

from ..errors import DatasetError
from ..example.value_lists import Offsets, offsets_of
from ..io.location import Location
from ..io.range_reader import explaining
from ..io.retries import may_pass
from ..io.stat import Stat
from .frames import FRAME_OVERHEAD

_MAGIC = b"RLIX"
_VERSION = 1
_HEAD = struct.Struct("<4sHHQ")

# A smaller file is scanned again in a blink.
SMALLEST_CACHED_FILE = 16 << 20


def encode_index(payload_lengths: ArrayLike) -> bytes:
    """The index of a file whose records have these sizes, without their framing."""
    lengths = np.asarray(payload_lengths, np.int64)
    width = np.min_scalar_type(lengths.max(initial=0)).itemsize
    body = (
        _HEAD.pack(_MAGIC, _VERSION, width, len(lengths)) + lengths.astype(f"<u{width}").tobytes()
    )
    return body + struct.pack("<I", crc32c(body))


def decode_index(index: bytes) -> Offsets:
    """The offset of each record in the file, and then the file's size.

    Raises:
        DatasetError: The index is damaged, or of a newer version.
    """
    lengths = decode_lengths(index)
    offsets = offsets_of(lengths.astype(np.int64) + FRAME_OVERHEAD)
    if lengths.itemsize > 2 and ((lengths.astype(np.int64) < 0).any() or (offsets < 0).any()):
        raise DatasetError("the index holds impossible lengths")
    return offsets


def decode_lengths(index: bytes) -> NDArray[np.unsignedinteger[Any]]:
    """The length of each record's payload, at the width that is stored. Raises as above."""
    if len(index) < _HEAD.size + 4 or not index.startswith(_MAGIC):
        raise DatasetError("this is not an offset index")
    _, version, width, count = _HEAD.unpack_from(index)
    if version != _VERSION:
        raise DatasetError(f"the index has version {version}, and this recordloom reads {_VERSION}")
    if (
        width not in (1, 2, 4, 8)
        or len(index) != _HEAD.size + width * count + 4
        or index[-4:] != struct.pack("<I", crc32c(index[:-4]))
    ):
        raise DatasetError("the index is cut short or fails its checksum")
    return np.frombuffer(index, f"<u{width}", count, _HEAD.size)


def stored_offsets(index: Location) -> Offsets | None:
    """The offsets in an index file, or None if it is missing, forbidden or damaged."""
    try:
        with explaining(index):
            return decode_index(index.read_bytes())
    except DatasetError as error:
        # Doing without the index means fetching its whole shard from a store that is failing.
        if may_pass(error):
            raise
        return None


def _cache_entry(location: Location, stat: Stat) -> tuple[Path, bytes] | None:
    """Where a file's index is cached, and the stamp of this version of the file."""
    if stat.size < SMALLEST_CACHED_FILE or not stat.version:
        return None
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = os.environ.get("RECORDLOOM_CACHE") or os.path.join(user_cache, "recordloom")
    name = hashlib.sha256(os.fsencode(location.absolute)).hexdigest()
    stamp = hashlib.sha256(f"{stat.size} {stat.version} {stat.ctime}".encode()).digest()
    return Path(os.path.expanduser(folder), "indexes", name), stamp


def cached_offsets(location: Location, stat: Stat) -> Offsets | None:
    """The offsets that `cache_offsets` kept for this version of the file, if any."""
    if entry := _cache_entry(location, stat):
        path, stamp = entry
        with contextlib.suppress(OSError, DatasetError):
            content = path.read_bytes()
            if content.startswith(stamp):
                return decode_index(content[len(stamp) :])
    return None


def cache_offsets(location: Location, stat: Stat, offsets: Offsets) -> None:
    """Keeps the offsets of a large file for later processes, if the cache can be written."""
    if entry := _cache_entry(location, stat):
        path, stamp = entry
        # A torn write fails the index's checksum, and costs one more scan.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(stamp + encode_index(np.diff(offsets) - FRAME_OVERHEAD))
