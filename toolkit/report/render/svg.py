"""The paths of the page's SVG charts, each drawn in a square of 100 that the page stretches."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

# A bin with any value in it stays visible beside the tallest.
_LOWEST_BAR = 4
_WIDEST_BAR = 7
_WAVEFORM_COLUMNS = 100


def bars(shares: NDArray[np.float64]) -> str:
    """A bar for each share that is not zero, scaled to the tallest.

    >>> bars(np.array([0.25, 0.0, 0.5]))
    'M0 100v-50h7v50zM93 100v-100h7v100z'
    """
    width = min(86 / len(shares), _WIDEST_BAR)
    # The outer bars touch the ends of the axis, which are labelled.
    step = (100 - width) / max(len(shares) - 1, 1)
    heights = np.maximum((shares / (shares.max() or 1) * 100).round(), _LOWEST_BAR).tolist()
    return "".join(
        f"M{at * step:.3g} 100v-{heights[at]:g}h{width:.2g}v{heights[at]:g}z"
        for at in np.flatnonzero(shares).tolist()
    )


def waveform(samples: NDArray[np.float64]) -> str:
    """A stroke from the lowest to the highest sample of each stretch, scaled to the peak."""
    pieces = np.array_split(samples, min(_WAVEFORM_COLUMNS, len(samples)))
    scale = 48 / (np.abs(samples).max() or 1)
    return "".join(
        f"M{(at + 0.5) * 100 / len(pieces):.3g} {49.5 - piece.max() * scale:.3g}"
        f"V{50.5 - piece.min() * scale:.3g}"
        for at, piece in enumerate(pieces)
    )
