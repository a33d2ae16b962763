"""A shuffle that is computed, not stored: any stretch of it costs only its own length."""

from __future__ import annotations

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

_ROUNDS = 10
_SMALLEST_SIDE = 8
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_HALF = np.uint64(32)


def permuted(
    positions: NDArray[np.int64],
    count: int,
    *key: object,
    variants: NDArray[np.int64] | None = None,
) -> NDArray[np.int64]:
    """What stands at `positions` in the permutation of `range(count)` that `key` chooses.

    It is a Feistel network on the smallest square that holds `count`, applied again to whatever
    falls outside. It uses no random generator, so it is the same in every version of NumPy.

    Args:
        variants: For each position, which of many permutations with this key it is in.
    """
    if count == 1:  # Only one value in 64 would fall inside.
        return np.zeros(len(positions), np.int64)
    digest = hashlib.shake_128("/".join(map(str, key)).encode()).digest(8 * _ROUNDS)
    round_keys = np.frombuffer(digest, "<u8")
    side = np.uint64(max(math.isqrt(max(count - 1, 0)) + 1, _SMALLEST_SIDE))
    if variants is not None and len(variants) and (variants == variants[0]).all():
        round_keys, variants = round_keys + variants[:1].view(np.uint64) * _MIXERS[1], None
    shifts = None if variants is None else variants.view(np.uint64) * _MIXERS[1]
    values = _scrambled(positions.astype(np.uint64), side, round_keys, shifts)
    while len(outside := np.flatnonzero(values >= count)):
        own = None if shifts is None else shifts[outside]
        values[outside] = _scrambled(values[outside], side, round_keys, own)
    return values.astype(np.int64)


def permutation(count: int, *key: object) -> NDArray[np.int64]:
    """The whole permutation of `range(count)` that `key` chooses."""
    return permuted(np.arange(count, dtype=np.int64), count, *key)


def permuted_in_blocks(
    positions: NDArray[np.int64], count: int, size: int, *key: object, variants: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Like `permuted`, but runs of up to `size` stay together. A short last one stays last."""
    size = min(size, max(count // _SMALLEST_SIDE**2, 1))
    blocks, offsets = np.divmod(positions, size)
    moves = blocks < count // size
    blocks[moves] = permuted(blocks[moves], count // size, *key, variants=variants[moves])
    rows: NDArray[np.int64] = blocks * size + offsets
    return rows


def _scrambled(
    values: NDArray[np.uint64],
    side: np.uint64,
    round_keys: NDArray[np.uint64],
    shifts: NDArray[np.uint64] | None,
) -> NDArray[np.uint64]:
    left = values // side
    right = values - left * side
    for round_key in round_keys:
        noise = (right + (round_key if shifts is None else round_key + shifts)) * _MIXERS[0]
        noise ^= noise >> _HALF
        noise *= _MIXERS[1]
        left += ((noise >> _HALF) * side) >> _HALF
        # Where `left` is below `side` the difference wraps around, and loses the comparison.
        left, right = right, np.minimum(left, left - side)
    return left * side + right
