"""Conversion between our connectors and those of TensorFlow Datasets."""

from .converting import features_of
from .declaring import TfdsDescription, describe_for_tfds
from .live import from_tfds, to_tfds

__all__ = ["TfdsDescription", "describe_for_tfds", "features_of", "from_tfds", "to_tfds"]
