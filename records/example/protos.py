"""Example and SequenceExample as protobuf reads them: the judge of every unusual record."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..buffers import Positions
from ..errors import MismatchError
from ..record_batch import Records
from .value_lists import Kind

LIST_FIELDS = {"bytes_list": Kind.BYTES, "float_list": Kind.FLOAT, "int64_list": Kind.INT64}


@functools.cache
def message_class(name: str) -> Any:
    """The class of `Example` or `SequenceExample`.

    The pool is private: TensorFlow fails to import if the default one has its names.
    """
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")

    def add(message: Any, name: str, of: str | int, repeated: bool = False, **more: int) -> None:
        label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
        kind = {"type": of} if isinstance(of, int) else {"type_name": of}
        message.field.add(name=name, number=len(message.field) + 1, label=label, **kind, **more)

    feature = file.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    scalars = (field.TYPE_BYTES, field.TYPE_FLOAT, field.TYPE_INT64)
    for list_field, scalar in zip(LIST_FIELDS, scalars, strict=True):
        add(file.message_type.add(name=list_field), "value", scalar, repeated=True)
        add(feature, list_field, f".{list_field}", oneof_index=0)
    add(file.message_type.add(name="FeatureList"), "feature", ".Feature", repeated=True)
    for value, map_field in (("Feature", "feature"), ("FeatureList", "feature_list")):
        holder = file.message_type.add(name=f"{value}s")
        entry = holder.nested_type.add(name=f"{value}Entry", options={"map_entry": True})
        add(entry, "key", field.TYPE_STRING)
        add(entry, "value", f".{value}")
        add(holder, map_field, f".{value}s.{value}Entry", repeated=True)
    add(file.message_type.add(name="Example"), "features", ".Features")
    sequence = file.message_type.add(name="SequenceExample")
    add(sequence, "features", ".Features")
    add(sequence, "feature_lists", ".FeatureLists")

    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def parse(name: str, payload: bytes) -> Any:
    """The message of type `name` in `payload`, or None if it is malformed."""
    from google.protobuf.message import DecodeError

    try:
        return message_class(name).FromString(payload)
    except DecodeError:
        return None


def has_feature_lists(message: Any) -> bool:
    """Whether a SequenceExample holds more than an Example can."""
    return bool(message.feature_lists.feature_list)


def is_foreign(message: Any) -> bool:
    """Whether a SequenceExample is some other message that happens to parse as one.

    Such a message has unknown fields, which this discards, and no values.
    """
    if any(feature.WhichOneof("kind") for feature in message.features.feature.values()):
        return False
    if any(steps.feature for steps in message.feature_lists.feature_list.values()):
        return False
    size = message.ByteSize()
    message.DiscardUnknownFields()
    return bool(message.ByteSize() < size)


def read_message(name: str, payload: bytes, index: int, strict: bool) -> Any:
    """Parses record `index` as a `name`. If `strict`, refuses what would be lost by that."""
    message = parse(name, payload)
    if message is None:
        raise MismatchError(f"expected a tf.train.{name}, found bytes that are not one", index)
    if strict:
        whole = parse("SequenceExample", payload)
        if whole is not None and is_foreign(whole):
            raise MismatchError(f"expected a tf.train.{name}, found another kind of message", index)
        if whole is not None and name == "Example" and has_feature_lists(whole):
            raise MismatchError(
                "expected a tf.train.Example, found a SequenceExample with the feature lists "
                f"{sorted(whole.feature_lists.feature_list)[:5]}",
                index,
            )
    return message


def rewrite(records: Records, rows: Positions, name: str, strict: bool) -> Records:
    """`records`, with those at `rows` in the one plain encoding that protobuf writes."""
    payloads = []
    for row, payload in zip(rows.tolist(), records.take(rows), strict=True):
        message = read_message(name, payload, row, strict)
        message.DiscardUnknownFields()
        payloads.append(message.SerializeToString())
    if len(rows) == len(records):
        return Records.of(payloads)
    order = np.arange(len(records))
    order[rows] = len(records) + np.arange(len(rows))
    return Records.concat([records, Records.of(payloads)]).take(order)
