"""Finding the features of records that come without a schema."""

from .infer_features import Inference, infer, with_overrides
from .key_statistics import Source, Survey

__all__ = ["Inference", "Source", "Survey", "infer", "with_overrides"]
