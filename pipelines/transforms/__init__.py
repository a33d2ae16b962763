"""Typed transforms of whole batches, which run alike in NumPy and in tf.data."""

from ...features.columns import Arrays, Lists, Masked
from .descriptors import Descriptor, DescriptorError
from .joining import JoinMaskedPredictions
from .ops import Ops
from .requirements import Need, RequirementError
from .splicing import SpliceFrames
from .transform import Like, Transform
from .vocabulary import Vocabulary
from .words import IndexToString, StringToIndex, StringToMask

__all__ = [
    "Arrays",
    "Descriptor",
    "DescriptorError",
    "IndexToString",
    "JoinMaskedPredictions",
    "Like",
    "Lists",
    "Masked",
    "Need",
    "Ops",
    "RequirementError",
    "SpliceFrames",
    "StringToIndex",
    "StringToMask",
    "Transform",
    "Vocabulary",
]
