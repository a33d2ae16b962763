"""What records hold, as numbers and strings: what tables show, and what keys compare.

It lies between a stored column and the one that readers return. Tensors are unpacked from their
encodings, but media stays files, and a user's connector stays what it is stored as.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from .columns.error_paths import among_present, inside_lists
from .columns.types import Arrays, Column, Lists, Masked
from .connector import FeatureConnector
from .connectors.class_label import ClassLabel
from .connectors.features_dict import FeaturesDict
from .connectors.sequence import Sequence
from .connectors.tensor import Tensor
from .schema.dtypes import is_text

ConvertLabels = Callable[[ClassLabel, Any], Column]


def stored_values(
    feature: FeatureConnector, stored: Column, convert_labels: ConvertLabels | None = None
) -> Column:
    """The values in a stored column. The type of its strings, NumPy's or Arrow's, tells text.

    Args:
        convert_labels: What to make of the indices of each class label.
    """
    is_numbers = type(stored) is np.ndarray and stored.dtype.kind != "O"
    if is_numbers and feature._is_read_as_stored and not convert_labels:
        return stored
    if not feature.optional:
        return _present_values(feature, stored, convert_labels)
    assert isinstance(stored, Masked)
    with among_present(stored.present):
        return Masked(_present_values(feature, stored.values, convert_labels), stored.present)


def _present_values(feature: Any, stored: Any, convert_labels: ConvertLabels | None) -> Column:
    if isinstance(feature, FeaturesDict):
        return feature._each(lambda name, child: stored_values(child, stored[name], convert_labels))
    if isinstance(feature, Sequence):
        with inside_lists(stored.offsets):
            items = stored_values(feature.feature, stored.values, convert_labels)
        return Lists(items, stored.offsets, feature.length)
    if isinstance(feature, Tensor):
        tensor = feature._stand_in() if feature.changes_when_read else feature
        column: Column = tensor._from_stored(stored, False)
        return _viewed_as(column, feature.dtype) if feature.dtype.kind == "O" else column
    if isinstance(feature, ClassLabel) and convert_labels:
        return convert_labels(feature, stored)
    return stored_values(feature.storage, stored, convert_labels)


def _viewed_as(strings: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(strings, Lists):
        return Lists(_viewed_as(strings.values, dtype), strings.offsets, strings.length)
    if isinstance(strings, Arrays):
        return Arrays(_viewed_as(np.asarray(strings.values), dtype), strings.shapes, strings.shape)
    if isinstance(strings, pa.Array):
        return strings.view(pa.large_string()) if is_text(dtype) else strings
    return np.asarray(strings).view(dtype)
