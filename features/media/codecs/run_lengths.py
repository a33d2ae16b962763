"""COCO's run-length masks. Runs go down the columns, and start with one outside the mask."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_BITS = 40


def runs_in(mask: NDArray[Any]) -> list[int]:
    """The runs of a mask of booleans.

    >>> runs_in(np.array([[False, True, False], [True, False, False]]))
    [1, 2, 3]
    """
    edges = np.flatnonzero(np.diff(mask.ravel(order="F"), prepend=False))
    return list(np.diff(edges, prepend=0, append=mask.size).tolist())


def unpacked_runs(text: bytes) -> list[int]:
    """The runs in COCO's text form, or none if it is not that.

    A character, less 48, holds five bits of a signed number, lowest first, and a sixth bit if more
    follow. From the fourth run on, the number is the change from the run two before.

    >>> unpacked_runs(b"X132O")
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
