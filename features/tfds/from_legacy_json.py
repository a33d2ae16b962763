"""The layout of `features.json` in early releases of TFDS: a `type` and its `content`."""

from __future__ import annotations

import json
from typing import Any

from .json_nodes import CONNECTORS, Node, built_in_kind, node_of, shape_json

_FIELD_OF_MESSAGE = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "TensorFeature": "tensor",
    "TextFeature": "text",
    "ClassLabel": "classLabel",
    "BoundingBoxFeature": "boundingBox",
    "ImageFeature": "image",
    "AudioFeature": "audio",
    "VideoFeature": "video",
    "TranslationFeature": "translation",
}


def upgraded(node: Node) -> Node:
    """`node` in the current layout. Nodes inside it stay as they are."""
    if "type" not in node:
        return node
    named, content = {"pythonClassName": node["type"]}, node["content"]
    if node.get("proto_cls"):
        field = _FIELD_OF_MESSAGE[node["proto_cls"].rpartition(".")[2]]
        return named | {field: json.loads(content) if isinstance(content, str) else content}
    kind = built_in_kind(node["type"])
    return named if kind is None else from_arguments(kind, content)


def from_arguments(kind: str, arguments: dict[str, Any]) -> Node:
    """The node for a connector that was saved as its constructor's arguments."""
    if kind == "FeaturesDict":
        return node_of(kind, features=arguments)
    content = dict(arguments)
    if content.get("shape") is not None:
        content["shape"] = shape_json(content["shape"])
    if CONNECTORS[kind][1] == "sequence" and content.get("length") is None:
        content["length"] = -1
    if kind == "BBoxFeature":
        content.setdefault("bbox_format", "REL_YXYX")
    if kind == "LabeledImage":
        content["label"] = {"numClasses": content.pop("labels", None)}
    return node_of(kind, **content)
