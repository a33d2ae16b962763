"""Our connectors as the nearest schema that TFDS reads correctly from the same bytes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import layout
from ..bounding_box import BBoxFeature
from ..class_label import ClassLabel
from ..connector import FeatureConnector
from ..dtypes import dtype_name
from ..features_dict import FeaturesDict
from ..sequence import Dataset, Sequence
from ..tensor import Encoding, Scalar, Tensor
from ..text import Text
from ..translation import Translation, TranslationVariableLanguages
from .label_files import move_names_to_files
from .nodes import Node, node_of, shape_json


@dataclass(frozen=True)
class TfdsDescription:
    """What TFDS needs in order to read a schema's records.

    Attributes:
        json: The content of `features.json`.
        label_files: The text of each label file, by its name.
        notes: What TFDS cannot read as it was written, in words.
    """

    json: Node
    label_files: dict[str, str]
    notes: list[str]


def describe_for_tfds(features: FeatureConnector) -> TfdsDescription:
    """The files that let TFDS read records of `features`."""
    root, notes = declare(features)
    label_files, label_notes = move_names_to_files(root)
    return TfdsDescription(root, label_files, notes + label_notes)


def declare(connector: FeatureConnector) -> tuple[Node, list[str]]:
    """The node for `connector`, and notes on what TFDS cannot read with it."""
    notes: list[str] = []
    return _declare(connector, _Place(notes)), notes


@dataclass(frozen=True)
class _Place:
    """Where a connector stands.

    Attributes:
        depth: The number of levels of lists above it.
        stacked: Whether TFDS stacks its values into one tensor, as a `Dataset` does not.
    """

    notes: list[str]
    key: str = ""
    depth: int = 0
    stacked: bool = False

    def in_list(self, stacked: bool = True) -> _Place:
        return replace(self, depth=self.depth + 1, stacked=stacked)

    def note(self, text: str) -> None:
        self.notes.append(f"feature {self.key!r}: {text}" if self.key else text)


def _declare(connector: FeatureConnector, place: _Place) -> Node:
    stored = connector.layout(place.key) if connector.optional else None
    if not isinstance(stored, layout.Maybe):
        node = _required(connector, place)
    elif stored.omit_key and not place.depth:
        node = _tensor(connector, place, optional=True)
    else:
        node = _list_of(_required(connector, place.in_list()))
    doc = {"description": connector.doc.desc, "valueRange": connector.doc.value_range}
    return node | {field: text for field, text in doc.items() if text}


def _required(connector: FeatureConnector, place: _Place) -> Node:
    if isinstance(connector, Translation):
        return node_of("Translation", languages=connector.languages)
    if isinstance(connector, TranslationVariableLanguages):
        return node_of(
            "TranslationVariableLanguages",
            languages=connector.languages,
            variableLanguagesPerExample=True,
        )
    if isinstance(connector, FeaturesDict):
        children = {
            name: _declare(child, replace(place, key=layout.join_key(place.key, name)))
            for name, child in connector.items()
        }
        return node_of("FeaturesDict", features=children)
    if isinstance(connector, Sequence):
        is_dataset = isinstance(connector, Dataset) and not place.stacked
        item = _declare(connector.feature, place.in_list(stacked=not is_dataset))
        length = connector.length if _keeps_length(connector, place) else None
        return _list_of(item, length, "Dataset" if is_dataset else "Sequence")
    if isinstance(connector, Text):
        return node_of("Text")
    if isinstance(connector, Tensor):
        return _tensor(connector, place)
    if isinstance(connector, ClassLabel):
        node = node_of("ClassLabel", numClasses=_int64(connector.num_classes))
        return node | {"names": connector.names if connector.has_names else None}
    if isinstance(connector, BBoxFeature):
        name = connector.bbox_format and connector.bbox_format.value
        return node_of("BBoxFeature", shape=shape_json((4,)), dtype="float32", bboxFormat=name)
    return _declare(connector.storage, place)


def _list_of(item: Node, length: int | None = None, kind: str = "Sequence") -> Node:
    return node_of(kind, feature=item, length=str(-1 if length is None else length))


def _keeps_length(connector: FeatureConnector, place: _Place) -> bool:
    """TFDS cannot parse nested lists that have a fixed length, nor a list that may be missing."""
    if place.depth or connector.optional:
        return False
    return all(len(above) == 1 for _, above in layout.slots(connector.layout("item")))


def _tensor(tensor: Any, place: _Place, *, optional: bool = False) -> Node:
    shape, is_plain = tensor.shape, tensor.encoding is Encoding.NONE
    if is_plain and None in shape and place.depth:
        if shape[0] is not None:
            place.note(f"TFDS reads each array of shape {shape} flattened")
        return _list_of(_tensor_node(tensor, shape[1:] if shape[0] is None else ()))
    if not is_plain and tensor.dtype == np.uint32:
        place.note("TFDS cannot read uint32 with the encoding 'bytes' or 'zlib' in tf.data")
    if not is_plain and None in shape and place.stacked and place.depth > tensor.optional:
        place.note("TFDS reads these arrays only where all those of one example have one shape")
    return _tensor_node(tensor, shape, optional)


def _tensor_node(tensor: Tensor, shape: tuple[int | None, ...], optional: bool = False) -> Node:
    minimum, maximum = _int64(tensor.minimum), _int64(tensor.maximum)
    # TFDS's Scalar forgets an encoding and bounds when it is read back.
    is_bare = tensor.encoding is Encoding.NONE and minimum is maximum is None
    return node_of(
        "Scalar" if is_bare and isinstance(tensor, Scalar | Text) else "Tensor",
        shape=shape_json(shape),
        dtype=dtype_name(tensor.dtype),
        encoding=tensor.encoding.value,
        minimum=minimum,
        maximum=maximum,
        optional=optional,
    )


def _int64(number: Any) -> str | None:
    """A number as an int64 field of protobuf JSON, or None if it is not one."""
    fits = isinstance(number, int | float) and -(2**63) <= number < 2**63 and number == int(number)
    return str(int(number)) if fits else None
