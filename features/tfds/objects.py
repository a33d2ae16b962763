"""TFDS's connector objects, to and from the nodes that describe them."""

from __future__ import annotations

import warnings
from typing import Any

from ...records.errors import DataWarning, SchemaError
from ...records.optional_imports import import_extra
from ..connector import FeatureConnector
from ..connectors.text import refuse_text_encoder
from ..inputs.values import describe
from ..schema.dtypes import as_dtype, dtype_name
from ..schema.layout import join_key
from .from_json import convert
from .json_nodes import CONNECTORS, Node, built_in_kind, node_of, shape_json, walk
from .to_json import declare

# What a subclass may override and still accept, store and return what its parent does.
_HARMLESS = frozenset(
    {"ALIASES", "catalog_documentation", "_additional_repr_info", "_abc_impl"}
    | {"repr_html", "repr_html_batch", "repr_html_ragged"}
    | {"from_json_content", "to_json_content", "save_metadata", "load_metadata"}
)


def from_tfds(connector: Any) -> FeatureConnector:
    """The connector that stores what a TFDS connector stores.

    Where TFDS makes no check (bounds, UTF-8, boxes in pixels), the result stores the value as it
    is given and warns once, so whatever TFDS would write can still be written.

    Raises:
        SchemaError: A custom connector encodes or decodes in its own way.
    """
    if isinstance(connector, dict):
        connector = import_extra("tensorflow_datasets", "tfds").features.FeaturesDict(connector)
    return convert(_node(connector, ""))


def to_tfds(connector: FeatureConnector) -> Any:
    """The nearest TFDS connector that reads the records of `connector`."""
    tfds = import_extra("tensorflow_datasets", "tfds")
    root, notes = declare(connector)
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    labelled = [(keys, node.pop("names")) for keys, node in walk(root) if "names" in node]
    result = tfds.features.FeatureConnector.from_json(root)
    for keys, names in labelled:
        if names:
            _labels_of(_descend(result, keys)).names = names
    return result


def _descend(connector: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        connector = connector[key]
    while hasattr(connector, "feature"):
        connector = connector.feature
    return connector


def _labels_of(connector: Any) -> Any:
    return getattr(connector, "_class_label", connector)


def _node(connector: Any, path: str) -> Node:
    try:
        parent = _built_in_parent(connector)
        if parent.__name__ == "Text":
            refuse_text_encoder(connector.encoder, connector._encoder_cls)
    except SchemaError as error:
        raise SchemaError(f"feature {path!r}: {error}" if path else str(error)) from None
    node = _content(connector, parent, path)
    return node | {"description": connector.doc.desc, "valueRange": connector.doc.value_range}


def _built_in_parent(connector: Any) -> Any:
    """The class of TFDS's own that `connector` behaves as."""
    name, lineage = _qualified(type(connector)), type(connector).__mro__
    if not hasattr(connector, "get_serialized_info") or isinstance(connector, type):
        raise SchemaError(f"expected a TFDS feature connector, found {describe(connector)}")
    advice = "write it as a recordloom.features.FeatureConnector"
    parent = next((kind for kind in lineage if built_in_kind(_qualified(kind))), None)
    if parent is None:
        raise SchemaError(f"the TFDS connector {name} derives from no built-in one; {advice}")
    overridden = [
        member
        for kind in lineage[: lineage.index(parent)]
        for member in vars(kind)
        if hasattr(parent, member) and not member.startswith("__") and member not in _HARMLESS
    ]
    if overridden:
        raise SchemaError(
            f"the TFDS connector {name} overrides {', '.join(overridden)}, so a {parent.__name__} "
            f"could not stand in for it; {advice}"
        )
    return parent


def _qualified(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _content(connector: Any, parent: Any, path: str) -> Node:
    kind = parent.__name__
    if kind in ("FeaturesDict", "Translation"):
        children = {key: _node(child, join_key(path, key)) for key, child in connector.items()}
        if kind == "Translation":
            return node_of(kind, languages=list(children))
        return node_of(kind, features=children)
    if kind in ("Sequence", "Dataset"):
        length = -1 if connector._length is None else connector._length
        return node_of(kind, feature=_node(connector.feature, path), length=length)
    if kind == "Text":
        # TFDS's own JSON leaves out that a Text is optional, and has no room for most bounds.
        return node_of(kind, optional=connector._optional)
    if kind in ("Tensor", "Scalar"):
        return node_of(
            kind,
            shape=shape_json(connector._shape),
            dtype=dtype_name(as_dtype(connector._dtype)),
            encoding=connector._encoding.value,
            minimum=connector._minimum,
            maximum=connector._maximum,
            optional=connector._optional,
        )
    from google.protobuf.json_format import MessageToDict

    node = node_of(kind) | {CONNECTORS[kind][1]: MessageToDict(parent.to_json_content(connector))}
    if kind in ("ClassLabel", "LabeledImage"):
        node["names"] = _labels_of(connector)._int2str
    return node
