"""Private copies of users' values.

Examples are encoded many at a time, so one waits while its generator runs on. The generator may
then refill the same array or list, or close a file. A copy taken at the door keeps the value
that was yielded.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_IMMUTABLE = frozenset({int, float, bool, complex, str, bytes, type(None), *np.sctypeDict.values()})
# A union would be built anew at each check, which costs more than the copy.
_LISTS = (list, tuple)


def deep_copy(value: Any) -> Any:
    """A copy of `value` that later changes to the original do not reach."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is np.ndarray and value.dtype.kind != "O":
        return value.copy()
    if isinstance(value, _LISTS):
        # Looking at the ends alone keeps a long list of numbers at the cost of one copy.
        if not value or (
            type(value[0]) in _IMMUTABLE
            and type(value[-1]) is type(value[0])
            and value[0] is not None
        ):
            return value if isinstance(value, tuple) else list(value)
        items = [deep_copy(item) for item in value]
        return value._make(items) if hasattr(value, "_make") else items
    if isinstance(value, Mapping):
        return {key: deep_copy(item) for key, item in value.items()}
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, memoryview):
        return np.array(value).data
    if hasattr(value, "as_numpy_iterator"):
        return list(value.as_numpy_iterator())
    if isinstance(value, Iterator) and not hasattr(value, "read"):
        return [deep_copy(item) for item in value]
    try:
        return copy.deepcopy(value)
    except (TypeError, RuntimeError):
        # Handles and the like cannot be copied; the connector will say if it cannot use them.
        return value


def holds_mutable_scalar(value: Any) -> bool:
    """Whether `value` has, anywhere, a single number or string that can change in place."""
    if isinstance(value, Mapping):
        return any(map(holds_mutable_scalar, value.values()))
    if isinstance(value, list | tuple):
        return any(map(holds_mutable_scalar, value[:1]))
    if isinstance(value, bytearray | memoryview):
        return True
    return getattr(value, "ndim", None) == 0 and not isinstance(value, np.generic)
