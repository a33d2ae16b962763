"""Serialized `tf.train.Feature`s to columns. All keys of one kind are decoded in one pass."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..buffers import Bytes, Positions, binary_array, join_ranges, read_at
from .value_lists import Kind, Offsets, ValueLists, offsets_of
from .varints import decode_varints, own_bits, squeeze
from .wire import (
    FIELD_1,
    FIELD_2,
    NonCanonicalEncoding,
    contents_at,
    require,
    split_fields,
    tags_at,
)

# A feature's form is its Kind, or 0 for none. This flag marks bytes that are a list's fields, where
# otherwise they are its packed numbers or its only string.
LISTED = 4
KIND_BITS = 3

# With under 128 bytes, a map's value starts with six bytes that follow from its size and its kind.
_SHORT = 130
_SHORT_HEADERS = np.array(
    [
        int.from_bytes(bytes([FIELD_2, size - 2, 2, size - 4, FIELD_1, size - 6]), "little")
        if 6 <= size < _SHORT
        else 1 << 63
        for size in range(_SHORT + 1)
    ],
    np.uint64,
)
_ALL_BUT_KIND = 0xFFFF_FFE7_FFFF


def read_map_values(data: Bytes, fields: Positions, stops: Positions) -> tuple[Bytes, Positions]:
    """As `read_features`, for the value field of each map entry."""
    words = read_at(data, fields, np.uint64)
    forms: Any = (words.view(np.uint8)[2::8] >> 3) & KIND_BITS
    words &= _ALL_BUT_KIND
    short = words == _SHORT_HEADERS.take(stops - fields, mode="clip")
    short &= forms != 0
    starts = fields + 6
    if not short.all():
        rows = np.flatnonzero(~short)
        fields, stops = fields.take(rows), stops.take(rows)
        begins, ends = contents_at(data, fields)
        require((tags_at(data, fields) == FIELD_2) & (ends == stops), rows)
        try:
            forms[rows], starts[rows] = read_features(data, begins, stops)
        except NonCanonicalEncoding as unusual:
            raise NonCanonicalEncoding(rows[unusual.rows]) from None
    return forms, starts


def read_features(data: Bytes, starts: Positions, stops: Positions) -> tuple[Bytes, Positions]:
    """The form of each Feature, and where its values start. They end where the Feature does."""
    has_kind = starts < stops
    tags = tags_at(data, starts)
    lists, ends = contents_at(data, starts)
    forms = (tags >> 3) * has_kind
    require(~has_kind | ((tags & 0xE7 == 2) & (forms != 0) & (ends == stops)))
    values, ends = contents_at(data, lists)
    single = (tags_at(data, lists) == FIELD_1) & (ends == stops)
    is_bytes = forms == Kind.BYTES.value
    require(single | is_bytes | (lists >= stops))
    forms[is_bytes & ~single] |= LISTED
    return forms, np.where(single, values, np.minimum(lists, stops))


def first_kind(forms: Bytes) -> Kind | None:
    """The kind of the first feature that has one."""
    return Kind(int(forms[(forms != 0).argmax()]) & KIND_BITS) if forms.any() else None


def hold_values(forms: Bytes, starts: Positions, stops: Positions) -> Any:
    """Whether each feature has any value. One empty string has no bytes, and is a value."""
    return (starts < stops) | (forms == Kind.BYTES.value)


def read_columns(
    data: Bytes, kind: Kind, forms: Bytes, starts: Positions, stops: Positions
) -> list[ValueLists]:
    """A column for each row of these tables, whose features have `kind` or none."""
    columns: list[Any] = [None] * len(forms)
    count = forms.shape[1]
    rest = np.arange(len(forms))
    if kind == Kind.INT64 and count:
        rows, values = _single_integers(data, starts, stops)
        offsets = np.tile(np.arange(count + 1), (len(rows), 1))
        for row, row_values, row_offsets in zip(rows.tolist(), values, offsets, strict=True):
            columns[row] = ValueLists(kind, row_values, row_offsets, None, 1)
        if len(rows) == len(forms):
            return columns
        if len(rows):
            rest = np.delete(rest, rows)
            forms, starts, stops = forms[rest], starts[rest], stops[rest]
    present = forms != 0
    try:
        values, offsets = _read_cells(data, kind, forms.ravel(), starts.ravel(), stops.ravel())
    except NonCanonicalEncoding as unusual:
        raise NonCanonicalEncoding(unusual.rows % count) from None
    for row, column in zip(rest.tolist(), _split_rows(kind, values, offsets, present), strict=True):
        columns[row] = column
    return columns


def _single_integers(data: Bytes, starts: Positions, stops: Positions) -> tuple[Positions, Any]:
    """The rows in which every list is one varint that fits a word, and their values."""
    sizes = stops - starts
    largest = sizes.max(axis=1)
    rows = np.flatnonzero((largest <= 8) & (sizes.min(axis=1) > 0))
    if not len(rows):
        return rows, []
    if len(rows) < len(sizes):
        starts, sizes = starts[rows], sizes[rows]
    dtype = np.uint32 if largest[rows].max(initial=0) <= 4 else np.uint64
    words = read_at(data, starts.ravel(), dtype).reshape(starts.shape)
    mask = own_bits(words)
    words &= mask
    whole = np.bitwise_count(mask) >> 3 == sizes.astype(np.uint8)
    single = whole.all(axis=1) & (words.max(axis=1) >> 8 * words.itemsize - 1 == 0)
    if not single.all():
        rows, words = rows[single], words[single]
    return rows, squeeze(words).astype(np.int64)


def _read_cells(
    data: Bytes, kind: Kind, forms: Bytes, starts: Positions, stops: Positions
) -> tuple[Any, Offsets]:
    """The values of all features, and the offset of each feature in them."""
    read = {Kind.BYTES: _read_bytes, Kind.FLOAT: _read_floats, Kind.INT64: _read_integers}[kind]
    if np.count_nonzero(forms) == len(forms):
        return read(data, forms, starts, stops)
    cells = np.flatnonzero(forms != 0)
    try:
        values, offsets = read(data, forms.take(cells), starts.take(cells), stops.take(cells))
    except NonCanonicalEncoding as unusual:
        raise NonCanonicalEncoding(cells[unusual.rows]) from None
    counts = np.zeros(len(forms), np.int64)
    counts[cells] = np.diff(offsets)
    return values, offsets_of(counts)


def _read_floats(data: Bytes, _: Bytes, starts: Positions, stops: Positions) -> tuple[Any, Offsets]:
    joined, offsets = join_ranges(data, starts, stops)
    if np.bitwise_or.reduce(offsets) & 3:
        require((stops - starts) & 3 == 0)
    return joined.view("<f4"), offsets >> 2


def _read_integers(
    data: Bytes, _: Bytes, starts: Positions, stops: Positions
) -> tuple[Any, Offsets]:
    decoded = decode_varints(*join_ranges(data, starts, stops))
    if decoded is None:
        raise NonCanonicalEncoding(np.arange(len(starts)))
    return decoded


def _read_bytes(
    data: Bytes, forms: Bytes, starts: Positions, stops: Positions
) -> tuple[Any, Offsets]:
    listed = np.flatnonzero(forms >= LISTED)
    if not len(listed):
        return binary_array(*join_ranges(data, starts, stops)), np.arange(len(forms) + 1)
    try:
        fields = split_fields(data, starts.take(listed), stops.take(listed))
    except NonCanonicalEncoding as unusual:
        raise NonCanonicalEncoding(listed[unusual.rows]) from None
    counts = np.ones(len(forms), np.int64)
    item_starts, item_stops, counts[listed] = fields.by_owner(len(listed))
    if len(listed) < len(forms):
        in_list = np.repeat(forms >= LISTED, counts)
        starts, stops = np.repeat(starts, counts), np.repeat(stops, counts)
        starts[in_list], stops[in_list] = item_starts, item_stops
        item_starts, item_stops = starts, stops
    return binary_array(*join_ranges(data, item_starts, item_stops)), offsets_of(counts)


def _split_rows(kind: Kind, values: Any, offsets: Offsets, present: Any) -> list[ValueLists]:
    """Cuts the values of a whole table into a column per row."""
    rows, count = present.shape
    if not count:
        return [ValueLists(kind, values[:0], np.zeros(1, np.int64)) for _ in range(rows)]
    bounds = offsets[::count]
    table = np.zeros((rows, count + 1), np.int64)
    np.subtract(offsets[1:].reshape(rows, count), bounds[:-1, None], out=table[:, 1:])
    complete = present.all(axis=1)
    even = complete & (np.diff(table, axis=1) == table[:, 1:2]).all(axis=1)
    widths, ends = table[:, 1].tolist(), bounds.tolist()
    return [
        ValueLists(
            kind,
            values[ends[row] : ends[row + 1]],
            table[row],
            None if is_complete else present[row],
            widths[row] if is_even else None,
        )
        for row, (is_complete, is_even) in enumerate(
            zip(complete.tolist(), even.tolist(), strict=True)
        )
    ]
