"""The array operations that columns and transforms need, in NumPy and in TensorFlow.

Batching and transforms are written once against these, so the two readers cannot drift apart.
"""

from .base import Backend
from .graphs import (
    after_check,
    beside_python,
    import_tensorflow,
    may_call_python,
    must_stand_alone,
    named_ops,
    without_python,
)
from .in_numpy import NUMPY
from .in_tensorflow import TENSORFLOW

__all__ = [
    "NUMPY",
    "TENSORFLOW",
    "Backend",
    "after_check",
    "beside_python",
    "import_tensorflow",
    "may_call_python",
    "must_stand_alone",
    "named_ops",
    "without_python",
]
