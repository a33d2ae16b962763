"""Reading: datasets, splits, shuffling, and batches for NumPy and tf.data."""

from .batches import Batches
from .dataset import Dataset
from .file_check import Problem
from .loading import load
from .verifying import VerifyResult, verify

__all__ = ["Batches", "Dataset", "Problem", "VerifyResult", "load", "verify"]
