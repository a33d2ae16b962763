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
    codec = import_extra("pycocotools.mask", "coco")
    runs: Any = entry.get("rle") or entry.get("packed_rle")
    # The library takes a list of four numbers for a box.
    outlines = [each for each in entry.get("polygons") or () if len(each) >= _LEAST_NUMBERS]
    if runs is None and not outlines:
        raise ValueError("it has only a box, and no polygon or run lengths")
    if runs is None:
        if np.abs(np.concatenate(outlines)).max() > 4 * max(height, width):
            raise ValueError("its polygon lies far outside the picture")
        runs = codec.merge(codec.frPyObjects(outlines, height, width))
    elif runs.get("size") != [height, width]:
        raise ValueError(f"its run lengths are for {runs.get('size')}, not {[height, width]}")
    else:
        is_packed = isinstance(runs["counts"], str)
        counts = unpacked_runs(runs["counts"].encode()) if is_packed else runs["counts"]
        # The library trusts the runs to fill the picture.
        if sum(counts) != height * width or min(counts) < 0:
            raise ValueError(f"its run lengths do not add up to {height} x {width} pixels")
        runs = codec.frPyObjects(runs | {"counts": counts}, height, width)
    return np.asarray(codec.decode(runs), np.uint8)
