"""The `tf.io` parse spec of a dataset as Python source, made without TensorFlow."""

from __future__ import annotations

from ..features.schema.layout import Leaf, Level, Repeated, slots
from ..features.tf.parse import WIRE_DTYPES, fixed_shape
from ..pipelines.parsers.foreign import ForeignParser
from ..pipelines.parsers.parser import Parser


def spec_source(parser: Parser) -> str:
    """A module that defines the spec, and `parse` for one serialized record."""
    context: dict[str, str] = {}
    lists: dict[str, str] = {}
    notes = []
    if isinstance(parser, ForeignParser):
        has_lists = parser.schema.payload == "sequence_example"
        for mapped in parser.key_mapping.leaves:
            key = mapped.source.key
            if key in parser.schema.mixed:
                notes.append(f"# {key!r} is left out: tf.io cannot parse a key of mixed kinds.")
            elif mapped.source.is_feature_list:
                lists[key] = _feature_list(mapped.leaf, mapped.above)
            else:
                name = mapped.leaf.key if len(mapped.above) > 1 else key
                context[name] = _feature(mapped.leaf, mapped.above, is_context=has_lists)
    else:
        for leaf, above in slots(parser.features.root_layout):
            context[leaf.key] = _feature(leaf, above)
    if lists:
        specs = [_assignment("context_spec", context), _assignment("sequence_spec", lists)]
        call = "tf.io.parse_single_sequence_example(record, context_spec, sequence_spec)"
    else:
        specs = [_assignment("spec", context)]
        call = "tf.io.parse_single_example(record, spec)"
    head = ["import tensorflow as tf", "", *dict.fromkeys(notes)]
    return "\n".join([*head, *specs, "", "", "def parse(record):", f"    return {call}"])


def _assignment(name: str, spec: dict[str, str]) -> str:
    return "\n".join([f"{name} = {{", *(f"    {k!r}: {item}," for k, item in spec.items()), "}"])


def _feature(leaf: Leaf, above: tuple[Level, ...], *, is_context: bool = False) -> str:
    dtype = f"tf.{WIRE_DTYPES[leaf.kind]}"
    if (shape := fixed_shape(leaf, above)) is not None:
        return f"tf.io.FixedLenFeature({list(shape)}, {dtype})"
    is_tensor = len(above) == 1 and isinstance(above[0], Repeated) and above[0].is_tensor_axis
    # TensorFlow takes no FixedLenSequenceFeature for the context of a SequenceExample.
    if is_tensor and not is_context:
        return f"tf.io.FixedLenSequenceFeature({list(leaf.shape)}, {dtype}, allow_missing=True)"
    return _ragged(leaf, len(above))


def _ragged(leaf: Leaf, depth: int) -> str:
    partitions = [f"RowLengths({key!r})" for key in leaf.lengths_keys(depth)]
    partitions += [f"UniformRowLength({size})" for size in leaf.shape]
    arguments = [f"tf.{WIRE_DTYPES[leaf.kind]}"]
    if depth > 1:
        arguments.append(f"value_key={leaf.values_key(depth)!r}")
    if partitions:
        arguments.append(
            f"partitions=[{', '.join(f'tf.io.RaggedFeature.{p}' for p in partitions)}]"
        )
    return f"tf.io.RaggedFeature({', '.join(arguments)}, row_splits_dtype=tf.int64)"


def _feature_list(leaf: Leaf, above: tuple[Level, ...]) -> str:
    dtype = f"tf.{WIRE_DTYPES[leaf.kind]}"
    if len(above) > 1:
        return _ragged(leaf, 1)
    missing = ", allow_missing=True" if getattr(above[0], "optional", False) else ""
    return f"tf.io.FixedLenSequenceFeature({list(leaf.shape)}, {dtype}{missing})"
