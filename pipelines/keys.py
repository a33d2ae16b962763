"""Keys: fingerprints of rows' values.

Values that mean the same have the same key, however they are declared: 3 as int32, int64 or
float; -0.0 and 0.0; any two NaNs; a text, its UTF-8 bytes and a class of that name; a Sequence
and a tensor of the same items. A missing value equals only another missing value.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..features import ClassLabel, FeatureConnector, FeaturesDict, Ragged, Sequence, Tensor
from ..features.columns.backends import NUMPY
from ..features.columns.to_batch import to_ragged
from ..features.columns.types import Arrays, Column, Lists, Masked, count_rows
from ..features.stored_values import stored_values
from ..records.buffers import Bytes, Positions, binary_parts
from ..records.core import kernels
from ..records.errors import SchemaError

# Of shape (n, 2). A number's key is its bits and its kind, and any other is an MD5.
Keys: TypeAlias = NDArray[np.uint64]

_NATURAL, _NEGATIVE, _FRACTION, _MISSING, _UNIQUE = range(5)
MISSING_KEY: Keys = np.array([0, _MISSING], np.uint64)
_KEY_BYTES = MISSING_KEY.nbytes
# A key is up to 16 times as large as its number.
_NUMBERS_AT_ONCE = 1 << 16


def row_keys(feature: FeatureConnector, stored: Column) -> Keys:
    """The key of each row of a stored column. Media counts as the bytes of its files."""
    values = stored_values(feature, stored, _class_names)
    return _keys(values, _count(values))


def joint_keys(members: Keys) -> Keys:
    """One key for each row of keys, which have the shape (rows, features, 2)."""
    return _digests("dict", members, np.arange(len(members) + 1) * members.shape[1])


def _count(column: Column) -> int:
    """The number of rows. A dict with no features cannot tell, and gives 0."""
    if isinstance(column, dict):
        return max(map(_count, column.values()), default=0)
    return int(count_rows(column, NUMPY))


def _class_names(label: ClassLabel, indices: NDArray[np.int64]) -> Column:
    if not label.has_names:
        return indices
    used, places = np.unique(indices, return_inverse=True)
    # No text has the byte 0xFF, so an index without a name equals no name.
    names = [
        label.int2str(index) if 0 <= index < (label.num_classes or 0) else b"\xff%d" % index
        for index in used.tolist()
    ]
    return np.array(names, object)[places]


def _keys(column: Any, count: int) -> Keys:
    if isinstance(column, dict):
        members = np.empty((count, len(column), 2), np.uint64)
        for at, name in enumerate(sorted(column)):
            members[:, at] = _keys(column[name], count)
        return joint_keys(members)
    if isinstance(column, Masked):
        keys = np.tile(MISSING_KEY, (count, 1))
        keys[column.present] = _keys(column.values, int(column.present.sum()))
        return keys
    if isinstance(column, Lists):
        return _of_lists(column.values, column.offsets)
    if isinstance(column, Ragged):
        return _of_lists(column.values, column.row_splits)
    if isinstance(column, Arrays):
        return _of_arrays(column, count)
    if isinstance(column, pa.Array):
        return _md5("text", *binary_parts(column))
    if column.ndim > 1:
        items = column.reshape(count * column.shape[1], *column.shape[2:])
        return _of_lists(items, np.arange(count + 1) * column.shape[1])
    if column.dtype.kind == "O":
        return _keys(pa.array(column, pa.large_binary()), count)
    return _of_numbers(column)


def _digests(salt: str, keys: Keys, offsets: Positions) -> Keys:
    """One key for each run of `keys`."""
    return _md5(salt, keys.reshape(-1).view(np.uint8), offsets * _KEY_BYTES)


def _md5(salt: str, data: Bytes, offsets: Positions) -> Keys:
    return kernels.hash_strings(salt, data, offsets[:-1], offsets[1:]).reshape(-1, 2)


def _of_lists(items: Any, offsets: Positions) -> Keys:
    if isinstance(items, np.ndarray) and items.size > _NUMBERS_AT_ONCE and len(offsets) > 2:
        half = len(offsets) // 2
        cut = offsets[half]
        first = _of_lists(items[:cut], offsets[: half + 1])
        return np.concatenate([first, _of_lists(items[cut:], offsets[half:] - cut)])
    return _digests("list", _keys(items, int(offsets[-1])), offsets)


def _of_arrays(arrays: Arrays, count: int) -> Keys:
    keys = _keys(to_ragged(arrays, NUMPY), count)
    # As nested lists, the shapes (0, 3) and (0, 5) would be the same.
    is_hidden = np.logical_or.accumulate(arrays.shapes == 0, axis=1) & (arrays.shapes > 0)
    rows = is_hidden[:, [size is None for size in arrays.shape]].any(axis=1)
    sizes = _of_numbers(arrays.shapes[rows].reshape(-1))
    keys[rows] = _digests("shape", sizes, np.arange(0, len(sizes) + 1, len(arrays.shape)))
    return keys


def _of_numbers(numbers: NDArray[Any]) -> Keys:
    if numbers.dtype.kind == "c":
        keys, rows = _of_numbers(numbers.real), numbers.imag != 0
        parts = np.stack([keys[rows], _of_numbers(numbers.imag[rows])], axis=1)
        keys[rows] = _digests("complex", parts, np.arange(len(parts) + 1) * 2)
        return keys
    keys = np.empty((len(numbers), 2), np.uint64)
    if numbers.dtype.kind in "biu":
        keys[:, 0], keys[:, 1] = numbers, numbers < 0
        return keys
    with np.errstate(invalid="ignore"):
        floats = numbers.astype(np.float64)
    floats[np.isnan(floats)] = math.nan
    keys[:, 0], keys[:, 1] = floats.view(np.uint64), _FRACTION
    whole = np.flatnonzero((floats == np.trunc(floats)) & (floats >= -(2**63)) & (floats < 2**64))
    sizes, is_negative = np.abs(floats[whole]).astype(np.uint64), floats[whole] < 0
    keys[whole, 0], keys[whole, 1] = np.where(is_negative, -sizes, sizes), is_negative
    return keys


def are_comparable(left: FeatureConnector, right: FeatureConnector) -> bool:
    """Whether values of two features can have equal keys."""
    return _form(left) == _form(right)


def require_comparable(left: FeatureConnector, right: FeatureConnector, path: str = "") -> None:
    """Refuses two features whose values could never be equal, as a number and a text."""
    if isinstance(left, FeaturesDict) and isinstance(right, FeaturesDict) and {*left} == {*right}:
        for name in left:
            require_comparable(left[name], right[name], f"{path}/{name}" if path else name)
    elif not are_comparable(left, right):
        raise SchemaError(
            f"{f'feature {path!r}' if path else 'the keys'} cannot be compared: one side holds "
            f"{_form(left)}, as {left!r}, and the other {_form(right)}, as {right!r}; "
            "convert one of them with map"
        )


def _form(feature: FeatureConnector) -> str:
    if isinstance(feature, FeaturesDict):
        members = (f"{name!r}: {_form(feature[name])}" for name in sorted(feature))
        return f"{{{', '.join(members)}}}"
    if isinstance(feature, Sequence):
        return f"lists of {_form(feature.feature)}"
    if isinstance(feature, Tensor):
        items = "strings" if feature.dtype.kind == "O" else "numbers"
        return "lists of " * len(feature.shape) + items
    is_named = isinstance(feature, ClassLabel) and feature.has_names
    return "strings" if is_named else _form(feature.storage)


def is_missing(keys: Keys) -> NDArray[np.bool_]:
    """Which keys are those of a missing value."""
    flags: NDArray[np.bool_] = (keys == MISSING_KEY).all(axis=-1)
    return flags


def never_missing(pieces: Iterable[Keys]) -> Iterator[Keys]:
    """The keys, where each `MISSING_KEY` has become one that no other row has."""
    done = 0
    for keys in pieces:
        rows, own = np.flatnonzero(is_missing(keys)), keys.copy()
        own[rows, 0], own[rows, 1] = rows + done, _UNIQUE
        done += len(keys)
        yield own
