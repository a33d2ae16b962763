"""Arrays as PNG files, quickly.

A general encoder tries five filters on every row, and then searches for repeated strings, which
photographs do not have. Here a few sample rows choose one filter, and whether to search.
"""

from __future__ import annotations

import struct
import zlib

import numpy as np

from .pictures import Pixels
from .png import SIGNATURE

_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_PHOTO_FILTERS, _DRAWING_FILTERS = (_UP, _AVERAGE, _PAETH), (_NONE, _SUB, _UP, _PAETH)
_ONE_ROW_IN, _LEAST_ROWS = 64, 3
_DRAWING_SHRINKS, _SMALL_DRAWING_SHRINKS = 8, 5
# Below this many bytes, sampling costs more time than it can save space.
_SMALL = 4096
# A slower method must leave at most this share of the size.
_WORTHWHILE = 0.93


def encode_png(pixels: Pixels) -> bytes:
    """The PNG file of uint8 or uint16 `pixels` of shape (height, width, channels)."""
    height, width, channels = pixels.shape
    step = channels * pixels.itemsize
    # The filters look at a row above and a pixel to the left, which are zero at the edges.
    padded = np.zeros((height + 1, (width + 1) * step), np.uint8)
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    padded[1:, step:] = stored.view(np.uint8).reshape(height, -1)
    rows, above = padded[1:], padded[:-1]
    if pixels.nbytes < _SMALL:
        compressed = _deflate_small(_filtered(_UP, rows, above, step))
    else:
        kind, level, strategy = _best_method(rows, above, step)
        compressed = _deflate(_filtered(kind, rows, above, step), level, strategy)
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels])
    chunks = (*_chunk(b"IHDR", header), *_chunk(b"IDAT", compressed), *_chunk(b"IEND", b""))
    return b"".join((SIGNATURE, *chunks))


def _filtered(kind: int, rows: Pixels, above: Pixels, step: int) -> Pixels:
    """Each row as its filter's number, and then the differences from what the filter predicts."""
    left, up = rows[:, :-step], above[:, step:]
    if kind == _NONE:
        predicted = np.zeros_like(up)
    elif kind in (_SUB, _UP):
        predicted = left if kind == _SUB else up
    elif kind == _AVERAGE:
        predicted = (left & up) + ((left ^ up) >> 1)
    else:
        # Paeth's choice of the nearest neighbour, as two comparisons with one threshold.
        corner, low, high = above[:, :-step], np.minimum(left, up), np.maximum(left, up)
        threshold = corner.astype(np.int16) * 3 - left - up
        predicted = corner + (low - corner) * (high <= threshold)
        predicted += (high - predicted) * (threshold <= low)
    lines = np.empty((len(rows), 1 + up.shape[1]), np.uint8)
    lines[:, 0] = kind
    np.subtract(rows[:, step:], predicted, out=lines[:, 1:])
    return lines


def _best_method(rows: Pixels, above: Pixels, step: int) -> tuple[int, int, int]:
    """The filter, and zlib's level and strategy."""
    # An odd stride does not fall in step with the blocks of a picture that was once a JPEG.
    stride = min(_ONE_ROW_IN, len(rows) // _LEAST_ROWS) | 1
    some = slice(stride // 2, None, stride)
    some_rows, their_above = np.ascontiguousarray(rows[some]), np.ascontiguousarray(above[some])
    samples = {kind: _filtered(kind, some_rows, their_above, step) for kind in _PHOTO_FILTERS}
    sizes = {kind: len(_deflate(sample, 1, zlib.Z_RLE)) for kind, sample in samples.items()}
    kind = min(sizes, key=lambda kind: sizes[kind] / (_WORTHWHILE if kind == _PAETH else 1))
    searched = len(_deflate(samples[kind], 2))
    if searched * _DRAWING_SHRINKS < samples[kind].size:
        # A drawing or a mask repeats itself from row to row, and a thorough search is quick.
        start = (len(rows) - len(some_rows) * 2) // 2
        band = slice(max(0, start), len(rows) - start)
        sizes = {
            k: len(_deflate(_filtered(k, rows[band], above[band], step), 6))
            for k in _DRAWING_FILTERS
        }
        return min(sizes, key=sizes.__getitem__), 6, zlib.Z_DEFAULT_STRATEGY
    if searched < _WORTHWHILE * sizes[kind]:
        return kind, 2, zlib.Z_DEFAULT_STRATEGY
    return kind, 1, zlib.Z_RLE


def _deflate_small(lines: Pixels) -> bytes:
    quick = _deflate(lines, 1, zlib.Z_RLE)
    if len(quick) * _SMALL_DRAWING_SHRINKS > lines.size:
        return quick
    return min(quick, _deflate(lines, 2), key=len)


def _deflate(lines: Pixels, level: int, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    deflater = zlib.compressobj(level, strategy=strategy)
    return deflater.compress(lines.data) + deflater.flush()


def _chunk(kind: bytes, content: bytes) -> tuple[bytes, ...]:
    checksum = zlib.crc32(content, zlib.crc32(kind))
    return len(content).to_bytes(4), kind, content, checksum.to_bytes(4)
