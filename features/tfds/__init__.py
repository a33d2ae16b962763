"""Conversion between our connectors and those of TensorFlow Datasets."""

from .from_json import features_of
from .objects import from_tfds, to_tfds
from .to_json import TfdsDescription, describe_for_tfds

__all__ = ["TfdsDescription", "describe_for_tfds", "features_of", "from_tfds", "to_tfds"]
