"""Arrays as PNG files, quickly."""

from __future__ import annotations

import struct
import zlib

import numpy as np

from .pictures import Pixels
from .png import SIGNATURE

_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def encode_png(pixels: Pixels) -> bytes:
    """The PNG file of uint8 or uint16 `pixels` of shape (height, width, channels)."""
    height, width, channels = pixels.shape
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    rows = stored.view(np.uint8).reshape(height, -1)
    out = np.full((height, 1 + rows.shape[1]), 2, np.uint8)
    out[:, 1:] = rows
    out[1:, 1:] -= rows[:-1]
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels])
    chunks = (
        _chunk(b"IHDR", header),
        _chunk(b"IDAT", zlib.compress(out.data, 1)),
        _chunk(b"IEND", b""),
    )
    return b"".join((SIGNATURE, *chunks))


def _chunk(kind: bytes, content: bytes) -> bytes:
    checksum = zlib.crc32(content, zlib.crc32(kind))
    return b"".join((len(content).to_bytes(4), kind, content, checksum.to_bytes(4)))
