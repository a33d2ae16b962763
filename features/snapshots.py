"""Private copies of users' values.

Examples are encoded many at a time, so one waits while its generator runs on. The generator may
then refill the same array or list, or close a file. A copy taken at the door keeps the value
that was yielded. Even a single number may change in place, as an array of rank 0 does, so the type
of every value is looked at.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

_NUMPY_SCALARS = set(np.sctypeDict.values()) - {np.void}  # A record is a view of its array.
_IMMUTABLE = frozenset({int, float, bool, complex, str, bytes, type(None), *_NUMPY_SCALARS})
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
        if are_constant(value):
            return value if isinstance(value, tuple) else list(value)
        items = list(map(deep_copy, value))
        return value._make(items) if hasattr(value, "_make") else items
    if isinstance(value, Mapping):
        return copy_dict(value, {})
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, memoryview):
        return np.array(value).data
    if hasattr(value, "as_numpy_iterator"):
        return list(value.as_numpy_iterator())
    if isinstance(value, Iterator) and not hasattr(value, "read"):
        return list(map(deep_copy, value))
    try:
        # A deep copy of a PIL image loses the alpha of its palette.
        return value.copy() if hasattr(value, "getpalette") else copy.deepcopy(value)
    except (TypeError, RuntimeError, OSError):
        # Handles and the like cannot be copied; the connector will say if it cannot use them.
        return value


def are_constant(values: Any) -> bool:
    """Whether all are plain numbers, strings or None, or else all are tuples of those."""
    if _IMMUTABLE.issuperset(map(type, values)):
        return True
    return all(map(isinstance, values, itertools.repeat(tuple))) and _IMMUTABLE.issuperset(
        map(type, itertools.chain.from_iterable(values))
    )


def copy_dict(value: Mapping[Any, Any], own: Mapping[Any, Callable[[Any], Any]]) -> dict[Any, Any]:
    """A deep copy, in which the keys of `own` are copied by their own functions."""
    copied = dict(value)
    if own or not _IMMUTABLE.issuperset(map(type, copied.values())):
        for key, item in copied.items():
            if type(item) not in _IMMUTABLE or key in own:
                copied[key] = own.get(key, deep_copy)(item)
    return copied
