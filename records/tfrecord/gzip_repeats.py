"""Records that a damaged compressed stream makes up.

Deflate stores most bytes as a reference to earlier ones. A damaged reference can copy a whole
earlier record, checksums included, so near such damage a checksum does not vouch for a repeat.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator

from ..record_batch import Records
from .frames import FRAME_OVERHEAD
from .resync import Damage

# How far back deflate can refer.
_REACH = 32 << 10


class _Recent:
    """The records within reach of a reference."""

    def __init__(self) -> None:
        self._offsets: collections.OrderedDict[bytes, int] = collections.OrderedDict()

    def repeats(self, block: Records) -> list[int]:
        """Takes in a block, and gives its rows that equal a record shortly before them."""
        assert block.origins is not None
        rows, seen = [], self._offsets
        places = zip(block, block.origins.places[:, 2].tolist(), strict=True)
        for row, (payload, offset) in enumerate(places):
            while seen and next(iter(seen.values())) < offset - _REACH:
                seen.popitem(last=False)
            if seen.pop(payload, None) is not None:
                rows.append(row)
            seen[payload] = offset
        return rows


def without_replays(
    items: Iterator[Records | Damage], last_fault: Callable[[], int]
) -> Iterator[Records | Damage]:
    """Turns into damage each repeat from the last record before the first damage on.

    A file that has repeats before that keeps them all.

    Args:
        items: What a `Scanner` finds in a compressed file.
        last_fault: Gives the offset up to which the decompressed bytes are in doubt.
    """
    earlier = held = Records.of([])
    for item in items:
        if isinstance(item, Damage):
            break
        yield from [held] if len(held) else []
        earlier, held = held, item
    else:
        yield from [held] if len(held) else []
        return
    recent = _Recent()
    before = Records.concat([earlier, held])[-2 * _REACH // FRAME_OVERHEAD :]
    repeats = recent.repeats(before) if len(before) else []
    doubt_ends = last_fault() if repeats in ([], [len(before) - 1]) else 0
    yield from _split(held, [len(held) - 1] if repeats else [], doubt_ends)
    yield item
    for item in items:
        if isinstance(item, Damage) or not doubt_ends:
            yield item
        else:
            yield from _split(item, recent.repeats(item), doubt_ends)


def _split(block: Records, repeats: list[int], doubt_ends: int) -> Iterator[Records | Damage]:
    start = 0
    for row in repeats:
        assert block.origins is not None
        _, number, offset = block.origins.places[row].tolist()
        if offset >= doubt_ends:
            break
        if start < row:
            yield block[start:row]
        reason = "the record repeats an earlier one, which damage to a compressed stream can cause"
        size = len(block[row]) + FRAME_OVERHEAD
        yield Damage(block.origins.files[0], number, offset, size, reason)
        start = row + 1
    if start < len(block):
        yield block[start:]
