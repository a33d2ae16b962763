"""The numbers that TFDS makes of what its builders give to numeric features."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...features.schema.layout import join_key
from ..messages import warn

# For a numeric feature, what reads one value; for a dict, the same for each key that has any.
Readers = Callable[[Any], Any] | dict[str, "Readers"]


def number_readers(feature: Any, truncated: set[str], path: str = "") -> Readers:
    """Finds the numeric tensors of a TFDS connector.

    Args:
        truncated: Collects the features that have lost a fraction, each of which is warned of once.
    """
    from tensorflow_datasets.core import features

    if isinstance(feature, features.Sequence):
        return number_readers(feature.feature, truncated, path)
    if isinstance(feature, features.FeaturesDict):
        inner = {k: number_readers(f, truncated, join_key(path, k)) for k, f in feature.items()}
        return {key: readers for key, readers in inner.items() if readers}
    if type(feature) in (features.Tensor, features.Scalar):
        kind = np.dtype(feature.np_dtype).kind
        if kind in "iu":
            return functools.partial(_as_integer, path, truncated)
        return _as_float if kind == "f" else {}
    return {}


def with_numbers(value: Any, readers: Readers) -> Any:
    """The value with its numbers as TFDS reads them. The rest stays, for a connector to refuse."""
    if isinstance(value, list | tuple):
        done = {int, float, bool} if readers is _as_float else {int, bool}
        is_done = done.issuperset(map(type, value))
        return value if is_done else [with_numbers(item, readers) for item in value]
    if not isinstance(readers, dict):
        with contextlib.suppress(ValueError, OverflowError):
            return readers(value)
    elif isinstance(value, Mapping):
        shared = readers.keys() & value.keys()
        return {**value, **{key: with_numbers(value[key], readers[key]) for key in shared}}
    return value


def _as_float(value: Any) -> Any:
    return float(value) if isinstance(value, str | bytes) else value


def _as_integer(path: str, truncated: set[str], value: Any) -> Any:
    if not isinstance(value, str | bytes | float | np.floating):
        return value
    whole = int(value)
    if not isinstance(value, str | bytes) and whole != value and path not in truncated:
        truncated.add(path)
        warn(f"feature {path!r} holds integers, so as in TFDS, {value} and others are truncated")
    return whole
