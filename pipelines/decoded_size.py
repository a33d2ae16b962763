"""How large records may become when they are decoded, going by their features."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..features import FeatureConnector, FeaturesDict, Sequence
from ..features.connectors.tensor import Encoding, Tensor

# The most that records may decode to together, unless they are one batch.
DECODED_BYTES = 32 << 20
# Where nothing bounds a value, as with media, four are decoded together.
_UNBOUNDED = DECODED_BYTES // 4
_MOST_ZLIB_RATIO = 1032
# A stored byte may be an int64, and a key takes memory even in a record that lacks it.
_BYTES_PER_BYTE = 8
_BYTES_PER_KEY = 8


@dataclass(frozen=True)
class Growth:
    """A record decodes to at most `fixed` bytes, and `ratio` more for each of its own."""

    fixed: int = 0
    ratio: int = 0

    def __add__(self, other: Growth) -> Growth:
        return Growth(self.fixed + other.fixed, self.ratio + other.ratio)

    def of(self, lengths: NDArray[np.int64]) -> NDArray[np.int64]:
        """The bound for records of these sizes."""
        return min(self.fixed, DECODED_BYTES) + min(self.ratio, DECODED_BYTES) * lengths


def when_stored(features: FeatureConnector) -> Growth:
    """The growth of unpacking `features`, where media stays files and no connector converts."""
    plain = Growth(_BYTES_PER_KEY * len(features.stored_kinds), _BYTES_PER_BYTE)
    return plain + Growth(ratio=_MOST_ZLIB_RATIO if _inflates(features) else 0)


def when_decoded(features: FeatureConnector) -> Growth:
    """The growth of reading `features`."""
    converted = Growth(_UNBOUNDED) if features.has_media else _converted(features)
    return when_stored(features) + converted


def grows_when_decoded(features: FeatureConnector) -> bool:
    """Whether reading `features` may take more than unpacking them."""
    return features.has_media or _converted(features) != Growth()


def when_made(shape: Any, dtype: Any) -> Growth:
    """The growth of making a value, which has no more steps than its record has bytes."""
    if isinstance(shape, dict):
        return sum((when_made(shape[name], dtype[name]) for name in shape), Growth())
    if shape.count(None) > 1:
        return Growth(_UNBOUNDED)
    size = math.prod(filter(None, shape)) * dtype.itemsize
    return Growth(ratio=size) if None in shape else Growth(size)


def _inflates(features: FeatureConnector) -> bool:
    return any(
        (isinstance(feature, Tensor) and feature.encoding is Encoding.ZLIB)
        or (hasattr(feature, "storage") and _inflates(feature.storage))
        for _, feature in features.walk()
    )


def _converted(feature: FeatureConnector) -> Growth:
    """What connectors with a decoding of their own add."""
    # One value in a TensorProto may fill its whole shape.
    is_proto = isinstance(feature, Tensor) and feature.encoding is Encoding.TENSOR_PROTO
    if feature.changes_when_read or is_proto:
        made = when_made(feature.shape, feature.dtype)
        return Growth(_UNBOUNDED) if made.ratio else made
    if isinstance(feature, FeaturesDict):
        return sum(map(_converted, feature.values()), Growth())
    if isinstance(feature, Sequence):
        item = _converted(feature.feature)
        return Growth(ratio=item.fixed + item.ratio)
    return _converted(feature.storage) if hasattr(feature, "storage") else Growth()
