"""COCO's run-length masks. Runs go down the columns, and start with one outside the mask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .pictures import centres

_MOST_BITS = 40


def runs_of(value: Any) -> list[int]:
    """The runs in a packed text, an array or one number."""
    if isinstance(value, str | bytes):
        return _unpacked(value.encode() if isinstance(value, str) else value)
    return list(np.ravel(value).tolist())


def _unpacked(text: bytes) -> list[int]:
    """The runs in COCO's text form, or none if it is not that.

    A character, less 48, holds five bits of a signed number, lowest first, and a sixth bit if more
    follow. From the fourth run on, the number is the change from the run two before.

    >>> _unpacked(b"X132O")
    [40, 3, 2, 2]
    """
    runs: list[int] = []
    number = bits = 0
    for character in text:
        more, digit = divmod(character - 48, 32)
        if more not in (0, 1) or bits >= _MOST_BITS:
            return []
        number, bits = number | digit << bits, bits + 5
        if not more:
            number -= (digit >= 16) << bits
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = bits = 0
    return [] if bits else runs


def mask_of(
    runs: Sequence[int], height: int, width: int, size: tuple[int, int]
) -> NDArray[Any] | None:
    """The mask at the width and height `size`, or None if the runs are not those of the picture.

    >>> mask_of([1, 2, 3], 2, 3, (3, 2)).astype(int).tolist()
    [[0, 1, 0], [1, 0, 0]]
    """
    if sum(runs) != height * width or min(runs) < 0:
        return None
    positions = centres(width, size[0]) * height + centres(height, size[1])[:, None]
    inside: NDArray[Any] = np.searchsorted(np.cumsum(runs), positions, side="right") % 2 == 1
    return inside
