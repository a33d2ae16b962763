"""What TFDS's builders count on its connectors to do, and ours leave to the user."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

# For a numeric feature, what reads its text; for a dict, the same for each key that has any.
Readers = Callable[[Any], Any] | dict[str, "Readers"]

_PLAIN_NUMBERS = {int, float, bool}


def number_readers(feature: Any) -> Readers:
    """Finds the numeric tensors of a TFDS connector, to which builders give cells of CSV files."""
    from tensorflow_datasets.core import features

    if isinstance(feature, features.Sequence):
        return number_readers(feature.feature)
    if isinstance(feature, features.FeaturesDict):
        return {key: found for key, child in feature.items() if (found := number_readers(child))}
    if type(feature) in (features.Tensor, features.Scalar):
        kind = np.dtype(feature.np_dtype).kind
        return int if kind in "iu" else float if kind == "f" else {}
    return {}


def with_numbers(value: Any, readers: Readers) -> Any:
    """The value with its numerals read. Other text stays, for the connector to refuse."""
    if isinstance(value, list | tuple):
        is_done = _PLAIN_NUMBERS.issuperset(map(type, value))
        return value if is_done else [with_numbers(item, readers) for item in value]
    if isinstance(readers, dict):
        if isinstance(value, Mapping):
            shared = readers.keys() & value.keys()
            return {**value, **{key: with_numbers(value[key], readers[key]) for key in shared}}
    elif isinstance(value, str | bytes):
        with contextlib.suppress(ValueError):
            return readers(value)
    return value


def class_names(feature: Any) -> Iterator[list[str] | None]:
    """The names of each `ClassLabel` in a TFDS connector, or None where it has none yet."""
    from tensorflow_datasets.core import features

    if isinstance(feature, features.Sequence):
        yield from class_names(feature.feature)
    elif isinstance(feature, features.FeaturesDict):
        for child in feature.values():
            yield from class_names(child)
    elif isinstance(feature, features.ClassLabel):
        yield feature._int2str
