"""Protobuf's variable-length integers, a whole column at a time.

A varint is handled as one machine word, whose 7-bit groups are spread or squeezed by shifts and
masks. Long columns go in chunks, so that the intermediate arrays stay in the processor's cache.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..buffers import Bytes, Pieces, Positions, read_at, sliding
from .value_lists import Offsets, offsets_of

_CHUNK = 1 << 16
# With this many values to an offset, searching for each beats a pass over all.
_SPARSE = 16
_HIGH_BITS = 0x8080808080808080
_SHORT = 1 << 15
# The last six of the ten bytes of a negative number that needs no more than 28 bits.
_NEGATIVE_TAIL = 0x01FF_FFFF_FFFF
# Per step of spreading: the bits that move up, and by how many places.
_STEPS = ((0x00FFFFFFF0000000, 4), (0x0FFFC0000FFFC000, 2), (0x3F803F803F803F80, 1))


@functools.cache
def _constants(dtype: np.dtype[Any]) -> tuple[Any, Any, list[tuple[Any, Any, Any]]]:
    """For words of `dtype`: the high bits, the others, and each step's mask, shift and factor."""
    ones = (1 << 8 * dtype.itemsize) - 1
    steps = [
        (np.array(mask & ones, dtype), np.array(shift, dtype), np.array((1 << shift) - 1, dtype))
        for mask, shift in _STEPS
        if shift < dtype.itemsize
    ]
    return np.array(_HIGH_BITS & ones, dtype), np.array(~_HIGH_BITS & ones, dtype), steps


def _spread(words: NDArray[Any]) -> NDArray[Any]:
    """Turns unsigned values into varints, in place. Each must fit its word."""
    high, low, steps = _constants(words.dtype)
    for mask, _, factor in steps:
        moved = words & mask
        moved *= factor
        words += moved
    # A byte is continued if any later byte is not zero.
    later = words >> 8
    later += low
    later &= high
    for _, shift, _ in steps:
        later |= later >> 8 * shift
    words |= later
    return words


@functools.cache
def _short_varints() -> NDArray[np.uint32]:
    return _spread(np.arange(1 << 16, dtype=np.uint32))


@functools.cache
def _short_signed_varints() -> tuple[NDArray[Any], NDArray[Any]]:
    """The words and sizes of every int16, such as a sound sample, from the least."""
    return _to_double_words(np.arange(-_SHORT, _SHORT).astype(np.uint64))


@functools.lru_cache(maxsize=1 << 14)
def varint(value: int) -> bytes:
    """One integer as a varint."""
    value &= 0xFFFF_FFFF_FFFF_FFFF
    groups = []
    while value >= 0x80:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*groups, value])


def varint_sizes(values: Positions) -> Positions:
    """The bytes that each non-negative value takes as a varint."""
    sizes = np.ones(values.shape, np.int64)
    for bits in range(7, int(values.max(initial=0)).bit_length(), 7):
        sizes += values >= 1 << bits
    return sizes


def encode_varints(values: NDArray[Any], offsets: Offsets) -> Pieces:
    """Encodes integers of any type, and turns ascending `offsets` from values into bytes."""
    if len(values) <= _CHUNK:
        return _encode_chunk(values, offsets)
    parts = []
    byte_offsets = np.empty(len(offsets), np.int64)
    firsts = range(0, len(values), _CHUNK)
    cuts = [*np.searchsorted(offsets, firsts).tolist(), len(offsets)]
    size = 0
    for number, first in enumerate(firsts):
        rows = slice(cuts[number], cuts[number + 1])
        data, within = _encode_chunk(values[first : first + _CHUNK], offsets[rows] - first)
        np.add(within, size, out=byte_offsets[rows])
        parts.append(data)
        size += len(data)
    return np.concatenate(parts), byte_offsets


def _encode_chunk(values: NDArray[Any], offsets: Offsets) -> Pieces:
    all_bits = int(np.bitwise_or.reduce(values))
    if 0 <= all_bits < 1 << 7:
        return values.astype(np.uint8), offsets
    if 0 <= all_bits < 1 << 16:
        return _without_padding(_short_varints().take(values, mode="wrap"), offsets)
    if 0 <= all_bits < 1 << 28:
        return _without_padding(_spread(values.astype(np.uint32)), offsets)
    if all_bits < 0 and int(values.min()) >= -_SHORT and int(values.max()) < _SHORT:
        words, sizes = _short_signed_varints()
        places = np.add(values, _SHORT, dtype=np.intp)
        return _overlaid(words.take(places), sizes.take(places), offsets)
    if 0 <= all_bits < 1 << 56:
        words = _spread(values.astype(np.uint64))
        return _overlaid(words, np.bitwise_count(words & _HIGH_BITS) + 1, offsets)
    return _overlaid(*_to_double_words(values.astype(np.uint64)), offsets)


def _without_padding(words: NDArray[np.uint32], offsets: Offsets) -> Pieces:
    """Joins short varints by dropping the zero bytes that fill their words."""
    # Only the value 0 has a zero byte of its own, the first.
    kept = np.flatnonzero((words | 1).view(np.uint8) != 0)
    data = words.view(np.uint8).take(kept, mode="wrap")
    if len(offsets) * _SPARSE <= len(words):
        return data, np.searchsorted(kept, offsets * 4)
    return data, offsets_of(np.bitwise_count(words & 0x80808080) + 1).take(offsets)


def _overlaid(words: NDArray[Any], sizes: NDArray[Any], offsets: Offsets) -> Pieces:
    """Joins the first `sizes[i]` bytes of each word."""
    starts = offsets_of(sizes)
    data = np.empty(starts[-1] + words.itemsize, np.uint8)
    # NumPy assigns in order, so each word overwrites the unused bytes of the one before.
    sliding(data, words.dtype)[starts[:-1]] = words
    return data[: starts[-1]], starts.take(offsets)


def _to_double_words(values: NDArray[np.uint64]) -> tuple[NDArray[Any], NDArray[Any]]:
    top = values >> 56
    pairs = np.empty((len(values), 2), np.uint64)
    pairs[:, 0] = low = _spread(values & (1 << 56) - 1) | (top != 0) * np.uint64(_HIGH_BITS)
    pairs[:, 1] = top | (top >> 7 << 8)
    sizes = np.bitwise_count(low & _HIGH_BITS) + (top >= 0x80) + 1
    return pairs.view("V16").ravel(), sizes


def own_bits(words: NDArray[Any]) -> NDArray[Any]:
    """A mask of the varint at the start of each word; all ones if it does not end there."""
    last = ~words
    last &= _constants(words.dtype)[0]
    mask: NDArray[Any] = last - 1
    mask ^= last
    return mask


def squeeze(words: NDArray[Any]) -> NDArray[Any]:
    """Turns words that hold one varint and then zeros into their values, in place."""
    _, low, steps = _constants(words.dtype)
    words &= low
    for mask, shift, factor in reversed(steps):
        moved = words >> shift
        moved &= mask
        moved *= factor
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
    if len(members) * _SPARSE <= len(ascending) or not len(members):
        return np.searchsorted(ascending, members)
    ranks = np.empty(ascending[-1] + 1, np.int64)
    ranks[ascending] = np.arange(len(ascending))
    return ranks.take(members)


def _decode_chunk(data: Bytes, starts: Positions, out: Positions) -> bool:
    """Decodes the varints at `starts` into `out`, and says whether all fit 64 bits."""
    padded = np.concatenate([data, np.zeros(16, np.uint8)])
    view = sliding(padded, np.uint32)
    # `take` first copies the whole view, which pays only if the varints are short.
    words = view.take(starts) if len(data) < 4 * len(starts) else view[starts]
    long = np.flatnonzero(words & 0x80808080 == 0x80808080)
    words &= own_bits(words)
    out[:] = squeeze(words)
    if not len(long):
        return True
    is_negative = sliding(padded, np.uint64)[starts.take(long) + 2] >> 16 == _NEGATIVE_TAIL
    out[long.compress(is_negative)] -= 1 << 28
    if not len(long := long.compress(~is_negative)):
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
