"""Examples back into a batch, for loaders that draw them one at a time."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...features import FeatureConnector, FeaturesDict, Sequence
from ...features.columns.error_paths import among_present, inside_lists, map_values, under_key
from ...features.columns.types import Column, Lists, Masked, stack_arrays
from ...features.inputs.lists import flatten
from ...features.inputs.values import Table, Values, as_list, describe, without_missing
from ...features.schema.dtypes import fits
from ...records.errors import ExampleError


def column_of_examples(feature: FeatureConnector, examples: list[Any]) -> Column:
    """The column that `examples`, as a dataset gives them, came from."""
    if not feature.optional:
        return _column(feature, examples)
    kept, present = without_missing(examples)
    with among_present(present):
        return Masked(_column(feature, as_list(kept)), present)


def _column(feature: FeatureConnector, values: list[Any]) -> Column:
    if isinstance(feature, FeaturesDict):
        columns = feature.columns_of(values)
        result = {}
        for name, child in feature.items():
            with under_key(name):
                result[name] = column_of_examples(child, as_list(columns[name]))
        return result
    if isinstance(feature, Sequence) and not (feature.is_media and feature.changes_when_read):
        items, offsets = flatten(values, feature.length)
        with inside_lists(offsets):
            return Lists(_items(feature.feature, items), offsets, feature.length)
    if isinstance(feature.shape, dict):
        return _column(feature.storage, values)
    shape, dtype = feature.shape, feature.dtype
    if shape == () and set(map(type, values)) <= _scalar_types(dtype):
        return np.array(values, dtype)
    as_objects = dtype if dtype.kind == "O" else None

    def checked(value: Any) -> Any:
        array = np.asarray(value, as_objects)
        if value is None or not fits(array.shape, shape) or array.dtype != dtype:
            raise ExampleError(
                f"expected shape {shape} and dtype {dtype}, as the dataset gives it, "
                f"found {describe(value)}"
            )
        return array

    return stack_arrays(map_values(checked, values), shape, dtype)


def _scalar_types(dtype: np.dtype[Any]) -> set[type]:
    return {str, bytes} if dtype.kind == "O" else {dtype.type}


def _items(feature: FeatureConnector, items: Values) -> Column:
    """The column of the items of lists. Arrays that were joined whole are that column already."""
    if isinstance(items, Table) and isinstance(feature, FeaturesDict) and not feature.optional:
        columns, result = feature.columns_of(items), {}
        for name, child in feature.items():
            with under_key(name):
                result[name] = _items(child, columns[name])
        return result
    is_dense = not (feature.optional or isinstance(feature, FeaturesDict | Sequence))
    if (
        is_dense
        and isinstance(items, np.ndarray)
        and (items.shape[1:], items.dtype) == (feature.shape, feature.dtype)
        and items.dtype.kind != "O"
    ):
        return items
    return column_of_examples(feature, as_list(items))


def to_torch(batch: Any) -> Any:
    """A dense NumPy batch as PyTorch tensors. Strings become lists."""
    torch = importlib.import_module("torch")
    if isinstance(batch, Mapping):
        return {name: to_torch(value) for name, value in batch.items()}
    if batch.dtype.kind == "O":
        return batch.tolist()
    if batch.dtype.name == "bfloat16":
        return torch.from_numpy(batch.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.ascontiguousarray(batch))
