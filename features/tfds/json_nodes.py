"""The vocabulary of TFDS's `features.json`.

A node is one connector as a JSON object. While a schema is converted, a node with classes also
holds their `names`, which on disk stand in a label file.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from ..schema.dtypes import Shape

Node: TypeAlias = dict[str, Any]

PACKAGE = "tensorflow_datasets.core.features"

# Each of TFDS's connectors: its module, and the field that holds its options.
# A connector stands before those that derive from it and share its field.
CONNECTORS = {
    "FeaturesDict": ("features_dict", "featuresDict"),
    "Sequence": ("sequence_feature", "sequence"),
    "Dataset": ("dataset_feature", "sequence"),
    "Tensor": ("tensor_feature", "tensor"),
    "Scalar": ("scalar", "tensor"),
    "Text": ("text_feature", "text"),
    "ClassLabel": ("class_label_feature", "classLabel"),
    "BBoxFeature": ("bounding_boxes", "boundingBox"),
    "Image": ("image_feature", "image"),
    "LabeledImage": ("labeled_image", "image"),
    "Audio": ("audio_feature", "audio"),
    "Video": ("video_feature", "video"),
    "Translation": ("translation_feature", "translation"),
    "TranslationVariableLanguages": ("translation_feature", "translation"),
}


def node_of(kind: str, **options: Any) -> Node:
    """The node for TFDS's connector `kind`. Options that are None or False are left out."""
    module, field = CONNECTORS[kind]
    content = {k: v for k, v in options.items() if v is not None and v is not False}
    return {"pythonClassName": f"{PACKAGE}.{module}.{kind}", field: content}


def built_in_kind(class_name: str) -> str | None:
    """Which of TFDS's own connectors has this qualified name, now or in an earlier release."""
    module, _, kind = class_name.rpartition(".")
    return kind if module.startswith(f"{PACKAGE}.") and kind in CONNECTORS else None


def shape_json(shape: Shape) -> Node:
    """A shape as TFDS writes it."""
    return {"dimensions": [str(-1 if size is None else size) for size in shape]} if shape else {}


def walk(node: Node, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Node]]:
    """Every node that `node_of` made inside `node`, with the dict keys that lead to it."""
    yield keys, node
    if "sequence" in node:
        yield from walk(node["sequence"]["feature"], keys)
    for key, child in node.get("featuresDict", {}).get("features", {}).items():
        yield from walk(child, (*keys, key))
