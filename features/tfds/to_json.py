"""Our connectors as the nearest schema that TFDS reads correctly from the same bytes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..connector import FeatureConnector
from ..connectors.bounding_box import BBoxFeature
from ..connectors.class_label import ClassLabel
from ..connectors.features_dict import FeaturesDict
from ..connectors.sequence import Dataset, Sequence
from ..connectors.tensor import Encoding, Scalar, Tensor
from ..connectors.text import Text
from ..connectors.translation import Translation, TranslationVariableLanguages
from ..feature_lists import ListKeys
from ..media import Audio, Image, LabeledImage, Video
from ..schema import layout
from ..schema.dtypes import Shape, dtype_name, is_float
from .json_nodes import Node, node_of, shape_json
from .label_files import move_names_to_files

_ONE_SHAPE = "TFDS reads these arrays only where all those of one example have the same shape"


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


def describe_for_tfds(
    features: FeatureConnector, list_keys: ListKeys | None = None
) -> TfdsDescription:
    """The files that let TFDS read records of `features`, which may have feature lists."""
    context = _context_of(features, "", list_keys) if list_keys else features
    root, notes = declare(FeaturesDict({}) if context is None else context)
    if list_keys:
        nothing = ", and these have none" if context is None else ""
        notes.append(
            f"TFDS reads only the context of SequenceExamples{nothing}; recordloom reads their "
            "feature lists too, and so does tf.io.parse_sequence_example"
        )
    label_files, label_notes = move_names_to_files(root)
    return TfdsDescription(root, label_files, notes + label_notes)


def _context_of(feature: FeatureConnector, key: str, lists: ListKeys) -> FeatureConnector | None:
    """`feature` without its feature lists, which TFDS would take for empty."""
    if not any(leaf.key in lists for leaf, _ in layout.slots(feature.layout(key))):
        return feature
    members = feature.items() if isinstance(feature, FeaturesDict) else ()
    inner = {name: _context_of(f, layout.join_key(key, name), lists) for name, f in members}
    kept = {name: member for name, member in inner.items() if member is not None}
    return FeaturesDict(kept) if kept else None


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
        is_crowded: Whether it may stack more than one.
    """

    notes: list[str]
    key: str = ""
    depth: int = 0
    stacked: bool = False
    is_crowded: bool = False

    def in_list(self, *, stacked: bool) -> _Place:
        return replace(self, depth=self.depth + 1, stacked=stacked, is_crowded=stacked)

    def in_optional(self) -> _Place:
        return replace(self, depth=self.depth + 1, stacked=True)

    def note(self, text: str) -> None:
        self.notes.append(f"feature {self.key!r}: {text}" if self.key else text)


def _declare(connector: FeatureConnector, place: _Place) -> Node:
    stored = connector.layout(place.key) if connector.optional else None
    if not isinstance(stored, layout.Maybe):
        node = _required(connector, place)
    elif stored.omit_key and not place.depth:
        node = _tensor(connector, place, optional=True)
    else:
        node = _list_of(_required(connector, place.in_optional()))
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
    if isinstance(connector, Video) and connector.feature.decode:
        return _video(connector, place)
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
    if isinstance(connector, Image) and connector.decode:
        return _image(connector, place)
    if isinstance(connector, Audio) and connector.decode:
        return _audio(connector, place)
    return _declare(connector.storage, place)


def _list_of(item: Node, length: int | None = None, kind: str = "Sequence") -> Node:
    return node_of(kind, feature=item, length=str(-1 if length is None else length))


def _keeps_length(connector: FeatureConnector, place: _Place) -> bool:
    """TFDS cannot parse nested lists that have a fixed length, nor a list that may be missing."""
    if place.depth or connector.optional:
        return False
    return all(len(above) == 1 for _, above in layout.slots(connector.layout("item")))


def _tensor(tensor: Any, place: _Place, *, optional: bool = False) -> Node:
    if tensor.encoding is Encoding.TENSOR_PROTO:
        place.note("TFDS reads each tensor as its bytes, which tf.io.parse_tensor decodes")
        return _tensor_node(Scalar(bytes), (), optional)
    shape, is_plain = tensor.shape, tensor.encoding is Encoding.NONE
    if is_plain and None in shape and place.depth:
        if shape[0] is not None:
            place.note(f"TFDS reads each array of shape {shape} flattened")
        return _list_of(_tensor_node(tensor, shape[1:] if shape[0] is None else ()))
    if not is_plain and tensor.dtype == np.uint32:
        place.note("TFDS cannot read uint32 with the encoding 'bytes' or 'zlib' in tf.data")
    if not is_plain and None in shape and place.is_crowded:
        place.note(_ONE_SHAPE)
    return _tensor_node(tensor, shape, optional)


def _tensor_node(tensor: Tensor, shape: Shape, optional: bool = False) -> Node:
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


def _picture_options(image: Image, place: _Place) -> dict[str, Any]:
    channels = image.decoded_shape[2]
    if channels == 2:
        place.note("TFDS cannot decode images with two channels in tf.data")
    return {
        "shape": shape_json(image.decoded_shape),
        "dtype": dtype_name(image.decoded_dtype),
        # With a format, TFDS insists on knowing the number of channels.
        "encodingFormat": image.encoding_format if channels else None,
        "useColormap": image.use_colormap,
    }


def _image(image: Image, place: _Place) -> Node:
    options = _picture_options(image, place)
    if not isinstance(image, LabeledImage):
        return node_of("Image", **options)
    label = {} if image.num_classes is None else {"numClasses": str(image.num_classes)}
    names = image.names if image.class_label.has_names else None
    return node_of("LabeledImage", **options, label=label) | {"names": names}


def _video(video: Video, place: _Place) -> Node:
    length = video.length if _keeps_length(video, place) else None
    options = _picture_options(video.feature, place)
    options["shape"] = shape_json((length, *video.feature.decoded_shape))
    return node_of("Video", **options, ffmpegExtraArgs=list(video.ffmpeg_extra_args) or None)


def _audio(audio: Audio, place: _Place) -> Node:
    shape = audio.decoded_shape
    if not audio.lazy_decode:
        samples = _tensor(audio.storage, place)
        if "sequence" in samples or audio.encoding is Encoding.TENSOR_PROTO:
            return samples
    elif (audio.normalize and is_float(audio.decoded_dtype)) or shape[1:] == (1,):
        place.note("TFDS would decode to another scale or shape, so it reads the WAV file's bytes")
        return _tensor(audio.storage, place)
    elif None in shape and place.is_crowded:
        place.note(_ONE_SHAPE)
    return node_of(
        "Audio",
        shape=shape_json(shape),
        dtype=dtype_name(audio.decoded_dtype),
        fileFormat="wav" if audio.lazy_decode else audio.file_format,
        sampleRate=_int64(audio.sample_rate),
        encoding=audio.encoding.name,
        lazyDecode=audio.lazy_decode,
    )


def _int64(number: Any) -> str | None:
    """A number as an int64 field of protobuf JSON, or None if it is not one."""
    fits = isinstance(number, int | float) and -(2**63) <= number < 2**63 and number == int(number)
    return str(int(number)) if fits else None
