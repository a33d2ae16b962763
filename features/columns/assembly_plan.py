"""A layout as the plain data by which the core turns decoded lists into stored columns.

The core declines lists that do not fit. `from_lists.restore` then says where and why.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ...records.buffers import binary_array
from ...records.core import kernels
from ...records.example.value_lists import Kind
from ..schema.dtypes import is_text
from ..schema.layout import Group, Leaf, Maybe, Node, Repeated, slots
from .from_lists import numbers_as
from .types import Lists, Masked

Plan = tuple[Any, ...]

_LEAF, _GROUP, _REPEATED, _MAYBE = range(4)


def plan_of(root: Node, keys: Iterable[str], *, arrow: bool = False) -> Plan | None:
    """The plan for columns that are decoded in the order of `keys`, or None if there is none.

    Args:
        arrow: Leave each vector of strings as an Arrow array of bytes, and make no object of them.
    """
    for leaf, above in slots(root):
        if not leaf.size or any(isinstance(level, Repeated) and level.optional for level in above):
            return None
    return _plan(root, 0, {key: at for at, key in enumerate(keys)}, arrow)


def _plan(node: Node, depth: int, places: Mapping[str, int], arrow: bool) -> Plan:
    if isinstance(node, Group):
        return _GROUP, {n: _plan(child, depth, places, arrow) for n, child in node.children.items()}
    if isinstance(node, Maybe):
        return _MAYBE, _plan(node.child, depth + 1, places, arrow), Masked
    if isinstance(node, Repeated):
        return _REPEATED, _plan(node.child, depth + 1, places, arrow), Lists, node.length
    shape = (-1, *node.shape) if node.shape else None
    lengths = tuple(places[key] for key in node.lengths_keys(depth)) if depth else None
    convert = binary_array if arrow and node.kind is Kind.BYTES and not shape else _conversion(node)
    return _LEAF, places[node.values_key(depth)], node.size, shape, convert, lengths


def _conversion(leaf: Leaf) -> Callable[[Any, Any], Any] | None:
    dtype = leaf.dtype
    if leaf.kind is Kind.BYTES:
        as_text = is_text(dtype)
        return lambda data, offsets: kernels.make_strings(data, offsets, dtype, as_text)[0]
    return None if dtype in (np.int64, np.float32) else lambda values, _: numbers_as(values, dtype)
