"""Private copies of users' values.

Examples are encoded many at a time, so one waits while its generator runs on. The generator may
then refill the same array or list, or close a file. A copy taken at once keeps the value
that was yielded. Even a single number may change in place, as an array of rank 0 does, so the type
of every value is looked at.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections import UserDict, deque
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import numpy as np
import pyarrow as pa

Copier = Callable[[Any], Any]

_NUMPY_SCALARS = set(np.sctypeDict.values()) - {np.void}  # A record is a view of its array.
_IMMUTABLE = frozenset({int, float, bool, complex, str, bytes, type(None), *_NUMPY_SCALARS})
_TRANSIENT = (Iterator, ItemsView, KeysView, ValuesView)


def deep_copy(value: Any) -> Any:
    """A copy of `value` that later changes to the original do not reach.

    It keeps its type, which a user's connector may rely on. Only an iterator or a view becomes a
    list, and a mapping that is no kind of dict becomes one.
    """
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is np.ndarray and value.dtype.kind != "O":
        return value.copy()
    if kind is list:
        return value.copy() if are_constant(value) else list(map(deep_copy, value))
    if kind is dict:
        return copy_dict(value, {})
    if isinstance(value, tuple):
        return (
            value if are_constant(value) else getattr(kind, "_make", tuple)(map(deep_copy, value))
        )
    if isinstance(value, (list, deque, Mapping)):
        return _copy_container(value)
    if hasattr(value, "as_numpy_iterator"):
        return list(value.as_numpy_iterator())
    if isinstance(value, _TRANSIENT) and not hasattr(value, "read"):
        return list(map(deep_copy, value))
    try:
        return _copy_object(value)
    except (TypeError, RuntimeError, OSError):
        # Handles and the like cannot be copied; the connector will say if it cannot use them.
        return value


def _copy_container(value: Any) -> Any:
    plain = deep_copy(dict(value) if isinstance(value, Mapping) else list(value))
    if isinstance(value, (list, deque, dict, UserDict)):
        with contextlib.suppress(TypeError, AttributeError):  # It is frozen.
            copied = copy.copy(value)
            for place, item in enumerate(plain) if isinstance(plain, list) else plain.items():
                copied[place] = item
            return copied
    return plain


def _copy_object(value: Any) -> Any:
    if isinstance(value, memoryview):
        return np.array(value).data
    # `deepcopy` would lose the alpha of a PIL image's palette.
    if isinstance(value, bytearray) or hasattr(value, "getpalette"):
        return value.copy()
    # Of a slice in PyTorch or Arrow, it would copy all that the slice was cut from.
    if hasattr(value, "detach") and hasattr(value, "clone"):
        return value.detach().clone()
    if isinstance(value, pa.Array):
        return pa.concat_arrays([value])
    if isinstance(value, pa.ChunkedArray):
        return pa.chunked_array(map(deep_copy, value.chunks), value.type)
    if isinstance(value, (pa.Table, pa.RecordBatch)):
        return value.from_arrays(deep_copy(value.columns), schema=value.schema)
    return copy.deepcopy(value)


def are_constant(values: Any) -> bool:
    """Whether all are plain numbers, strings or None, or else all are tuples of those."""
    if _IMMUTABLE.issuperset(map(type, values)):
        return True
    return all(map(isinstance, values, itertools.repeat(tuple))) and _IMMUTABLE.issuperset(
        map(type, itertools.chain.from_iterable(values))
    )


def copy_dict(value: Mapping[Any, Any], own: Mapping[Any, Copier]) -> dict[Any, Any]:
    """A deep copy, in which the keys of `own` are copied by their own functions."""
    copied = dict(value)
    if own or not _IMMUTABLE.issuperset(map(type, copied.values())):
        for key, item in copied.items():
            if type(item) not in _IMMUTABLE or key in own:
                copied[key] = own.get(key, deep_copy)(item)
    return copied
