"""Ready-made schemas, with the keys of Lingvo's Milan and of the Object Detection API."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...records.arguments import as_count, as_flag
from ...records.errors import SchemaError
from ..connector import FeatureConnector
from ..elements import (
    AcousticEncodedRepresentation,
    ElementType,
    EmbeddedTextType,
    LengthsType,
    MFCCSpectrogramType,
)
from ..inputs.values import describe
from ..label_map import LABEL_KEY, label_for
from ..media import Image
from ..schema.dtypes import as_shape
from .features_dict import FeaturesDict
from .sequence import Sequence
from .tensor import Scalar, Tensor
from .text import Text


def image_features(images_per_example: int = 1) -> FeaturesDict:
    """The features `image/encoded` and `image/id`.

    `image/encoded` takes a path, bytes or an array. A valid file is stored byte for byte, an
    array as PNG, and readers return those bytes.

    >>> image_features(2).shape
    {'image/encoded': (2,), 'image/id': (2,)}

    Args:
        images_per_example: Above 1, each feature is a list of this length.
    """
    encoded = Image(shape=(None, None, None), decode=False)
    features = {"image/encoded": encoded, "image/id": Scalar("int64")}
    return _repeated(features, as_count("images_per_example", images_per_example, 1, SchemaError))


def text_features(captions_per_example: int = 1, bert_embeddings_shape: Any = None) -> FeaturesDict:
    """The features `text/captions` and `text/id`, and optionally each caption's token embeddings.

    >>> text_features(5, (None, 768))["text/bert/token_features"].shape
    (5, None, 768)

    Args:
        captions_per_example: Above 1, each feature is a list of this length.
        bert_embeddings_shape: (length, dimension) of `text/bert/token_features`, with None for
            a length that varies. It also adds `text/bert/lengths`, the number of real tokens.
    """
    features: dict[str, FeatureConnector] = {"text/captions": Text(), "text/id": Scalar("int64")}
    if bert_embeddings_shape is not None:
        if len(shape := as_shape(bert_embeddings_shape)) != 2:
            raise SchemaError(
                f"bert_embeddings_shape is (length, dimension), not {bert_embeddings_shape!r}"
            )
        features["text/bert/token_features"] = _frames(
            shape, "bert_embeddings_shape", EmbeddedTextType()
        )
        features["text/bert/lengths"] = Scalar("int64", element=LengthsType())
    return _repeated(
        features, as_count("captions_per_example", captions_per_example, 1, SchemaError)
    )


def audio_features(mfcc_shape: Any = None, cpc8k_shape: Any = None) -> FeaturesDict:
    """The feature `audio/id`, and optionally float32 features computed from a sound.

    >>> list(audio_features(mfcc_shape=(None, 13)))
    ['audio/id', 'audio/mfccs']

    Args:
        mfcc_shape: The shape of `audio/mfccs`. Its first size may be None.
        cpc8k_shape: The shape of `audio/cpc8k/features`, likewise.
    """
    features: dict[str, FeatureConnector] = {"audio/id": Scalar("int64")}
    if mfcc_shape is not None:
        features["audio/mfccs"] = _frames(mfcc_shape, "mfcc_shape", MFCCSpectrogramType())
    if cpc8k_shape is not None:
        element = AcousticEncodedRepresentation()
        features["audio/cpc8k/features"] = _frames(cpc8k_shape, "cpc8k_shape", element)
    return FeaturesDict(features)


def detection_features(
    classes: Iterable[str] | Mapping[int, str], *, masks: bool = False
) -> FeaturesDict:
    """The features that the TensorFlow Object Detection API and Model Garden read.

    A dataset that is written with them also gets a `label_map.pbtxt`. Boxes are fractions of the
    picture's sides, and `image/source_id` is the text of a whole number.

    >>> detection_features(["cat", "dog"])["image/object/class/label"].feature.str2int("cat")
    1

    Args:
        classes: Their names, which get the ids 1, 2 and so on; or a dict from id to name.
        masks: Add `image/object/mask`, which has a PNG for each object with 1 where it is.
    """
    if isinstance(classes, str | bytes | set | frozenset) or not isinstance(classes, Iterable):
        raise SchemaError(
            f"classes must be a list of names, or a dict from id to name, not {describe(classes)}"
        )
    if not (by_id := dict(classes if isinstance(classes, Mapping) else enumerate(classes, 1))):
        raise SchemaError("classes must name at least one class")
    features: dict[str, FeatureConnector] = {
        "image/encoded": Image(),
        **{f"image/{name}": Text() for name in ("format", "filename", "source_id", "key/sha256")},
        "image/height": Scalar("int64"),
        "image/width": Scalar("int64"),
    }
    for name in ("bbox/xmin", "bbox/ymin", "bbox/xmax", "bbox/ymax", "area"):
        features[f"image/object/{name}"] = Sequence(Scalar("float32"))
    features[LABEL_KEY] = Sequence(label_for(by_id))
    features["image/object/class/text"] = Sequence(Text())
    for name in ("is_crowd", "difficult"):
        features[f"image/object/{name}"] = Sequence(Scalar("int64"))
    if as_flag("masks", masks, SchemaError):
        features["image/object/mask"] = Sequence(Image(shape=(None, None, 1), use_colormap=True))
    return FeaturesDict(features)


def _frames(declared: Any, name: str, element: ElementType) -> Tensor:
    shape = as_shape(declared)
    if None in shape[1:]:
        raise SchemaError(f"only the first size in {name} may be None, found {shape}")
    axes = ("time", "dimension") if len(shape) == 2 else None
    return Tensor(shape=shape, dtype="float32", element=element, axes=axes)


def _repeated(features: dict[str, FeatureConnector], count: int) -> FeaturesDict:
    if count == 1:
        return FeaturesDict(features)
    return FeaturesDict({key: Sequence(feature, count) for key, feature in features.items()})
