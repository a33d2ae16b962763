"""Private copies of users' values.

Examples are encoded many at a time, so one waits while its generator runs on. The generator may
then refill the same array or list, or close a file. A copy taken at the door keeps the value
that was yielded.

Looking at every number of every example would slow all writes for the sake of a rare case: a
single value that can change in place, such as an array of rank 0. So a snapshot trusts required
scalars and the middle of a list, and `watching` makes up for that if an early example has one.
"""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

_NUMPY_SCALARS = set(np.sctypeDict.values()) - {np.void}  # A record is a view of its array.
_IMMUTABLE = frozenset({int, float, bool, complex, str, bytes, type(None), *_NUMPY_SCALARS})
# A union would be built anew at each check, which costs more than the copy.
_LISTS = (list, tuple)
_WATCHED_EXAMPLES = 100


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
        return _like(value, [deep_copy(item) for item in value])
    if isinstance(value, Mapping):
        return {key: deep_copy(item) for key, item in value.items()}
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, memoryview):
        return np.array(value).data
    if hasattr(value, "as_numpy_iterator"):
        return list(value.as_numpy_iterator())
    if isinstance(value, Iterator) and not hasattr(value, "read"):
        return [with_scalars_copied(deep_copy(item)) for item in value]
    try:
        # A deep copy of a PIL image loses the alpha of its palette.
        return value.copy() if hasattr(value, "getpalette") else copy.deepcopy(value)
    except (TypeError, RuntimeError, OSError):
        # Handles and the like cannot be copied; the connector will say if it cannot use them.
        return value


def _like(original: Any, items: list[Any]) -> Any:
    return original._make(items) if hasattr(original, "_make") else items


def all_immutable(values: Iterable[Any]) -> bool:
    """Whether each value is a plain number or string, or None."""
    return _IMMUTABLE.issuperset(map(type, values))


def with_scalars_copied(snapshot: Any) -> Any:
    """`snapshot` with a copy of each single value that can change; itself if it holds none."""
    if type(snapshot) is dict:
        if all_immutable(snapshot.values()):
            return snapshot
        values = list(snapshot.values())
        copies = with_scalars_copied(values)
        return snapshot if copies is values else dict(zip(snapshot, copies, strict=True))
    if isinstance(snapshot, _LISTS):
        if all_immutable(snapshot):
            return snapshot
        copies = [v if type(v) in _IMMUTABLE else with_scalars_copied(v) for v in snapshot]
        return snapshot if all(map(operator.is_, copies, snapshot)) else _like(snapshot, copies)
    is_buffer = isinstance(snapshot, bytearray | memoryview)
    return deep_copy(snapshot) if is_buffer or getattr(snapshot, "ndim", None) == 0 else snapshot


def watching(snapshot: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`snapshot`, made thorough for the first examples, and for good if they show the need."""
    left: float = _WATCHED_EXAMPLES

    def take(example: Any) -> Any:
        nonlocal left
        if not left:
            return snapshot(example)
        taken = snapshot(example)
        thorough = with_scalars_copied(taken)
        left = left - 1 if thorough is taken else math.inf
        return thorough

    return take
