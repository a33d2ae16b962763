"""Reading and joining many ranges of one buffer, without a Python loop over them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .example.value_lists import Offsets, offsets_of

Bytes = NDArray[np.uint8]
Positions = NDArray[np.int64]
# Bytes, and the offsets that cut them into pieces.
Pieces = tuple[Bytes, Offsets]

# Slicing in Python beats a kernel for so few ranges, or for ranges so long.
_FEW_RANGES = 24
_LONG_RANGE = 2048

# glibc keeps freed memory up to twice the largest block freed so far. With less than this, each
# chunk's buffers go back to the system and are faulted in again, which can triple the time.
np.empty(16 << 20, np.uint8)


def sliding(data: Bytes, dtype: Any) -> NDArray[Any]:
    """A view whose item `i` is the `dtype` that starts at byte `i`."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray((count,), dtype, data, 0, (1,))


def read_at(data: Bytes, positions: Positions, dtype: Any) -> NDArray[Any]:
    """The `dtype` at each position. Bytes past the end read as zero."""
    view = sliding(data, dtype)
    try:
        return view[positions]
    except IndexError:
        inside = len(view)
        items = (
            view[np.minimum(positions, inside - 1)] if inside else np.empty_like(positions, dtype)
        )
        beyond = np.flatnonzero(positions >= inside)
        tail = np.concatenate([data[inside:], np.zeros(view.itemsize, np.uint8)])
        items[beyond] = sliding(tail, dtype)[np.minimum(positions[beyond], len(data)) - inside]
        return items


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


def as_pieces(items: NDArray[Any]) -> Pieces:
    """The bytes of a contiguous vector, with one piece for each item."""
    return items.view(np.uint8), np.arange(0, items.nbytes + 1, items.itemsize)


def join_columns(columns: Sequence[Pieces]) -> Pieces:
    """Joins the first piece of every column, then the second of each, and so on."""
    import pyarrow.compute as pc

    separator = binary_array(b"", np.zeros(2, np.int64))[0]
    arrays = [binary_array(*column) for column in columns]
    return binary_parts(pc.binary_join_element_wise(*arrays, separator))


def take_pieces(data: Bytes, offsets: Offsets, pieces: Positions) -> Pieces:
    """Joins `data[offsets[i]:offsets[i + 1]]` for each `i` of `pieces`, which are in bounds."""
    import pyarrow.compute as pc

    indices = pa.Array.from_buffers(pa.int64(), len(pieces), [None, pa.py_buffer(pieces)])
    return binary_parts(pc.take(binary_array(data, offsets), indices, boundscheck=False))


def join_ranges(data: Bytes, starts: Positions, stops: Positions) -> Pieces:
    """Copies ranges that lie inside `data` end to end, into new, aligned, writable memory.

    Returns:
        The bytes, and the offset of each range in them.
    """
    count = len(starts)
    sizes = stops - starts
    total = int(sizes.sum())
    if not total:
        return np.empty(0, np.uint8), np.zeros(count + 1, np.int64)
    if count <= _FEW_RANGES or total > _LONG_RANGE * count:
        ranges = zip(starts.tolist(), stops.tolist(), strict=True)
        return np.concatenate([data[start:stop] for start, stop in ranges]), offsets_of(sizes)
    width = int(sizes.max())
    if width * count == total:
        joined = sliding(data, f"V{width}")[starts].view(np.uint8)
        return joined, np.arange(0, total + 1, width)
    # Arrow sees each range as a value, and the gap to the next as a value that is never taken.
    bounds = np.empty(2 * count + 2, np.int64)
    bounds[0], bounds[1:-1:2], bounds[2::2], bounds[-1] = 0, starts, stops, len(data)
    return take_pieces(data, bounds, np.arange(1, 2 * count, 2))


def join_pieces(sources: Sequence[Pieces], pieces: Positions) -> Pieces:
    """Joins `pieces`, which are numbered through all `sources`."""
    buffers = [data for data, _ in sources]
    bases = offsets_of(np.array([len(data) for data in buffers]))
    firsts = offsets_of(np.array([len(offsets) - 1 for _, offsets in sources]))
    pooled = np.empty(firsts[-1] + 1, np.int64)
    for (_, offsets), base, first in zip(sources, bases.tolist(), firsts.tolist(), strict=False):
        np.add(offsets, base, out=pooled[first : first + len(offsets)])
    return take_pieces(np.concatenate(buffers), pooled, pieces)
