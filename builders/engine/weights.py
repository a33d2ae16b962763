"""How much memory examples take in a chunk. Records say little: a huge mask makes a tiny PNG."""

from __future__ import annotations

import contextlib
import math
import numbers
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import pyarrow as pa

from ...features.inputs.arrow import ArrowArray, is_list, list_offsets, unwrapped
from ...features.inputs.values import ListValues, OptionalValues, Table, Values, lengths_of
from ...features.media.file_input import SourceFile
from ...records.example.value_lists import offsets_of
from ..shards.runs import Sizes

ITEM_BYTES = 8
# An object of an unknown kind may be a whole picture.
_UNKNOWN_BYTES = 1 << 16
_NUMBERS = frozenset({int, float, bool, type(None)})
_STRINGS = frozenset({str, bytes})
_BINARIES = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
_VIEWS = (pa.string_view(), pa.binary_view())


def weight_of(example: Any) -> int:
    """Roughly the bytes in one example."""
    if type(example) is SourceFile:
        return len(example.data)
    try:
        return _total((example,))
    except RecursionError:  # It holds itself, which its connector will refuse.
        return _UNKNOWN_BYTES


def _weight(value: Any) -> int:
    kind = type(value)
    if kind is dict:
        return _total(value.values())
    if kind is list and value and type(value[0]) in (int, float):
        return ITEM_BYTES * len(value)  # The items of a list are all of one feature.
    if isinstance(value, (list, tuple)):
        return ITEM_BYTES * len(value) if _NUMBERS.issuperset(map(type, value)) else _total(value)
    if isinstance(value, np.ndarray):
        return _total(value.ravel()) if value.dtype.kind in "OT" else value.nbytes
    if isinstance(value, (str, bytes)):
        return len(value)
    if kind is SourceFile:
        return len(value.data)
    if isinstance(value, (np.generic, numbers.Number)):
        return ITEM_BYTES
    if isinstance(value, Mapping):
        return _total(value.values())
    if isinstance(size := getattr(value, "nbytes", None), int):
        return size
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        return ITEM_BYTES * int(math.prod(value.shape))
    with contextlib.suppress(TypeError):
        return ITEM_BYTES * len(value)
    return _UNKNOWN_BYTES


def _total(items: Any) -> int:
    total = ITEM_BYTES * len(items)
    for item in items:
        if (kind := type(item)) not in _NUMBERS:
            total += len(item) if kind in _STRINGS else _weight(item)
    return total


def weights_of(values: Values) -> Sizes:
    """The same for each example of a batch."""
    if isinstance(values, Table | pa.Table | pa.RecordBatch):
        columns = values.columns.values() if isinstance(values, Table) else values.columns
        return sum(map(weights_of, columns), _even(values, 0))
    if isinstance(values, ListValues):
        return np.diff(offsets_of(weights_of(values.items))[values.offsets])
    if isinstance(values, OptionalValues):
        return np.diff(offsets_of(weights_of(values.items))[offsets_of(values.present)])
    if isinstance(values, pa.ChunkedArray):
        return np.concatenate([_even((), 0), *map(_arrow_weights, values.chunks)])
    if isinstance(values, ArrowArray):
        return _arrow_weights(values)
    if isinstance(values, np.ndarray):
        return _even(values, values[:1].nbytes)
    assert isinstance(values, list)
    kinds = set(map(type, values))
    if kinds <= _NUMBERS:
        return _even(values, ITEM_BYTES)
    if kinds <= _STRINGS:
        return lengths_of(values) + ITEM_BYTES
    return np.fromiter(map(weight_of, values), np.int64, len(values))


def _even(values: Sized, weight: int) -> Sizes:
    return np.full(len(values), weight, np.int64)


def _fixed_weight(kind: Any) -> int | None:
    """What every value of an Arrow type takes, if all take the same."""
    if isinstance(kind, pa.FixedSizeListType):
        weight = _fixed_weight(kind.value_type)
        return weight and weight * int(kind.list_size)
    if pa.types.is_float32(kind):
        return 4  # An integer of any width may take more as a varint.
    return ITEM_BYTES if pa.types.is_primitive(kind) else None


def _arrow_weights(array: Any) -> Sizes:
    """What each value takes once those that share their bytes are written out."""
    kind = array.type
    if array.null_count == len(array):
        return _even(array, ITEM_BYTES)
    if isinstance(kind, pa.DictionaryType):
        codes: Sizes = array.indices.fill_null(0).to_numpy()
        return _arrow_weights(array.dictionary)[codes]
    if isinstance(kind, pa.RunEndEncodedType):
        rows = np.arange(len(array)) + array.offset
        runs: Sizes = np.searchsorted(array.run_ends, rows, side="right")
        first, last = int(runs[0]), int(runs[-1])
        return _arrow_weights(array.values[first : last + 1])[runs - first]
    if isinstance(kind, pa.BaseExtensionType):
        return _arrow_weights(array.storage)
    if isinstance(kind, pa.MapType):
        return _arrow_weights(unwrapped(array))
    if isinstance(kind, pa.StructType):
        return sum(map(_arrow_weights, array.flatten()), _even(array, 0))
    if is_list(kind):
        offsets = list_offsets(array)
        if weight := _fixed_weight(kind.value_type):
            return np.diff(offsets) * weight
        return np.diff(offsets_of(_arrow_weights(array.flatten()))[offsets])
    if kind in _VIEWS:
        # Arrow has no kernel for their lengths, which are the first of four words in each view.
        words = np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array), 16 * array.offset)
        return words[::4].astype(np.int64) + ITEM_BYTES
    if kind in _BINARIES:
        import pyarrow.compute as pc

        lengths: Sizes = pc.binary_length(array).fill_null(0).to_numpy().astype(np.int64)
        return lengths + ITEM_BYTES
    return _even(array, max(array.nbytes // len(array), ITEM_BYTES))
