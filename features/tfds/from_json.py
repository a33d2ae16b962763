"""A schema that TFDS declared, as our connectors. No class that it names is imported."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ...records.errors import DatasetError, Error, SchemaError
from ...records.metadata.dataset_info import member
from ..connector import FeatureConnector
from ..connector_options import Documentation
from ..connectors.bounding_box import BBoxFeature
from ..connectors.class_label import ClassLabel
from ..connectors.features_dict import FeaturesDict
from ..connectors.sequence import Dataset, Sequence
from ..connectors.tensor import Scalar, Tensor
from ..connectors.text import Text
from ..connectors.translation import Translation, TranslationVariableLanguages
from ..inputs.check_level import warn_once
from ..media import Audio, Image, LabeledImage, Video
from ..registry import from_config
from ..schema.dtypes import Shape, as_dtype, is_float
from ..schema.layout import Repeated
from .from_legacy_json import from_arguments, upgraded
from .json_nodes import CONNECTORS, Node, built_in_kind
from .label_files import stored_names

if TYPE_CHECKING:
    from ...records.metadata.directory import Directory


def features_of(directory: Directory) -> FeatureConnector:
    """The features of a dataset: its exact schema if it has one, and otherwise TFDS's."""
    try:
        if directory.schema is not None:
            return from_config(directory.schema)
        if not directory.tfds_features:
            raise DatasetError(
                f"{directory.location} does not declare its features: it has no features.json; "
                "give the features when you load it"
            )
        return convert(directory.tfds_features, directory.read_text)
    except SchemaError as error:
        raise SchemaError(f"{directory.location}: {error}") from error.__cause__


def convert(root: Node, read_text: Callable[[str], str | None] | None = None) -> FeatureConnector:
    """The connector for a node.

    Args:
        root: The content of `features.json`, in either layout.
        read_text: Gives the text of a label file, or None. Without it, no records exist yet.
    """
    try:
        return _connector(root, _Place(read_text))
    except Error:
        raise
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise SchemaError(f"the features declared to TFDS are malformed: {error!r}") from error


@dataclass(frozen=True)
class _Place:
    """Where a node stands: under which dict keys, and in Sequences of which lengths."""

    read_text: Callable[[str], str | None] | None
    keys: tuple[str, ...] = ()
    lengths: tuple[int | None, ...] = ()

    def say(self, text: str) -> str:
        return f"feature {'/'.join(self.keys)!r}: {text}" if self.keys else text


def _connector(node: Node, place: _Place) -> FeatureConnector:
    node = upgraded(node)
    kind, content = _kind_and_content(node, place)
    doc = Documentation(member(node, "description", ""), member(node, "valueRange", ""))
    if kind == "FeaturesDict":
        children = {
            key: _connector(child, replace(place, keys=(*place.keys, key)))
            for key, child in member(content, "features", {}).items()
        }
        return FeaturesDict(children, doc=doc)
    if kind in ("Sequence", "Dataset"):
        length = _size(member(content, "length", 0))
        item = _connector(content["feature"], replace(place, lengths=(*place.lengths, length)))
        if _is_stored_flat(item, length, place):
            return _flat_lists(item, length, place)
        return (Dataset if kind == "Dataset" else Sequence)(item, length, doc=doc)
    try:
        connector = _leaf(kind, content, node.get("names"), place, doc)
    except SchemaError as error:
        raise SchemaError(place.say(str(error))) from None
    for _, inner in connector.walk():
        inner._lenient = True
    return connector


def _has_unknown_size(connector: FeatureConnector) -> bool:
    """Whether the connector, or one in its dicts, is a list of values of no fixed size."""
    if isinstance(connector, FeaturesDict):
        return any(map(_has_unknown_size, connector.values()))
    return not isinstance(connector, Sequence) and isinstance(connector.layout("item"), Repeated)


def _is_stored_flat(item: FeatureConnector, length: int | None, place: _Place) -> bool:
    """TFDS stores a Sequence of variable-length tensors without their lengths, as we do not."""
    if not _has_unknown_size(item):
        return False
    if place.read_text is None:
        # New records keep TFDS's layout if it loses nothing and takes the same input.
        return bool(length) and not place.lengths and not isinstance(item, FeaturesDict)
    if place.lengths:
        raise SchemaError(
            place.say(
                "TFDS did not store the sizes of these nested arrays, and cannot read them "
                "either; load the shard files themselves to get the flat values"
            )
        )
    return True


def _flat_lists(item: FeatureConnector, length: int | None, place: _Place) -> FeatureConnector:
    """What reads the records that TFDS wrote for `Sequence(item, length)`."""
    if not _has_unknown_size(item):
        return Sequence(item, length)
    if isinstance(item, FeaturesDict):
        return FeaturesDict(
            {
                key: _flat_lists(child, length, replace(place, keys=(*place.keys, key)))
                for key, child in item.items()
            }
        )
    if length:
        return Tensor(shape=(length, *item.shape), dtype=item.dtype, encoding="none", doc=item.doc)
    warn_once(place.say("TFDS did not store where each array ends, so they are read as one"))
    shape = item.shape if item.shape[0] is None else (None,)
    return Tensor(shape=shape, dtype=item.dtype, encoding="none", doc=item.doc)


def _kind_and_content(node: Node, place: _Place) -> tuple[str, Node]:
    name = member(node, "pythonClassName", "")
    kind = built_in_kind(name)
    if kind is not None:
        if saved := member(node, "jsonFeature", {}):
            node = from_arguments(kind, json.loads(saved["json"]))
        content = member(node, CONNECTORS[kind][1], None)
        if content is None:
            raise SchemaError(place.say(f"{name} has no field {CONNECTORS[kind][1]!r}"))
        return kind, content
    # A subclass that saves its options in its parent's field shows what it derives from.
    for kind, (_, field) in CONNECTORS.items():
        if (content := member(node, field, None)) is not None:
            if member(content, "variableLanguagesPerExample", False):
                kind = "TranslationVariableLanguages"
            if member(content, "label", None) is not None:
                kind = "LabeledImage"
            warn_once(
                place.say(
                    f"the custom TFDS connector {name} is read as the {kind} that it derives "
                    "from, without any decoding of its own"
                )
            )
            return kind, content
    raise SchemaError(
        place.say(
            f"the custom TFDS connector {name!r} does not say how its values are stored; "
            "give the features when you load the dataset"
        )
    )


def _leaf(
    kind: str, content: Node, names: list[str] | None, place: _Place, doc: Documentation
) -> FeatureConnector:
    if kind == "Text" and member(content, "useEncoder", False):
        warn_once(place.say("TFDS stored this text with an encoder, so it is read as token ids"))
        return Tensor(shape=(None,), dtype="int64", doc=doc)
    # Inside a Sequence, TFDS stores an optional value as any other, and none can be missing.
    optional = member(content, "optional", False) and not place.lengths
    if kind == "Text":
        return Text(optional=optional, doc=doc)
    if kind in ("Tensor", "Scalar"):
        return _tensor(content, optional, doc)
    if kind == "ClassLabel":
        classes = _classes(content, names, place)
        if isinstance(classes, list):
            return ClassLabel(names=classes, doc=doc)
        return ClassLabel(num_classes=classes, doc=doc)
    if kind == "BBoxFeature":
        return BBoxFeature(bbox_format=member(content, "bboxFormat", "") or None, doc=doc)
    if kind == "Translation":
        return Translation(member(content, "languages", []), doc=doc)
    if kind == "TranslationVariableLanguages":
        return TranslationVariableLanguages(member(content, "languages", []), doc=doc)
    if kind == "Audio":
        return _audio(content, doc)
    return _pictures(kind, content, names, place, doc)


def _audio(content: Node, doc: Documentation) -> Audio:
    dtype = as_dtype(content["dtype"])
    return Audio(
        file_format=member(content, "fileFormat", "") or None,
        shape=_shape(content),
        dtype=dtype,
        sample_rate=member(content, "sampleRate", 0) or None,
        encoding=member(content, "encoding", "") or "none",
        lazy_decode=member(content, "lazyDecode", False),
        normalize=not is_float(dtype),
        doc=doc,
    )


def _pictures(
    kind: str, content: Node, names: list[str] | None, place: _Place, doc: Documentation
) -> FeatureConnector:
    options: dict[str, Any] = {
        "shape": _shape(content) or None,
        "dtype": member(content, "dtype", "") or "uint8",
        "encoding_format": member(content, "encodingFormat", "") or None,
        "doc": doc,
    }
    if kind == "LabeledImage":
        return LabeledImage(labels=_classes(member(content, "label", {}), names, place), **options)
    options["use_colormap"] = member(content, "useColormap", False)
    if kind == "Image":
        return Image(**options)
    return Video(ffmpeg_extra_args=member(content, "ffmpegExtraArgs", []), **options)


def _tensor(content: Node, optional: bool, doc: Documentation) -> Tensor:
    shape, encoding = _shape(content), member(content, "encoding", "").lower() or "none"
    options: dict[str, Any] = {
        "dtype": content["dtype"],
        # TFDS takes such a declaration, but then refuses every value.
        "encoding": None if encoding == "none" and shape.count(None) > 1 else encoding,
        "optional": optional,
        "doc": doc,
    }
    tensor = Tensor(shape=shape, **options) if shape else Scalar(**options)
    bounds = {name: content.get(name) for name in ("minimum", "maximum")}
    bounds = {name: int(b) if isinstance(b, str) else b for name, b in bounds.items()}
    # TFDS never looks at bounds, so it also takes ones that make no sense.
    with contextlib.suppress(SchemaError):
        return tensor.replace(**bounds)
    return tensor


def _classes(label: Node, names: list[str] | None, place: _Place) -> list[str] | int | None:
    """The names of the classes if they are known, and otherwise their number."""
    count: int | None = member(label, "numClasses", 0) or None
    if place.read_text is not None:
        names = stored_names(place.keys, count, place.read_text)
    return list(names) if names else count


def _size(size: Any) -> int | None:
    return None if int(size) == -1 else int(size)


def _shape(content: Node) -> Shape:
    return tuple(map(_size, member(member(content, "shape", {}), "dimensions", [])))
