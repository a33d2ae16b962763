"""Protobuf's variable-length integers, a whole column at a time.

A varint is handled as one machine word, whose 7-bit groups are spread or squeezed by shifts and
masks. Long columns go in chunks, so that the intermediate arrays stay in the processor's cache.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .byte_ranges import Bytes, Positions, read_at, sliding
from .value_lists import Offsets, offsets_of

_CHUNK = 1 << 15
_HIGH_BITS = 0x8080808080808080
# Per step of spreading: the bits that move up, and by how many places.
_STEPS = ((0x00FFFFFFF0000000, 4), (0x0FFFC0000FFFC000, 2), (0x3F803F803F803F80, 1))


def _steps(words: NDArray[Any]) -> list[tuple[int, int]]:
    ones = (1 << 8 * words.itemsize) - 1
    return [(mask & ones, shift) for mask, shift in _STEPS if shift < words.itemsize]


def _high_bits(words: NDArray[Any]) -> int:
    return _HIGH_BITS >> 64 - 8 * int(words.itemsize)


def to_words(values: NDArray[Any]) -> tuple[NDArray[Any], Bytes]:
    """Each unsigned value as a varint in a word of its type, which it must fit, and its size."""
    words = values.copy()
    for mask, shift in _steps(words):
        moved = words & mask
        moved *= (1 << shift) - 1
        words += moved
    # A byte is continued if any later byte is not zero.
    high = _high_bits(words)
    later = words >> 8
    later += high - (high >> 7)
    later &= high
    for _, shift in _steps(words):
        later |= later >> 8 * shift
    words |= later
    return words, np.bitwise_count(later) + np.uint8(1)


def varint_sizes(values: Positions) -> Positions:
    """The bytes that each non-negative value takes as a varint."""
    sizes = np.ones(values.shape, np.int64)
    for bits in range(7, int(values.max(initial=0)).bit_length(), 7):
        sizes += values >= 1 << bits
    return sizes


def encode_varints(values: NDArray[Any], offsets: Offsets) -> tuple[Bytes, Offsets]:
    """Encodes integers of any type, and turns ascending `offsets` from values into bytes."""
    parts = []
    byte_offsets = np.zeros(len(offsets), np.int64)
    firsts = range(0, len(values), _CHUNK)
    cuts = [*np.searchsorted(offsets, firsts).tolist(), len(offsets)]
    size = 0
    for number, first in enumerate(firsts):
        data, ends = _encode_chunk(values[first : first + _CHUNK])
        rows = slice(cuts[number], cuts[number + 1])
        within = offsets[rows] - first
        np.add(within if ends is None else ends.take(within), size, out=byte_offsets[rows])
        parts.append(data)
        size += len(data)
    return np.concatenate(parts) if parts else np.empty(0, np.uint8), byte_offsets


def _encode_chunk(values: NDArray[Any]) -> tuple[Bytes, Offsets | None]:
    """The varints, and their offsets unless each is one byte."""
    seen = int(np.bitwise_or.reduce(values))
    if 0 <= seen < 1 << 7:
        return values.astype(np.uint8), None
    if 0 <= seen < 1 << 56:
        dtype = np.uint16 if seen < 1 << 14 else np.uint32 if seen < 1 << 28 else np.uint64
        words, sizes = to_words(values.astype(dtype))
    else:
        words, sizes = _to_double_words(values.astype(np.uint64))
    offsets = offsets_of(sizes)
    data = np.empty(offsets[-1] + words.itemsize, np.uint8)
    # NumPy assigns in order, so each word overwrites the unused bytes of the one before.
    sliding(data, words.dtype)[offsets[:-1]] = words
    return data[: offsets[-1]], offsets


def _to_double_words(values: NDArray[np.uint64]) -> tuple[NDArray[Any], Bytes]:
    low, sizes = to_words(values & (1 << 56) - 1)
    top = values >> 56
    long = top != 0
    low |= long * np.uint64(_HIGH_BITS)
    pairs = np.stack([low, top | (top >> 7 << 8)], axis=1)
    return pairs.view("V16").ravel(), np.where(long, 9 + (top >> 7).astype(np.uint8), sizes)


def own_bits(words: NDArray[Any]) -> NDArray[Any]:
    """A mask of the varint at the start of each word; all ones if it does not end there."""
    last = ~words
    last &= _high_bits(words)
    mask: NDArray[Any] = last - 1
    mask ^= last
    return mask


def squeeze(words: NDArray[Any]) -> NDArray[Any]:
    """Turns words that hold one varint and then zeros into their values, in place."""
    high = _high_bits(words)
    words &= high - (high >> 7)
    for mask, shift in reversed(_steps(words)):
        moved = words >> shift
        moved &= mask
        moved *= (1 << shift) - 1
        words -= moved
    return words


def decode_varints(data: Bytes, offsets: Offsets) -> tuple[Positions, Offsets] | None:
    """Decodes runs of varints, and turns their `offsets` from bytes into values.

    Returns:
        The int64 values and the new offsets, or None if a run ends inside a varint or a varint
        has more than 64 bits.
    """
    # Whether a varint starts at each byte, or would start after the last.
    is_start = np.empty(len(data) + 1, np.bool_)
    is_start[0] = True
    np.less(data, 0x80, out=is_start[1:])
    if not is_start.take(offsets).all():
        return None
    count = np.count_nonzero(is_start) - 1
    if count == len(data):
        return data.astype(np.int64), offsets
    values = np.empty(count, np.int64)
    value_offsets = np.full(len(offsets), count, np.int64)
    step = 2 * _CHUNK
    cuts = np.searchsorted(offsets, [*range(0, len(data), step), len(data)]).tolist()
    done = 0
    for number, first in enumerate(range(0, len(data), step)):
        starts = np.flatnonzero(is_start[first : min(first + step, len(data))])
        if not _decode_chunk(data[first : first + step + 16], starts, values[done:][: len(starts)]):
            return None
        rows = slice(cuts[number], cuts[number + 1])
        value_offsets[rows] = _ranks(starts, offsets[rows] - first) + done
        done += len(starts)
    return values, value_offsets


def _ranks(ascending: Positions, members: Positions) -> Positions:
    """The position in `ascending` of each of its `members`."""
    if len(members) * 16 <= len(ascending) or not len(members):
        return np.searchsorted(ascending, members)
    ranks = np.empty(ascending[-1] + 1, np.int64)
    ranks[ascending] = np.arange(len(ascending))
    return ranks.take(members)


def _decode_chunk(data: Bytes, starts: Positions, out: Positions) -> bool:
    """Decodes the varints at `starts` into `out`, and says whether all fit 64 bits."""
    padded = np.concatenate([data, np.zeros(16, np.uint8)])
    words = sliding(padded, np.uint32).take(starts)
    long = np.flatnonzero(words & 0x80808080 == 0x80808080)
    words &= own_bits(words)
    out[:] = squeeze(words)
    if not len(long):
        return True
    starts = starts[long]
    words = sliding(padded, np.uint64)[starts]
    longest = np.flatnonzero(words & _HIGH_BITS == _HIGH_BITS)
    words &= own_bits(words)
    squeeze(words)
    if len(longest):
        top = read_at(padded, starts[longest] + 8, np.uint16)
        top &= own_bits(top)
        if top.max() >= 0x200:
            return False
        words[longest] |= squeeze(top).astype(np.uint64) << 56
    out[long] = words.view(np.int64)
    return True
