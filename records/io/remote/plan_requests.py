"""Which requests to make for some ranges of an object."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...buffers import Positions

# Larger reads are cut into requests of this size, which overlap.
REQUEST_BYTES = 4 << 20
# As many bytes as can be read in the time that another request takes.
_WIDEST_GAP = 256 << 10
# Runs of this size are worth a request each.
_LARGE_RUN_BYTES = 32 << 10
# The share of unwanted bytes that a random read may add, to make fewer requests.
_SPARE_SHARE = 0.25


class Request(NamedTuple):
    """Bytes `start` to `stop` of an object, of which `parts` are wanted, or all if it is None."""

    start: int
    stop: int
    parts: tuple[Positions, Positions] | None


def plan_requests(starts: Positions, stops: Positions, in_order: bool) -> Iterator[Request]:
    """The requests for ascending ranges that do not overlap.

    Args:
        in_order: The reader is on its way through the object. It comes by each gap only once, so
            it can afford to read them all. A shuffled one would pay for them again and again.
    """
    starts, stops = _joined(starts, stops)
    gaps, wanted = starts[1:] - stops[:-1], int((stops - starts).sum())
    bridged = (gaps <= _WIDEST_GAP) & (wanted < len(starts) * _LARGE_RUN_BYTES)
    if not in_order:
        by_width = np.argsort(gaps, kind="stable")
        bridged[by_width[np.cumsum(gaps[by_width]) > _SPARE_SHARE * wanted]] = False
    bridged &= starts[:-1] // REQUEST_BYTES == (stops[1:] - 1) // REQUEST_BYTES
    firsts = [0, *(np.flatnonzero(~bridged) + 1).tolist()]
    for first, end in zip(firsts, [*firsts[1:], len(starts)], strict=True):
        start, stop = starts.item(first), stops.item(end - 1)
        if end - first > 1:
            lows, highs = starts[first:end] - start, stops[first:end] - start
            yield Request(start, stop, (lows, highs))
        else:
            # A record a little larger than a request is not worth two.
            step = -((start - stop) // max((stop - start) // REQUEST_BYTES, 1))
            for low in range(start, stop, step or 1):
                yield Request(low, min(low + step, stop), None)


def _joined(starts: Positions, stops: Positions) -> tuple[Positions, Positions]:
    apart = starts[1:] > stops[:-1]
    return starts[np.append(True, apart)], stops[np.append(apart, True)]
