"""Serialized Examples to TensorFlow columns, a whole batch in one parse."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...records.example.value_lists import Kind
from ..columns.backends import TENSORFLOW, after_check, import_tensorflow
from ..columns.types import Column, Dense, Lists, Masked, dense
from ..feature_lists import ListKeys, presence_key, value_slots
from ..schema.dtypes import dtype_name
from ..schema.layout import Group, Leaf, Level, Maybe, Node, Repeated, slots, stored_kinds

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
    return {leaf.key: _feature_spec(leaf, above) for leaf, above in slots(node)}


def sequence_specs(node: Node, keys: ListKeys) -> tuple[dict[str, Any], dict[str, Any]]:
    """The specs of the context and of the feature lists, for `tf.io.parse_sequence_example`."""
    tf = import_tensorflow()
    context, lists = {}, {}
    for leaf, above in value_slots(node):
        if leaf.key not in keys:
            context[leaf.key] = _feature_spec(leaf, above, is_context=True)
        elif len(above) > 1:
            lists[keys[leaf.key]] = _ragged_spec(leaf, keys[leaf.key], [])
        else:
            dtype, may_lack = tf.as_dtype(WIRE_DTYPES[leaf.kind]), presence_key(above) is not None
            lists[keys[leaf.key]] = tf.io.FixedLenSequenceFeature(list(leaf.shape), dtype, may_lack)
    return context, lists


def _feature_spec(leaf: Leaf, above: tuple[Level, ...], *, is_context: bool = False) -> Any:
    tf = import_tensorflow()
    dtype, level = tf.as_dtype(WIRE_DTYPES[leaf.kind]), above[0] if len(above) == 1 else None
    if (shape := fixed_shape(leaf, above)) is not None:
        return tf.io.FixedLenFeature(list(shape), dtype)
    # TensorFlow takes no FixedLenSequenceFeature for the context of a SequenceExample.
    if isinstance(level, Repeated) and level.is_tensor_axis and not is_context:
        return tf.io.FixedLenSequenceFeature(list(leaf.shape), dtype, True)
    return _ragged_spec(leaf, leaf.values_key(len(above)), leaf.lengths_keys(len(above)))


def _ragged_spec(leaf: Leaf, values_key: str, lengths_keys: list[str]) -> Any:
    tf = import_tensorflow()
    ragged = tf.io.RaggedFeature
    partitions = [*map(ragged.RowLengths, lengths_keys), *map(ragged.UniformRowLength, leaf.shape)]
    return ragged(tf.as_dtype(WIRE_DTYPES[leaf.kind]), values_key, partitions or (), tf.int64)


def flat_shapes(node: Node) -> dict[str, tuple[int, ...] | None]:
    """The shape that every record holds under each stored key, or None for lists of any length."""
    shapes: dict[str, tuple[int, ...] | None] = {}
    for leaf, above in slots(node):
        shapes[leaf.values_key(len(above))] = fixed_shape(leaf, above)
        shapes |= dict.fromkeys(leaf.lengths_keys(len(above)))
    return shapes


def parse_flat(node: Node, records: Any) -> dict[str, Dense | Lists]:
    """By stored key, a dense tensor or flat `Lists`, as `flat_shapes` has it."""
    tf = import_tensorflow()
    shapes, kinds = flat_shapes(node), stored_kinds(node)
    fixed = [key for key, shape in shapes.items() if shape is not None]
    ragged = [key for key, shape in shapes.items() if shape is None]
    # `tf.io.parse_example` would add an op for each dense key, which wide tables pay for.
    no_default = {kind: tf.constant([], dtype) for kind, dtype in WIRE_DTYPES.items()}
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=records,
        names=no_default[Kind.BYTES],
        sparse_keys=no_default[Kind.BYTES],
        num_sparse=0,
        sparse_types=[],
        dense_keys=fixed,
        dense_defaults=[no_default[kinds[key]] for key in fixed],
        dense_shapes=[shapes[key] for key in fixed],
        ragged_keys=ragged,
        ragged_value_types=[WIRE_DTYPES[kinds[key]] for key in ragged],
        ragged_split_types=[tf.int64] * len(ragged),
    )
    lists = map(Lists, parsed.ragged_values, parsed.ragged_row_splits)
    return dict(zip([*fixed, *ragged], [*parsed.dense_values, *lists], strict=True))


def restore_tf(node: Node, parsed: Mapping[str, Dense | Lists]) -> Column:
    """The stored column of `node`, from what `parse_flat` gives."""
    return _Restorer(node, parsed).column(node, 0)[0]


class _Restorer:
    """Each step returns a column, and the offsets of the levels of lists above it."""

    def __init__(self, root: Node, parsed: Mapping[str, Dense | Lists]) -> None:
        self._tf = import_tensorflow()
        self._parsed = parsed
        self._present = self._top_masks(root)

    def _lists(self, key: str) -> Lists:
        lists = self._parsed[key]
        assert isinstance(lists, Lists)
        return lists

    def _top_masks(self, root: Node) -> dict[str, Any]:
        """Which records have each optional value outside any list: a few ops for all keys."""
        offsets = {
            above[0].key: self._lists(leaf.key).offsets
            for leaf, above in slots(root)
            if len(above) == 1 and isinstance(above[0], Maybe)
        }
        if not offsets:
            return {}
        table = self._tf.stack(list(offsets.values()))
        return dict(zip(offsets, self._tf.unstack(table[:, 1:] > table[:, :-1]), strict=True))

    def column(self, node: Node, depth: int) -> tuple[Column, list[Any]]:
        if isinstance(node, Leaf):
            return self._leaf(node, depth)
        if isinstance(node, Group):
            return self._group(node, depth)
        values, (*above, offsets) = self.column(node.child, depth + 1)
        lengths = TENSORFLOW.lengths(offsets)
        if isinstance(node, Maybe):
            present = None if depth else self._present.get(node.key)
            present = lengths > 0 if present is None else present
            reason = "expected 1 value or none"
            return Masked(values, self._checked(present, lengths <= 1, node.key, reason)), above
        reason = f"expected {node.length} values"
        if not node.optional:
            if node.length is not None:
                offsets = self._checked(offsets, lengths == node.length, node.key, reason)
            return Lists(values, offsets, node.length), above
        present = self._presence(node, depth) | (lengths > 0)
        kept = self._tf.boolean_mask(lengths, present)
        if node.length is not None:
            present = self._checked(present, kept == node.length, node.key, reason)
        return Masked(Lists(values, TENSORFLOW.offsets(kept), node.length), present), above

    def _checked(self, tensor: Any, holds: Any, key: str, reason: str) -> Any:
        return after_check(tensor, holds, [f"feature {key!r}: {reason}"])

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
                    self._checked(ours, self._tf.equal(ours, theirs), key, reason)
                    for ours, theirs in zip(shared, levels, strict=True)
                ]
        return columns, shared

    def _presence(self, node: Repeated, depth: int) -> Any:
        leaf = node.presence(depth)
        if depth:
            return self._leaf(leaf, depth)[0]
        flags = self.column(Maybe(leaf.key, leaf), 0)[0]
        assert isinstance(flags, Masked)
        return TENSORFLOW.spread(flags.values, flags.present)

    def _leaf(self, leaf: Leaf, depth: int) -> tuple[Column, list[Any]]:
        tf = self._tf
        parsed = self._parsed[leaf.values_key(depth)]
        if depth == 0:
            return self._cast(leaf, parsed), []
        if isinstance(parsed, Lists):
            values, ranges = dense(parsed.values), parsed.offsets
            if leaf.size > 1:
                reason = f"expected a multiple of {leaf.size} values"
                ranges = self._checked(ranges, parsed.offsets % leaf.size == 0, leaf.key, reason)
                ranges //= leaf.size
        else:
            rows = tf.range(TENSORFLOW.count(parsed) + 1, dtype=tf.int64)
            values, ranges = parsed, rows * parsed.shape[1]
        levels = []
        for key in reversed(leaf.lengths_keys(depth)):
            levels.append(self._level(leaf.key, self._lists(key), ranges))
            ranges = self._lists(key).offsets
        if values.shape.rank != 1 or leaf.shape:
            values = tf.reshape(values, [-1, *leaf.shape])
        return self._cast(leaf, values), [ranges, *reversed(levels)]

    def _level(self, key: str, lengths: Lists, ranges: Any) -> Any:
        """The offsets for stored row lengths, which must add up to each record's range."""
        sizes: Any = lengths.values
        are_possible = (sizes >= 0) & (sizes <= ranges[-1])
        reason = "its row lengths do not add up to its values"
        level = TENSORFLOW.offsets(self._checked(lengths.values, are_possible, key, reason))
        return self._checked(level, self._tf.gather(level, lengths.offsets) == ranges, key, reason)

    def _cast(self, leaf: Leaf, values: Any) -> Any:
        tf, dtype = self._tf, tf_dtype(leaf.dtype)
        if values.dtype == dtype:
            return values
        if dtype == tf.uint64:
            return tf.bitcast(values, dtype)
        result = tf.cast(values, dtype)
        if leaf.kind is Kind.FLOAT:
            is_kept = tf.math.is_finite(result) == tf.math.is_finite(values)
        else:
            is_kept = tf.cast(result, values.dtype) == values
        return self._checked(result, is_kept, leaf.key, f"a value does not fit {dtype.name}")
