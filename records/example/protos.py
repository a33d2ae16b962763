"""Example and SequenceExample as protobuf reads them, and telling them from other messages."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from .value_lists import Kind

PayloadType = Literal["example", "sequence_example", "other"]

LIST_FIELDS = {"bytes_list": Kind.BYTES, "float_list": Kind.FLOAT, "int64_list": Kind.INT64}


def class_in(file: Any, name: str) -> Any:
    """The class of one message of a `FileDescriptorProto`."""
    from google.protobuf import message_factory

    # This makes a pool of its own. TensorFlow fails to import if the default one has its names.
    return message_factory.GetMessages([file])[name]


@functools.cache
def message_class(name: str) -> Any:
    """The class of `Example`, of `SequenceExample`, or of a list in `LIST_FIELDS`."""
    from google.protobuf import descriptor_pb2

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

    return class_in(file, name)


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


def payload_type(records: Iterable[bytes]) -> PayloadType:
    """What `records` hold.

    They are "sequence_example" if any has feature lists. A few bad records among Examples do not
    make them "other": decoding names those. No records, or empty ones, count as "example".
    """
    votes = Counter(_type_of(payload) for payload in records if payload)
    if votes["other"] > votes["example"] + votes["sequence_example"]:
        return "other"
    return "sequence_example" if votes["sequence_example"] else "example"


def _type_of(payload: bytes) -> PayloadType:
    message = parse("SequenceExample", payload)
    if message is None or is_foreign(message):
        return "other"
    return "sequence_example" if has_feature_lists(message) else "example"
