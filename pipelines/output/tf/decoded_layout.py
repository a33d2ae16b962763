"""Columns that Python has decoded, in the form that `Transport` takes across."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....features import FeatureConnector, Sequence
from ....features.columns.backends import NUMPY
from ....features.columns.types import Arrays, Column, Lists, Masked, dense
from ....features.deferred import is_container
from ....features.schema.dtypes import Shape, known_sizes
from ....features.schema.layout import Group, Leaf, Maybe, Node, Repeated


def decoded_layout(feature: FeatureConnector) -> Node:
    """A layout for the column that readers return. Its keys mean nothing."""
    node: Node
    if isinstance(feature, Sequence) and is_container(feature):
        node = Repeated("list", decoded_layout(feature.feature), feature.length)
    elif is_container(feature):
        node = Group({name: decoded_layout(child) for name, child in feature.items()})  # type: ignore[attr-defined]
    elif isinstance(feature.shape, dict) and not feature.changes_when_read:
        node = decoded_layout(feature.storage)
    else:
        node = _of_arrays(feature.shape, feature.dtype)
    return Maybe("optional", node) if feature.optional else node


def _of_arrays(shape: Any, dtype: Any) -> Node:
    if isinstance(shape, dict):
        return Group({name: _of_arrays(shape[name], dtype[name]) for name in shape})
    if None not in shape:
        return Leaf("values", dtype, shape)
    if None not in shape[1:]:
        return Repeated("list", Leaf("values", dtype, known_sizes(shape)))
    values = Repeated("list", Leaf("values", dtype, ()))
    return _ArraysNode(
        {"values": values, "shapes": Leaf("shapes", np.dtype(np.int64), (len(shape),))}, shape
    )


@dataclass(frozen=True)
class _ArraysNode(Group):
    shape: Shape


def without_arrays(column: Column) -> Column:
    """A NumPy column as `decoded_layout` describes it."""
    if isinstance(column, dict):
        return {name: without_arrays(child) for name, child in column.items()}
    if isinstance(column, Arrays):
        values = Lists(column.values, NUMPY.offsets(column.shapes.prod(axis=1)))
        return {"values": values, "shapes": column.shapes.astype(np.int64, copy=False)}
    if isinstance(column, Lists | Masked):
        return replace(column, values=without_arrays(column.values))
    return column


def with_arrays(node: Node, column: Any) -> Column:
    """The column that `without_arrays` was given."""
    if isinstance(node, _ArraysNode):
        return Arrays(column["values"].values, column["shapes"], node.shape)
    if isinstance(node, Group):
        return {name: with_arrays(child, column[name]) for name, child in node.children.items()}
    if isinstance(node, Leaf):
        return dense(column)
    nested: Column = replace(column, values=with_arrays(node.child, column.values))
    return nested
