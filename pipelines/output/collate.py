"""Examples back into a batch, for loaders that draw them one at a time."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...features import FeatureConnector, FeaturesDict, Sequence
from ...features.columns.backends import NUMPY
from ...features.columns.error_paths import among_present, inside_lists, map_values, under_key
from ...features.columns.pad_option import ArraySpec, Pad
from ...features.columns.ragged import Ragged
from ...features.columns.types import Arrays, Column, Lists, Masked, dense, stack_arrays
from ...features.inputs.lists import flatten
from ...features.inputs.values import Table, Values, as_list, describe, without_missing
from ...features.schema.dtypes import Shape, fits
from ...features.schema.layout import join_key
from ...records.errors import ExampleError
from ..feature_paths import paths_of
from .batch_shape import BatchShape, ShapeOptions
from .changed_examples import as_numpy, column_of_arrays


def collated(
    features: FeatureConnector, examples: list[Any], pad: Pad, options: ShapeOptions
) -> Any:
    """The NumPy batch of examples that had `features`, and may have been changed since."""
    by_path = [each for each in (pad, *options.values()) if isinstance(each, Mapping)]
    column = _maybe_changed(features, examples, [path for each in by_path for path in each], "")
    return BatchShape(features, _specs_of(column), pad, options).batch(column, NUMPY)


def _maybe_changed(
    feature: FeatureConnector | None, values: list[Any], named: Iterable[Any], path: str
) -> Column:
    """The column of `values`, which goes by `feature` as far as they still fit it.

    Args:
        named: The paths that options such as `pad` name.
    """
    if feature is not None:
        with contextlib.suppress(ExampleError):
            return _column_of_examples(feature, values)
        if feature.optional:
            kept, present = without_missing(values)
            with among_present(present):
                required = feature.replace(optional=False)
                return Masked(_maybe_changed(required, as_list(kept), named, path), present)
    if not path or any(isinstance(value, Mapping) for value in values):
        return _of_dicts(feature, map_values(_checked_dict, values), named, path)
    if any(map(_holds_unlike_items, values)):
        items, offsets = flatten(values)
        inner = feature.feature if isinstance(feature, Sequence) else None
        with inside_lists(offsets):
            return Lists(_maybe_changed(inner, as_list(items), named, path), offsets)
    declared = None
    if feature is not None and not isinstance(feature.shape, dict):
        declared = ArraySpec(feature.shape, feature.dtype)
    is_named = any(f"{path}/".startswith(f"{name}/") for name in named)
    return column_of_arrays(values, declared, is_named=is_named)


def _of_dicts(
    feature: FeatureConnector | None, rows: list[Mapping[str, Any]], named: Iterable[Any], path: str
) -> Column:
    inside = () if feature is None else paths_of(feature).values()
    declared = {keys[0]: child for keys, child in inside if len(keys) == 1}
    keys = dict.fromkeys(key for row in rows for key in row)
    keys |= {key: None for key, child in declared.items() if child.optional}
    if declared and not keys:
        raise ExampleError(f"expected a dict of features such as {list(declared)}, found no keys")
    columns = {}
    for key in keys:
        child, values = declared.get(key), [row.get(key) for row in rows]
        with under_key(key):
            if child is None or not child.optional:
                map_values(_check_present, values)
            columns[key] = _maybe_changed(child, values, named, join_key(path, key))
    return columns


def _checked_dict(value: Any) -> Mapping[str, Any]:
    value = value._asdict() if hasattr(value, "_asdict") else value
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ExampleError(f"expected a dict of features by name, found {describe(value)}")
    return value


def _check_present(value: Any) -> None:
    if value is None:
        raise ExampleError(
            "an example has no value for it, and the dataset's feature is not optional"
        )


def _holds_unlike_items(value: Any) -> bool:
    """Whether `value` is a list whose items may not form one array."""
    if isinstance(value, list | tuple) and value:
        return (
            isinstance(value[0], Mapping | list | tuple | Ragged)
            or bool(getattr(value[0], "ndim", 0))
            or value[0] is None
        )
    return isinstance(value, Ragged)


def _specs_of(column: Column, outer: Shape = (), path: str = "") -> dict[str, ArraySpec]:
    """The arrays in each row of a column, which lies inside lists of the lengths `outer`."""
    if isinstance(column, dict):
        children = (_specs_of(child, outer, join_key(path, key)) for key, child in column.items())
        return {at: spec for specs in children for at, spec in specs.items()}
    if isinstance(column, Lists):
        return _specs_of(column.values, (*outer, column.length), path)
    if isinstance(column, Masked):
        return _specs_of(column.values, outer, path)
    if isinstance(column, Arrays):
        return {path: ArraySpec((*outer, *column.shape), column.values.dtype)}
    rows = dense(column)
    return {path: ArraySpec((*outer, *rows.shape[1:]), rows.dtype)}


def _column_of_examples(feature: FeatureConnector, examples: list[Any]) -> Column:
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
                result[name] = _column_of_examples(child, as_list(columns[name]))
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

    def checked(value: Any) -> Any:
        array = np.asarray(value, dtype) if dtype.kind == "O" else as_numpy(value)
        has_its_kind = dtype.kind != "O" or all(
            isinstance(item, str | bytes) for item in array.flat
        )
        if not has_its_kind or not fits(array.shape, shape) or array.dtype != dtype:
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
    return _column_of_examples(feature, as_list(items))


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
