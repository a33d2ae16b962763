"""Typed transforms of whole batches, which run alike in NumPy and in tf.data."""

import sys

from ...features.columns.types import Arrays, Lists, Masked
from .audio.mel import MFCC, LogMel
from .image.resize import Resize
from .kaldi import Descriptor, DescriptorError
from .kaldi.transform import SpliceFrames
from .normalize import Normalize
from .ops import Ops
from .requirements import Need, RequirementError
from .text.join_predictions import JoinMaskedPredictions
from .text.vocabulary import Vocabulary
from .text.words import IndexToString, StringToIndex, StringToMask
from .transform import Like, Transform

__all__ = [
    "MFCC",
    "Arrays",
    "Descriptor",
    "DescriptorError",
    "IndexToString",
    "JoinMaskedPredictions",
    "Like",
    "Lists",
    "LogMel",
    "Masked",
    "Need",
    "Normalize",
    "Ops",
    "RequirementError",
    "Resize",
    "SpliceFrames",
    "StringToIndex",
    "StringToMask",
    "Transform",
    "Vocabulary",
]

# Pickles of earlier releases name these modules.
for _old in ("vocabulary", "words"):
    sys.modules[f"{__name__}.{_old}"] = sys.modules[__name__]
