"""Comparing what readers return with what they must return."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .. import features as F
from .reference_reader import Expected, as_read, items_of


def compare_example(
    connector: F.FeatureConnector, found: Any, expected: Any, tolerance: float, path: str
) -> None:
    """Compares a value that a NumPy reader returned with one from `as_rows`."""
    form = as_read(connector)
    if found is None or expected is None:
        require(found is expected, f"{path}: expected {expected!r}, found {found!r}")
    elif isinstance(form, F.FeaturesDict):
        require(found.keys() == expected.keys(), f"{path}: found the keys {list(found)}")
        for key, child in form.items():
            compare_example(child, found[key], expected[key], tolerance, f"{path}/{key}")
    elif isinstance(form, F.Sequence):
        if hasattr(found, "dtype"):
            _compare_type(found, len(form.shape), form.dtype, path)
        items = items_of(found)
        require(len(items) == len(expected), f"{path}: found {len(items)} items")
        for at, pair in enumerate(zip(items, expected, strict=True)):
            compare_example(form.feature, *pair, tolerance, f"{path}[{at}]")
    else:
        array = np.asarray(found, object) if isinstance(found, str | bytes) else found
        _compare_type(array, len(connector.shape), connector.dtype, path)
        require(array.shape == expected.shape, f"{path}: found the shape {array.shape}")
        _compare_values(array.tolist(), expected.tolist(), tolerance, path)


def compare_batch(
    batch: Any, expected: Mapping[tuple[str, ...], Expected], tolerance: float, first: int = 0
) -> None:
    """Compares a batch, or with `first=1` an example and the batch of it alone."""
    found = dict(_flattened(batch, ()))
    require(found.keys() == expected.keys(), f"expected {list(expected)}, found {list(found)}")
    for keys, array in found.items():
        path, wanted = "/" + "/".join(keys), expected[keys]
        shape = wanted.shape[first:]
        rows = wanted.rows[0] if first else wanted.rows
        if not isinstance(array, list):
            _compare_type(array, len(shape), wanted.dtype, path)
            is_dense = None not in shape
            require(not is_dense or tuple(array.shape) == shape, f"{path}: shape {array.shape}")
        is_numpy = isinstance(array, np.ndarray | F.Ragged)
        _compare_values(_as_lists(array), rows, tolerance, path, text_as_bytes=not is_numpy)


def _flattened(batch: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(batch, Mapping):
        for key, child in batch.items():
            yield from _flattened(child, (*keys, key))
    elif hasattr(batch, "element_spec"):
        steps = [dict(_flattened(step, keys)) for step in batch]
        for path, _ in _flattened(batch.element_spec, keys):
            yield path, [step[path] for step in steps]
    else:
        yield keys, batch


def _as_lists(array: Any) -> Any:
    if isinstance(array, list):
        return list(map(_as_lists, array))
    if hasattr(array, "to_list"):
        return array.to_list()
    values = array.numpy() if hasattr(array, "numpy") else array
    return values if isinstance(values, bytes) else values.tolist()


def _compare_type(array: Any, rank: int, dtype: np.dtype[Any], path: str) -> None:
    found = np.dtype(getattr(array.dtype, "as_numpy_dtype", array.dtype)), len(array.shape)
    require(found == (dtype, rank), f"{path}: expected {dtype} of rank {rank}, found {found}")


def _compare_values(
    found: Any, expected: Any, tolerance: float, path: str, *, text_as_bytes: bool = False
) -> None:
    if found == expected:
        return
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        for at, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            _compare_values(ours, theirs, tolerance, f"{path}[{at}]", text_as_bytes=text_as_bytes)
        return
    if isinstance(expected, str) and text_as_bytes:
        is_close = found == expected.encode()
    elif isinstance(found, int | float | complex) and isinstance(expected, int | float | complex):
        is_close = abs(found - expected) <= tolerance or repr(found) == repr(expected)
    else:
        is_close = False
    if not is_close:
        raise AssertionError(f"{path}: expected {expected!r:.200}, found {found!r:.200}")


def require(condition: bool, message: str) -> None:
    """An `assert` that `python -O` does not drop."""
    if not condition:
        raise AssertionError(message)
