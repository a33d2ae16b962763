"""Conversion between our connectors and those of TensorFlow Datasets."""

from .. import hooks
from .from_json import features_of
from .objects import from_tfds, to_tfds
from .to_json import TfdsDescription, describe_for_tfds

__all__ = ["TfdsDescription", "describe_for_tfds", "features_of", "from_tfds", "to_tfds"]

hooks.from_tfds.implement(from_tfds)
hooks.to_tfds.implement(to_tfds)
