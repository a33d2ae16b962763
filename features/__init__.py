"""What an example is: the connectors that declare features."""

import sys

from . import elements
from .columns.ragged import Ragged
from .connector import FeatureConnector
from .connector_options import Documentation
from .connectors.bounding_box import BBox, BBoxFeature, BBoxFormat
from .connectors.class_label import ClassLabel
from .connectors.features_dict import FeaturesDict, as_connector
from .connectors.presets import audio_features, detection_features, image_features, text_features
from .connectors.sequence import Dataset, Sequence
from .connectors.tensor import Encoding, Scalar, Tensor
from .connectors.text import Text
from .connectors.translation import Translation, TranslationVariableLanguages
from .media import Audio, Image, LabeledImage, Video
from .registry import from_config, register
from .schema.diff import differences
from .tfds import from_tfds

__all__ = [
    "Audio",
    "BBox",
    "BBoxFeature",
    "BBoxFormat",
    "ClassLabel",
    "Dataset",
    "Documentation",
    "Encoding",
    "FeatureConnector",
    "FeaturesDict",
    "Image",
    "LabeledImage",
    "Ragged",
    "Scalar",
    "Sequence",
    "Tensor",
    "Text",
    "Translation",
    "TranslationVariableLanguages",
    "Video",
    "as_connector",
    "audio_features",
    "detection_features",
    "differences",
    "elements",
    "from_config",
    "from_tfds",
    "image_features",
    "register",
    "text_features",
]

# Pickles of earlier releases name these modules.
for _old in (
    *("bounding_box", "class_label", "declaration", "features_dict", "ragged", "sequence"),
    *("tensor", "text", "translation"),
):
    sys.modules[f"{__name__}.{_old}"] = sys.modules[__name__]
sys.modules[f"{__name__}.elements.hierarchy"] = elements
