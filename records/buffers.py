"""Buffers of bytes, and the offsets that cut them into pieces."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .core import kernels
from .example.value_lists import Offsets

Bytes = NDArray[np.uint8]
Positions = NDArray[np.int64]
Pieces = tuple[Bytes, Offsets]


def binary_array(data: Any, offsets: Offsets) -> pa.LargeBinaryArray:
    """The Arrow array over `data` and `offsets`, without a copy."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def binary_parts(array: pa.Array) -> Pieces:
    """The bytes of a binary or string array, and offsets into them from 0, without a copy."""
    if not len(array):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    if array.type not in (pa.large_binary(), pa.large_string()):
        array = array.cast(pa.large_binary())
    _, offsets_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int64, len(array) + 1, 8 * array.offset)
    first = int(offsets[0])
    data = np.frombuffer(data_buffer or b"", np.uint8)[first : offsets[-1]]
    return data, offsets - first if first else offsets


def is_utf8(strings: pa.LargeBinaryArray) -> bool:
    """Whether each of the strings is UTF-8."""
    try:
        strings.view(pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def join_ranges(data: Bytes, starts: Positions, stops: Positions) -> Pieces:
    """Copies ranges of `data` end to end, into new, aligned, writable memory."""
    return kernels.join_ranges(data, starts, stops, False)


def take_pieces(data: Bytes, offsets: Offsets, pieces: Positions) -> Pieces:
    """Joins `data[offsets[i]:offsets[i + 1]]` for each `i` of `pieces`."""
    return join_ranges(data, offsets[pieces], offsets[1:][pieces])
