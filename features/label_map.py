"""The Object Detection API's label maps, whose ids start at 1 and may have gaps."""

from __future__ import annotations

import collections
import functools
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..records.errors import SchemaError
from ..records.example.protos import class_in
from .connector import FeatureConnector
from .connectors.class_label import ClassLabel
from .tfds.label_files import label_file_name

LABEL_KEY = "image/object/class/label"
LABEL_MAP_FILE = "label_map.pbtxt"
# Every id up to the largest takes a place in a ClassLabel.
LARGEST_ID = 100_000
_BACKGROUND = "background"


def label_for(classes: Mapping[int, str]) -> ClassLabel:
    """The label whose indices are the ids of `classes`.

    >>> label_for({1: "cat", 3: "dog"}).names
    ['background', 'cat', '(unused 2)', 'dog']
    """
    for key in classes:
        if not isinstance(key, numbers.Integral) or not 0 < int(key) <= LARGEST_ID:
            raise SchemaError(f"the id of a class is from 1 to {LARGEST_ID:,}, not {key!r}")
    names = [classes.get(key, _unused(key)) for key in range(max(classes, default=0) + 1)]
    if _BACKGROUND not in names:
        names[0] = _BACKGROUND
    return ClassLabel(names=names)


def classes_of(label: FeatureConnector) -> dict[int, str] | None:
    """What `label_for` made a label of, or None for any other feature."""
    if not isinstance(label, ClassLabel) or label.names[:1] not in ([_BACKGROUND], [_unused(0)]):
        return None
    return {key: name for key, name in enumerate(label.names) if key and name != _unused(key)}


def _unused(key: int) -> str:
    return f"(unused {key})"


def label_map_files(features: FeatureConnector) -> dict[str, str]:
    """By name, the text of the label map that a dataset with these features has, if it has one."""
    for path, feature in features.walk():
        if path == LABEL_KEY and (classes := classes_of(feature)):
            from google.protobuf import text_format

            message = _message_class()(item=[{"id": k, "name": n} for k, n in classes.items()])
            return {LABEL_MAP_FILE: text_format.MessageToString(message, as_utf8=True)}
    return {}


def owns_label_map(names: Iterable[str], read_text: Callable[[str], str | None]) -> bool:
    """Whether `label_map_files` gave a dataset a file, going by the label files among `names`."""
    own = (name for name in names if name.replace("-", ".") == label_file_name([LABEL_KEY]))
    return any((read_text(n) or "").partition("\n")[0] in (_BACKGROUND, _unused(0)) for n in own)


def parse_label_map(text: str) -> dict[int, str]:
    """The classes in a label map. There are none in the text of another kind of message.

    >>> parse_label_map("item { id: 2 name: '/m/01yrx' display_name: 'cat' }")
    {2: 'cat'}
    """
    from google.protobuf import text_format

    try:
        items = text_format.Parse(text, _message_class()(), allow_unknown_field=True).item
    except (text_format.ParseError, RecursionError) as error:
        raise SchemaError(f"this is not a label map: {error}") from None
    names: dict[int, str] = {}
    for item in items:
        if not item.HasField("id"):
            raise SchemaError(f"the item {item.name!r} has no id")
        # As in the API, the first item with an id names it.
        names.setdefault(item.id, item.display_name or item.name or str(item.id))
    if names.get(0, _BACKGROUND) != _BACKGROUND:
        raise SchemaError(f"the id 0 is kept for the background, and here it is {names[0]!r}")
    times = collections.Counter(names.values())
    return {k: name if times[name] == 1 else f"{name} ({k})" for k, name in names.items() if k}


@functools.cache
def _message_class() -> Any:
    from google.protobuf import descriptor_pb2

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="label_map.proto")
    item = file.message_type.add(name="Item")
    kinds = {"id": field.TYPE_INT32, "name": field.TYPE_STRING, "display_name": field.TYPE_STRING}
    for number, (name, kind) in enumerate(kinds.items(), 1):
        item.field.add(name=name, number=number, type=kind, label=field.LABEL_OPTIONAL)
    items = {"name": "item", "number": 1, "type_name": ".Item", "label": field.LABEL_REPEATED}
    file.message_type.add(name="LabelMap", field=[items])
    return class_in(file, "LabelMap")
