"""Columns to the lists of an Example, following a layout."""

from __future__ import annotations

import functools

import numpy as np
import pyarrow as pa

from ...records.example.value_lists import Kind, Offsets, ValueLists, offsets_of
from ..schema.layout import Group, Leaf, Maybe, Node
from .types import Column, Lists, Masked


def store(node: Node, column: Column, count: int) -> dict[str, ValueLists]:
    """The lists of `count` Examples, from the column that `to_stored` made."""
    lists: dict[str, ValueLists] = {}
    _store(node, column, count, [], lists)
    return lists


def _store(
    node: Node, column: Column, count: int, levels: list[Offsets], lists: dict[str, ValueLists]
) -> None:
    if isinstance(node, Leaf):
        _store_leaf(node, column, count, levels, lists)
    elif isinstance(node, Group):
        assert isinstance(column, dict)
        for name, child in node.children.items():
            _store(child, column[name], count, levels, lists)
    elif isinstance(node, Maybe):
        assert isinstance(column, Masked)
        _store(node.child, column.values, count, [*levels, offsets_of(column.present)], lists)
        if node.omit_key and not levels and not column.present.all():
            lists[node.key].present = column.present
    elif node.optional:
        assert isinstance(column, Masked) and isinstance(column.values, Lists)
        _store_leaf(node.presence(len(levels)), column.present, count, levels, lists)
        offsets = column.values.offsets[offsets_of(column.present)]
        _store(node.child, column.values.values, count, [*levels, offsets], lists)
    else:
        assert isinstance(column, Lists)
        _store(node.child, column.values, count, [*levels, column.offsets], lists)


def _store_leaf(
    leaf: Leaf, column: Column, count: int, levels: list[Offsets], lists: dict[str, ValueLists]
) -> None:
    values = column
    if leaf.kind is not Kind.BYTES:
        values = np.ascontiguousarray(column, np.float32 if leaf.kind is Kind.FLOAT else None)
        values = values.reshape(-1)
    elif isinstance(column, np.ndarray):  # As a reader has them.
        values = pa.array(column.reshape(-1), pa.large_binary())
    if not levels:
        lists[leaf.key] = ValueLists(leaf.kind, values, _even(count, leaf.size), width=leaf.size)
        return
    offsets = levels[0]
    for key, level in zip(leaf.lengths_keys(len(levels)), levels[1:], strict=True):
        lists[key] = ValueLists(Kind.INT64, np.diff(level), offsets)
        offsets = level[offsets]
    lists[leaf.values_key(len(levels))] = ValueLists(leaf.kind, values, offsets * leaf.size)


@functools.lru_cache(maxsize=16)
def _even(count: int, width: int) -> Offsets:
    offsets = np.arange(count + 1, dtype=np.int64) * width
    offsets.flags.writeable = False
    return offsets
