"""Running summaries of numbers, and their histograms on bins that all splits share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...pipelines.moments import Moments
from ..render import text_format

_LEAST_BINS, _MOST_BINS = 12, 48
_KEPT_FROM_EACH_ARRAY = 50_000
# A tail is folded into the last bin where it would squeeze the rest into a corner of the chart.
_TAIL = 0.01
_LONGEST_TAIL = 3


class Measure:
    """Numbers, added an array at a time. Only the histogram is made from a part of a large array.

    Attributes:
        count: How many were finite. `low`, `high` and `mean` describe those.
    """

    def __init__(self) -> None:
        self._moments = Moments()
        self.count = self.nans = self.infinities = 0
        self.low: Any = None
        self.high: Any = None
        self.mean = 0.0
        self.kept: list[tuple[NDArray[Any], float]] = []

    def add(self, numbers: ArrayLike) -> None:
        """Takes in real numbers, of any shape."""
        values, moments = np.asarray(numbers).reshape(-1), self._moments
        moments.add(values)
        self.nans, self.infinities = moments.nans.item(), moments.infinities.item()
        if not (count := moments.count.item() - self.count):
            return
        self.count += count
        self.low, self.high = moments.low.item(), moments.high.item()
        self.mean = float(min(max(moments.mean.item(), self.low), self.high))
        if values.dtype.kind not in "iu":
            with np.errstate(invalid="ignore"):
                values = values[np.isfinite(values)].astype(np.float64)
        if count > _KEPT_FROM_EACH_ARRAY:
            values = values[np.random.default_rng(0).integers(count, size=_KEPT_FROM_EACH_ARRAY)]
        self.kept.append((values.copy(), count / len(values)))


def extent(measures: Sequence[Measure]) -> tuple[Any, Any] | None:
    """The least and greatest finite value of all, if there is one."""
    filled = [measure for measure in measures if measure.count]
    return (min(m.low for m in filled), max(m.high for m in filled)) if filled else None


@dataclass(frozen=True)
class Histograms:
    """For each measure, the share of its values in each bin; and the labels of the axis's ends.

    Attributes:
        digits: How many it takes to tell the values apart.
        edges: Where each bin but the first begins. The outer bins take all that lies beyond.
    """

    shares: list[NDArray[np.float64]]
    left: str
    right: str
    digits: int
    edges: list[Any]


def histograms(measures: Sequence[Measure], low: Any, high: Any) -> Histograms:
    """Histograms of `measures`, whose values lie between `low` and `high`."""
    start, stop = _without_tails(measures, low, high)
    is_whole = isinstance(low, int)
    fullest = max(measure.count for measure in measures)
    most = min(max(round(1.5 * fullest**0.5), _LEAST_BINS), _MOST_BINS)
    # Each bin of whole numbers spans equally many, or the chart would look like a comb.
    width = (stop - start) // most + 1 if is_whole else None
    bins = (stop - start) // width + 1 if width else most
    edges = [start + n * width for n in range(1, bins)] if width else _edges(start, stop, bins)
    shares = []
    for measure in measures:
        counts = np.zeros(bins)
        for values, weight in measure.kept:
            inside = values.clip(start, stop)
            if width:
                # Unsigned arithmetic is exact over the whole range of any integer type.
                places = (inside.astype(np.uint64) - np.uint64(start % 2**64)) // np.uint64(width)
            else:
                places = _places(inside, edges)
            counts += weight * np.bincount(np.minimum(places, bins - 1).astype(int), minlength=bins)
        shares.append(counts / max(measure.count, 1))
    digits = next((n for n in range(3, 16) if f"{start:.{n}g}" != f"{stop:.{n}g}"), 16) + 1
    digits = 4 if is_whole else digits
    left = ("≤ " if start > low else "") + text_format.number(start, digits)
    right = ("≥ " if stop < high else "") + text_format.number(stop, digits)
    return Histograms(shares, left, right, digits, edges)


def _edges(start: float, stop: float, bins: int) -> list[float]:
    """Evenly spaced, but short enough to read in a condition."""
    step = stop / bins - start / bins
    decimals = 2 - math.floor(math.log10(step or 1))
    return [round(start + n * (step / 2) + n * (step / 2), decimals) for n in range(1, bins)]


def _places(values: NDArray[Any], edges: list[float]) -> NDArray[Any]:
    """Each value's bin. As in SQL, the 32-bit 0.7 lies on the edge 0.7 and not below it."""
    with np.errstate(over="ignore"):
        is_narrow = (values.astype(np.float32) == values).all()
        return np.searchsorted(np.array(edges, np.float32 if is_narrow else float), values, "right")


def _without_tails(measures: Sequence[Measure], low: Any, high: Any) -> tuple[Any, Any]:
    ends = []
    for measure in measures:
        if measure.count:
            values = np.sort(np.concatenate([values for values, _ in measure.kept]))
            tail = int(len(values) * _TAIL)
            ends += [values[tail].item(), values[-1 - tail].item()]
    start, stop = min(ends), max(ends)
    if start == stop:
        return low, high
    longest = _LONGEST_TAIL * (stop - start)
    return start if start - low > longest else low, stop if high - stop > longest else high
