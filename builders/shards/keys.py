"""Example keys, and the order in which they put the examples of a split."""

from __future__ import annotations

import contextlib
import enum
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...records.core import kernels
from ...records.errors import ExampleError
from ...records.record_batch import Records

Key = int | str | bytes | np.integer[Any]

# One row for each example: the high and the low half of a 128-bit number.
Ranks = NDArray[np.uint64]


class Order(enum.Enum):
    """How the examples of a split are arranged."""

    GIVEN = "given"
    HASH = "hash"  # By the MD5 of the split's name and the key, as TFDS shuffles.
    NUMBER = "number"  # By integer key, as TFDS does with `disable_shuffling`.


class DuplicateKeyError(ExampleError):
    """Two examples of a split have keys that cannot be told apart."""


def duplicate_error(split: str, keys: Sequence[Any]) -> DuplicateKeyError:
    """The error for keys that have the same rank."""
    first, *rest = map(plain_key, keys)
    if others := [key for key in rest if key != first]:
        reason = f"its key and the key {others[0]!r} count as the same key"
    else:
        reason = f"{max(len(keys), 2)} examples have this key"
    error = DuplicateKeyError(f"{reason}; each example of a split needs a key of its own")
    error.split, error.key = split, first
    return error


def ranks_of(keys: Sequence[Any], split: str, order: Order) -> Ranks:
    """The numbers by which examples with these keys are sorted."""
    if order is Order.NUMBER:
        numbers = b"".join((key + 2**127).to_bytes(16) for key in keys)
        return np.frombuffer(numbers, ">u8").astype(np.uint64).reshape(-1, 2)
    with contextlib.suppress(OverflowError):
        if isinstance(keys, range) and max(abs(keys.start), abs(keys.stop)) < 1 << 62:
            integers = np.arange(keys.start, keys.stop, keys.step, dtype=np.int64)
            return kernels.hash_integers(split, integers).reshape(-1, 2)
        if set(map(type, keys)) == {int}:
            return kernels.hash_integers(split, np.array(keys, np.int64)).reshape(-1, 2)
    texts = Records.of(_key_bytes(key, split) for key in keys)
    return kernels.hash_strings(split, texts.data, texts.starts, texts.stops).reshape(-1, 2)


def _key_bytes(key: Any, split: str) -> bytes:
    if isinstance(key, str):
        return key.replace("\\", "/").encode(errors="surrogateescape")
    if isinstance(key, bytes):
        return key
    if isinstance(key, int | np.integer):
        return str(key).encode()
    if isinstance(key, np.ndarray) and key.size == 1:
        return _key_bytes(key.item(), split)
    error = ExampleError(f"a key must be an int, a str or bytes, found {type(key).__name__}")
    error.split, error.key = split, key
    raise error


def plain_key(key: Any) -> Any:
    """A key as a plain Python value, for messages."""
    return key.item() if isinstance(key, np.generic | np.ndarray) and key.size == 1 else key


def keys_to_json(keys: Sequence[Any]) -> bytes:
    """Keys as one line of JSON."""
    return json.dumps(list(keys), default=_key_to_json).encode() + b"\n"


def keys_from_json(line: bytes | str) -> list[Any]:
    """The inverse of `keys_to_json`."""
    keys: list[Any] = json.loads(line, object_hook=lambda key: bytes.fromhex(key.get("hex", "")))
    return keys


def _key_to_json(key: Any) -> Any:
    key = plain_key(key)
    if isinstance(key, bytes):
        return {"hex": key.hex()}
    return key if isinstance(key, int | str) else str(key)
