"""What an example is: the connectors that declare features."""

from . import elements
from .bounding_box import BBox, BBoxFeature, BBoxFormat
from .class_label import ClassLabel
from .connector import FeatureConnector
from .declaration import Documentation
from .differences import differences
from .factories import audio_features, image_features, text_features
from .features_dict import FeaturesDict, as_connector
from .media import Audio, Image, LabeledImage, Video
from .ragged import Ragged
from .registry import from_config, register
from .sequence import Dataset, Sequence
from .tensor import Encoding, Scalar, Tensor
from .text import Text
from .tfds import from_tfds
from .translation import Translation, TranslationVariableLanguages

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
    "differences",
    "elements",
    "from_config",
    "from_tfds",
    "image_features",
    "register",
    "text_features",
]
