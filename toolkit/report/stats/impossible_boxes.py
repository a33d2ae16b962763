"""Boxes that no picture can have, as hand-made records often hold."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...features.columns.types import Arrays, Column, Lists
from ...features.label_map import LABEL_KEY
from ..render.image_annotations import BoxSource, corners_of
from .feature_stats import flat
from .fields import Field, Kind, values_of

# Under other names, four corners may as well be pixels.
_FRACTIONS = "image/object/bbox/xmin"

UNEVEN = "Examples whose lists of corners differ in length"
MISLABELLED = "Examples without one label for each box"
REVERSED = "Boxes that end before they start"
OUTSIDE = "Boxes with a corner outside 0 to 1, the image's edges"


def faults_of(source: BoxSource, columns: Column, count: int) -> Counter[tuple[str, str]]:
    """By the boxes' path and by fault, how often it occurs in the column of `count` examples."""
    first, faults = source.fields[0], Counter[str]()
    values = [flat(values_of(field, columns, count).values) for field in source.fields]
    if first.kind is Kind.BOX:
        path, (corners, is_relative) = first.path, corners_of(first.feature, values[0])
    else:
        path, is_relative = first.path.rpartition("/")[0] or first.path, first.path == _FRACTIONS
        lengths = [_lengths(field, columns, count) for field in source.fields]
        is_even = (np.array(lengths) == lengths[0]).all(axis=0)
        faults[UNEVEN] = int((~is_even).sum())
        for label in (each for each in source.labels if each.path == LABEL_KEY):
            unlike = is_even & (_lengths(label, columns, count) != lengths[0])
            faults[MISLABELLED] = int(unlike.sum())
        kept = (each[np.repeat(is_even, n)] for each, n in zip(values, lengths, strict=True))
        corners = np.stack(list(kept), axis=1)
    faults[REVERSED] = _count(corners[:, 2:] < corners[:, :2])
    if is_relative:
        faults[OUTSIDE] = _count((corners < 0) | (corners > 1))
    return Counter({(path, fault): number for fault, number in faults.items() if number})


def _count(wrong: NDArray[np.bool_]) -> int:
    return int(wrong.any(axis=1).sum())


def _lengths(field: Field, columns: Column, count: int) -> NDArray[Any]:
    """How many numbers each example has."""
    found = values_of(field, columns, count)
    sizes: Any = flat(found.values).size // max(len(found.places), 1)
    if isinstance(found.values, Arrays):
        sizes = found.values.shapes.prod(axis=1)
    elif isinstance(found.values, Lists):
        offsets = found.values.offsets
        sizes = np.diff(offsets) * (flat(found.values).size // max(offsets[-1], 1))
    weights = np.broadcast_to(sizes, len(found.places))
    return np.bincount(found.places[:, 0], weights, count).astype(np.int64)
