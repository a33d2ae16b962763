"""Serialized Examples to TensorFlow columns, a whole batch in one parse."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..records.value_lists import Kind
from .backends import TENSORFLOW, after_check, import_tensorflow
from .columns import Column, Lists, Masked
from .dtypes import dtype_name
from .layout import Group, Leaf, Level, Maybe, Node, Repeated, slots

WIRE_DTYPES = {Kind.BYTES: "string", Kind.FLOAT: "float32", Kind.INT64: "int64"}


def tf_dtype(dtype: np.dtype[Any]) -> Any:
    """TensorFlow's dtype for one of ours."""
    return import_tensorflow().as_dtype(dtype_name(dtype))


def fixed_shape(leaf: Leaf, above: tuple[Level, ...]) -> tuple[int, ...] | None:
    """The shape that every record holds under the leaf's key, if they all hold the same."""
    if not above:
        return leaf.shape
    level = above[0]
    if len(above) == 1 and isinstance(level, Repeated) and level.length and not level.optional:
        return (level.length, *leaf.shape)
    return None


def parse_spec(node: Node) -> dict[str, Any]:
    """The spec for users of `tf.io.parse_example`, which gives each key its declared shape."""
    tf = import_tensorflow()
    ragged = tf.io.RaggedFeature
    spec = {}
    for leaf, above in slots(node):
        dtype = tf.as_dtype(WIRE_DTYPES[leaf.kind])
        level = above[0] if len(above) == 1 else None
        if (shape := fixed_shape(leaf, above)) is not None:
            spec[leaf.key] = tf.io.FixedLenFeature(list(shape), dtype)
        elif isinstance(level, Repeated) and level.is_tensor_axis:
            spec[leaf.key] = tf.io.FixedLenSequenceFeature(list(leaf.shape), dtype, True)
        else:
            partitions = [ragged.RowLengths(key) for key in leaf.lengths_keys(len(above))]
            partitions += [ragged.UniformRowLength(size) for size in leaf.shape]
            spec[leaf.key] = ragged(dtype, leaf.values_key(len(above)), partitions, tf.int64)
    return spec


def flat_spec(node: Node) -> dict[str, Any]:
    """The spec that `restore_tf` expects. It leaves lists flat, which parses fastest."""
    tf = import_tensorflow()
    spec = {}
    for leaf, above in slots(node):
        dtype = tf.as_dtype(WIRE_DTYPES[leaf.kind])
        if (shape := fixed_shape(leaf, above)) is not None:
            spec[leaf.key] = tf.io.FixedLenFeature(shape, dtype)
            continue
        spec[leaf.values_key(len(above))] = tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
        for key in leaf.lengths_keys(len(above)):
            spec[key] = tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64)
    return spec


def restore_tf(node: Node, parsed: Mapping[str, Any], *, trusted: bool = False) -> Column:
    """The stored column of `node`, from a batch parsed with `flat_spec`.

    Args:
        trusted: The records were validated against this layout when they were written, so the
            graph need not check counts and ranges again.
    """
    return _Restorer(parsed, trusted).column(node, 0)[0]


class _Restorer:
    """Each step returns a column, and the offsets of the levels of lists above it."""

    def __init__(self, parsed: Mapping[str, Any], trusted: bool) -> None:
        self._tf = import_tensorflow()
        self._parsed = parsed
        self._trusted = trusted

    def column(self, node: Node, depth: int) -> tuple[Column, list[Any]]:
        if isinstance(node, Leaf):
            return self._leaf(node, depth)
        if isinstance(node, Group):
            return self._group(node, depth)
        values, (*above, offsets) = self.column(node.child, depth + 1)
        lengths = TENSORFLOW.lengths(offsets)
        if isinstance(node, Maybe):
            present = self._checked(lengths > 0, lengths <= 1, node.key, "expected 1 value or none")
            return Masked(values, present), above
        wrong_length = f"expected {node.length} values"
        if not node.optional:
            if node.length is not None:
                offsets = self._checked(offsets, lengths == node.length, node.key, wrong_length)
            return Lists(values, offsets, node.length), above
        present = self._presence(node, depth) | (lengths > 0)
        lengths = self._tf.boolean_mask(lengths, present)
        if node.length is not None:
            present = self._checked(present, lengths == node.length, node.key, wrong_length)
        return Masked(Lists(values, TENSORFLOW.offsets(lengths), node.length), present), above

    def _checked(self, tensor: Any, condition: Any, key: str, reason: str) -> Any:
        if self._trusted:
            return tensor
        return after_check(tensor, condition, [f"feature {key!r}: {reason}"])

    def _group(self, group: Group, depth: int) -> tuple[Column, list[Any]]:
        columns: dict[str, Column] = {}
        shared: list[Any] = []
        for name, child in group.children.items():
            columns[name], levels = self.column(child, depth)
            if not shared:
                shared = levels
            elif levels:
                reason = "it has another number of values than others in the same Sequence"
                key = getattr(child, "key", name)
                shared = [
                    self._checked(ours, ours == theirs, key, reason)
                    for ours, theirs in zip(shared, levels, strict=True)
                ]
        return columns, shared

    def _presence(self, node: Repeated, depth: int) -> Any:
        leaf = node.presence(depth)
        if depth:
            return self._leaf(leaf, depth)[0]
        flags = self.column(Maybe(leaf.key, leaf), 0)[0]
        return TENSORFLOW.spread(flags.values, flags.present)

    def _leaf(self, leaf: Leaf, depth: int) -> tuple[Column, list[Any]]:
        tf = self._tf
        parsed = self._parsed[leaf.values_key(depth)]
        if depth == 0:
            return self._cast(leaf, parsed), []
        if isinstance(parsed, tf.RaggedTensor):
            values, ranges = parsed.values, parsed.row_splits
            if leaf.size > 1:
                reason = f"expected a multiple of {leaf.size} values"
                ranges = self._checked(ranges, ranges % leaf.size == 0, leaf.key, reason)
                ranges //= leaf.size
        else:
            rows = tf.range(TENSORFLOW.count(parsed) + 1, dtype=tf.int64)
            values, ranges = parsed, rows * parsed.shape[1]
        levels = []
        for key in reversed(leaf.lengths_keys(depth)):
            stored = self._parsed[key]
            reason = "its row lengths do not add up to its values"
            possible = (stored.values >= 0) & (stored.values <= ranges[-1])
            level = TENSORFLOW.offsets(self._checked(stored.values, possible, leaf.key, reason))
            adds_up = tf.gather(level, stored.row_splits) == ranges
            levels.append(self._checked(level, adds_up, leaf.key, reason))
            ranges = stored.row_splits
        if values.shape.rank != 1 or leaf.shape:
            values = tf.reshape(values, [-1, *leaf.shape])
        return self._cast(leaf, values), [ranges, *reversed(levels)]

    def _cast(self, leaf: Leaf, values: Any) -> Any:
        tf, dtype = self._tf, tf_dtype(leaf.dtype)
        if values.dtype == dtype:
            return values
        if dtype == tf.uint64:
            return tf.bitcast(values, dtype)
        result = tf.cast(values, dtype)
        if leaf.kind is Kind.FLOAT:
            kept = tf.math.is_finite(result) == tf.math.is_finite(values)
        else:
            kept = tf.cast(result, values.dtype) == values
        return self._checked(result, kept, leaf.key, f"a value does not fit {dtype.name}")
