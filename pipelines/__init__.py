"""Reading: datasets, splits, shuffling, and batches for NumPy and tf.data."""

from .dataset import Dataset
from .load_dataset import load
from .operations.combine import concat, mix
from .operations.compare import overlap
from .output.numpy_batches import Batches
from .verification.check_dataset import VerifyResult, verify
from .verification.check_file import Problem

__all__ = [
    "Batches",
    "Dataset",
    "Problem",
    "VerifyResult",
    "concat",
    "load",
    "mix",
    "overlap",
    "verify",
]
