"""Typed transforms of whole batches, which run alike in NumPy and in tf.data."""

from .pipelines.transforms import *  # noqa: F403
from .pipelines.transforms import __all__ as __all__
