"""Boxes in any format as corners."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import features as F

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def corners_of(feature: F.BBoxFeature, values: Any) -> tuple[NDArray[np.float64], bool]:
    """Rows of xmin, ymin, xmax and ymax, and whether they are fractions of the image.

    >>> corners_of(F.BBoxFeature(bbox_format="XYWH"), [[10, 20, 5, 5]])
    (array([[10., 20., 15., 25.]]), False)
    """
    assert feature.fields is not None and feature.bbox_format is not None
    named = dict(zip(feature.fields, np.asarray(values, np.float64).reshape(-1, 4).T, strict=True))
    if "width" in named:
        with np.errstate(invalid="ignore"):
            named["xmax"] = named["xmin"] + named["width"]
            named["ymax"] = named["ymin"] + named["height"]
    corners = np.stack([named[corner] for corner in CORNERS], axis=1)
    return corners, feature.bbox_format.value.startswith("REL_")
