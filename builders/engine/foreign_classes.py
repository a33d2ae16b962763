"""A table may say what classes its numbers stand for, which a write must not take for others."""

from __future__ import annotations

import contextlib
import json
from typing import Any

import pyarrow as pa

from ...features import ClassLabel, FeatureConnector, FeaturesDict
from ...features.conversion.counterparts import counterparts
from ...pipelines.output.tables import CLASSES
from ...records.errors import SchemaError
from ..hugging_face import is_hugging_face, types_in


def stated_classes(source: Any) -> Any:
    """Hugging Face's features or their JSON, or the JSON text of our own table's classes."""
    if isinstance(source, pa.Table | pa.RecordBatch):
        metadata = source.schema.metadata or {}
        return metadata.get(CLASSES.encode(), b"").decode() or metadata.get(b"huggingface")
    if hasattr(source, "iloc"):
        return source.attrs.get(CLASSES)
    if is_hugging_face(source) and source.features:
        return source.features.to_dict()
    return None


def require_same_classes(description: Any, features: FeatureConnector) -> None:
    """Refuses features that give another index to a class of the source."""
    labels = {}
    with contextlib.suppress(ValueError, KeyError, AttributeError, TypeError):  # It names none.
        if isinstance(description, str):
            classes = json.loads(description).items()
            description = {path: {"_type": "ClassLabel", "names": names} for path, names in classes}
        elif isinstance(description, bytes):
            description = json.loads(description)["info"]["features"]
        labels = {p: t for p, t in types_in(description).items() if isinstance(t, ClassLabel)}
    for path, was, now in counterparts(FeaturesDict(labels), features, stored=False):
        if isinstance(was, ClassLabel) and isinstance(now, ClassLabel) and now.has_names:
            indices = {name: index for index, name in enumerate(now.names)}
            for index, name in enumerate(was.names):
                if indices.get(name, index) != index:
                    raise SchemaError(
                        f"feature {path!r}: the class {name!r} is {index} in the source, and "
                        f"{indices[name]} here; import_dataset with types= matches a Hugging Face "
                        "source's classes by name, and a write does so for a loaded dataset; to "
                        "take the numbers as they are, write iter(dataset), or a table without "
                        "its metadata or attrs"
                    )
