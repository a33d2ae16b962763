"""Finding the features of records that come without a schema."""

from .choosing import Inference, infer, with_overrides
from .survey import Source, Survey

__all__ = ["Inference", "Source", "Survey", "infer", "with_overrides"]
