"""Walking protobuf's length-delimited fields in many messages at once.

Only the plain encoding is understood here. Anything else, whether legal or not, raises
`NonCanonicalEncoding`, and protobuf then judges those records.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..buffers import Bytes, Positions, read_at
from ..errors import MismatchError, RecordError
from ..record_batch import Records
from . import protos
from .varints import own_bits, squeeze

FIELD_1 = 0x0A
FIELD_2 = 0x12

# A step of all cursors costs about as much as this many single steps in Python.
_FEW_CURSORS = 24
_TOO_FAR = 1 << 40
_T = TypeVar("_T")


class NonCanonicalEncoding(Exception):
    """Some messages are not plainly encoded, or do not hold what was asked for.

    Attributes:
        rows: Which ones. Each caller renumbers them, until they count records.
        error: What is wrong, should the same happen with the plain encoding.
    """

    def __init__(self, rows: Positions, error: RecordError | None = None) -> None:
        self.rows = rows
        self.error = error


def require(ok: NDArray[np.bool_], rows: Positions | None = None) -> None:
    """Raises `NonCanonicalEncoding` for the positions, or the `rows`, that are not `ok`."""
    if np.count_nonzero(ok) < len(ok):
        raise NonCanonicalEncoding(np.flatnonzero(~ok) if rows is None else rows[~ok])


def decode_plainly(
    records: Records, name: str, strict: bool, decode: Callable[[Records], _T]
) -> _T:
    """Calls `decode`, having protobuf rewrite the records that it finds unusual, then all."""
    try:
        try:
            return decode(records)
        except NonCanonicalEncoding as unusual:
            rows = np.unique(unusual.rows)
        try:
            return decode(protos.rewrite(records, rows, name, strict))
        except NonCanonicalEncoding:
            rows = np.arange(len(records))
        try:
            return decode(protos.rewrite(records, rows, name, strict))
        except NonCanonicalEncoding as unusual:
            error = unusual.error or MismatchError(f"it is not a valid tf.train.{name}")
            error.index = int(unusual.rows.min())
            raise error from None
    except RecordError as error:
        raise records.locate(error) from None


def tags_at(data: Bytes, positions: Positions) -> Bytes:
    """The byte at each position. Past the end it is arbitrary."""
    return data.take(positions, mode="clip")


def contents_at(data: Bytes, positions: Positions) -> tuple[Positions, Positions]:
    """The start and stop of the content of the field at each position.

    The caller checks the tag, and that the stop lies inside the enclosing message.
    """
    first = data[1:].take(positions, mode="clip")
    starts = positions + 2
    stops = starts + first
    if not len(long := (first >= 0x80).nonzero()[0]):
        return starts, stops
    second = data.take(starts[long], mode="clip")
    starts[long] += 1
    # The first byte's continuation bit has been counted as 128.
    stops[long] += (second.astype(np.int64) << 7) - 127
    if len(long := long[second >= 0x80]):
        at = positions.take(long) + 1
        words = read_at(data, at, np.uint64)
        mask = own_bits(words)
        words &= mask
        widths = np.bitwise_count(mask) >> 3
        sizes = squeeze(words).view(np.int64)
        sizes[widths > 5] = _TOO_FAR
        at += widths
        starts[long], stops[long] = at, at + sizes
    return starts, stops


class Fields(NamedTuple):
    """The fields of several messages: every message's first, then every second, and so on.

    Attributes:
        starts: The first byte of each field's content.
        stops: The byte after its last.
        owners: The message that it is in.
        ranks: Its position in that message, or None if all messages have equally many fields.
    """

    starts: Positions
    stops: Positions
    owners: Positions
    ranks: Positions | None

    def by_owner(self, count: int) -> tuple[Positions, Positions, Positions]:
        """The starts and stops message by message, and the number of fields of each message."""
        counts = np.bincount(self.owners, minlength=count)
        if self.ranks is None:
            shape = (len(self.starts) // max(count, 1), count)
            return self.starts.reshape(shape).T.ravel(), self.stops.reshape(shape).T.ravel(), counts
        places = (np.cumsum(counts) - counts).take(self.owners) + self.ranks
        starts, stops = np.empty_like(self.starts), np.empty_like(self.stops)
        starts[places], stops[places] = self.starts, self.stops
        return starts, stops, counts


def split_fields(data: Bytes, starts: Positions, stops: Positions) -> Fields:
    """Splits messages that consist of a repeated field 1, with one cursor for each."""
    owners = np.flatnonzero(starts < stops)
    at, ends = starts.take(owners), stops.take(owners)
    steps: list[tuple[Any, ...]] = []
    bad = [owners[:0]]
    while len(at) >= _FEW_CURSORS:
        tags = tags_at(data, at)
        begins, at = contents_at(data, at)
        steps.append((tags, begins, at, owners))
        more = at < ends
        if np.count_nonzero(more) < len(more):
            bad.append(owners[at > ends])
            keep = np.flatnonzero(more)
            at, ends, owners = at.take(keep), ends.take(keep), owners.take(keep)
    widths = [len(step[0]) for step in steps]
    *last, last_ranks = _split_singly(data, at, ends, owners)
    tags, begins, at, owners = map(np.concatenate, zip(*steps, last, strict=True))
    if (wrong := tags != FIELD_1).any():
        bad.append(owners[wrong])
    if len(rows := np.concatenate(bad)):
        raise NonCanonicalEncoding(rows)
    if not len(last_ranks) and all(width == len(starts) for width in widths):
        return Fields(begins, at, owners, None)
    if not steps and (last_ranks.max() + 1) * len(starts) == len(last_ranks):
        begins, at, owners = (a.reshape(len(starts), -1).T.ravel() for a in (begins, at, owners))
        return Fields(begins, at, owners, None)
    ranks = np.repeat(np.arange(len(steps)), widths)
    return Fields(begins, at, owners, np.concatenate([ranks, last_ranks + len(steps)]))


def _split_singly(
    data: Bytes, cursors: Positions, ends: Positions, owners: Positions
) -> tuple[Bytes, Positions, Positions, Positions, Positions]:
    """The tag, start, stop, owner and rank of each field. The tag is 0 for a malformed one."""
    view = data.data
    starts: list[int] = []
    stops: list[int] = []
    counts, broken = [], []
    for at, end in zip(cursors.tolist(), ends.tolist(), strict=True):
        before = len(starts)
        while at + 1 < end and view[at] == FIELD_1:
            size = view[at + 1]
            at += 2
            shift = 7
            while view[at - 1] > 0x7F and at < end and shift < 35:
                size += (view[at] - 1) << shift  # The 1 cancels the last continuation bit.
                at += 1
                shift += 7
            starts.append(at)
            at += _TOO_FAR if view[at - 1] > 0x7F else size
            stops.append(at)
        if at != end:
            broken.append(len(starts))
            starts.append(end)
            stops.append(end)
        counts.append(len(starts) - before)
    tags = np.full(len(starts), FIELD_1, np.uint8)
    tags[broken] = 0
    repeats = np.array(counts, np.int64)
    ranks = np.arange(len(starts)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    bounds = np.array([starts, stops], np.int64)
    return tags, bounds[0], bounds[1], np.repeat(owners, repeats), ranks
