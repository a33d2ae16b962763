"""Drawing each object's mask, from its outlines or its run lengths."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....features.media.codecs.run_lengths import unpacked_runs
from ....records.optional_imports import import_extra
from .reader import Entry

_LEAST_NUMBERS = 6


def mask_of(entry: Entry, height: int, width: int) -> NDArray[np.uint8]:
    """1 inside one of an example's `objects` and 0 elsewhere, as COCO's own tools draw it.

    Raises:
        ValueError: The object has no segmentation, or one for a picture of another size.
    """
    runs: Any = entry.get("rle") or entry.get("packed_rle") or _drawn(entry, height, width)
    if runs.get("size") != [height, width]:
        raise ValueError(f"its run lengths are for {runs.get('size')}, not {[height, width]}")
    counts = runs.get("counts") or []
    counts = unpacked_runs(counts.encode()) if isinstance(counts, str) else counts
    if sum(counts) != height * width or min(counts) < 0:
        raise ValueError(f"its run lengths do not add up to {height} x {width} pixels")
    inside = (np.arange(len(counts)) % 2).astype(np.uint8)
    return np.repeat(inside, counts).reshape((height, width), order="F")


def _drawn(entry: Entry, height: int, width: int) -> Entry:
    """The run lengths of an object's polygons."""
    # The library takes a list of four numbers for a box.
    outlines = [each for each in entry.get("polygons") or () if len(each) >= _LEAST_NUMBERS]
    if not outlines:
        raise ValueError("it has only a box, and no polygon or run lengths")
    # Its work and memory grow with the length of an outline.
    if not np.abs(np.concatenate(outlines)).max() <= 4 * max(height, width):
        raise ValueError("its polygon lies far outside the image")
    codec = import_extra("pycocotools.mask", "coco")
    counts = codec.merge(codec.frPyObjects(outlines, height, width))["counts"]
    return {"size": [height, width], "counts": counts.decode()}
