"""Reading: datasets, splits, shuffling, and batches for NumPy and tf.data."""

from .batches import Batches
from .dataset import Dataset
from .loading import load

__all__ = ["Batches", "Dataset", "load"]
