"""Columns to serialized `tf.train.Example`s.

A record is a row of pieces: its own header, then a header and a payload for each key. A key's
header depends only on the size of its payload, so it is made once per size. One gather then copies
all pieces of all records into place. Keys are handled together, so many cost no more than few.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..buffers import (
    Bytes,
    Pieces,
    Positions,
    binary_array,
    binary_parts,
    join_columns,
    join_pieces,
    take_pieces,
)
from ..errors import ExampleError
from .value_lists import Kind, ValueLists, offsets_of
from .varints import encode_varints, varint, varint_sizes

# Protobuf's limit, less the record's own header.
_LARGEST_FEATURES = (1 << 31) - 7
_ABSENT = -1
# Up to here, a Python loop is done before the column encoder has started.
_FEW_FEATURES = 128
_FEW_ITEMS = 512
# From these sizes on, a call for each key costs less than pooling all payloads in one buffer.
_LONG_PAYLOAD, _LONG_COLUMN = 256, 1 << 18


def encode_examples(columns: Mapping[str, ValueLists], count: int) -> pa.LargeBinaryArray:
    """Serializes `count` Examples, with their keys in sorted order.

    A record's bytes do not depend on the others in its batch.

    Raises:
        ExampleError: A record is larger than protobuf can read.
    """
    if not columns or not count:
        return binary_array(b"\x0a\x00" * count, np.arange(0, 2 * count + 1, 2))
    keys = sorted(columns)
    lists = [columns[key] for key in keys]
    if count * len(keys) <= _FEW_FEATURES:
        items = sum(len(column.values) for column in lists if column.kind != Kind.FLOAT)
        if items <= _FEW_ITEMS:
            return _encode_few(keys, lists, count)
    payloads, bounds, bare_from = _payloads(lists, count)
    sizes = np.diff(bounds, axis=1)
    for row, column in enumerate(lists):
        if column.present is not None:
            sizes[row, ~column.present] = _ABSENT
    headers, header_of = _entry_headers(keys, lists, sizes, bare_from)

    totals = np.diff(headers[1]).take(header_of).sum(axis=0) + np.maximum(sizes, 0).sum(axis=0)
    _check_size(int(totals.max()), int(totals.argmax()))
    prefixes = _field_headers(totals)
    contents = list(zip(payloads, bounds, strict=True))
    if totals.sum() >= len(keys) * max(_LONG_PAYLOAD * count, _LONG_COLUMN):
        entries = zip((take_pieces(*headers, row) for row in header_of), contents, strict=True)
        return binary_array(*join_columns([prefixes, *itertools.chain(*entries)]))
    pieces = _piece_numbers(header_of, len(headers[1]) - 1, sizes != _ABSENT)
    data, _ = join_pieces([prefixes, headers, *contents], pieces)
    return binary_array(data, offsets_of(totals + np.diff(prefixes[1])))


def _piece_numbers(header_of: Positions, headers: int, present: NDArray[np.bool_]) -> Positions:
    """The pieces of all records, numbered through the prefixes, headers and each key's payloads."""
    keys, count = header_of.shape
    pieces = np.empty((count, 1 + 2 * keys), np.int64)
    pieces[:, 0] = np.arange(count)
    np.add(header_of.T, count, out=pieces[:, 1::2])
    np.add(pieces[:, :1], count + headers + np.arange(keys) * count, out=pieces[:, 2::2])
    # An absent key's pieces are empty. Leaving them out pays only if there are many.
    if np.count_nonzero(present) * 4 >= present.size * 3:
        return pieces.ravel()
    needed = np.ones(pieces.shape, np.bool_)
    needed[:, 1::2] = needed[:, 2::2] = present.T
    return pieces.take(np.flatnonzero(needed))


def _check_size(size: int, index: int) -> None:
    if size > _LARGEST_FEATURES:
        raise ExampleError(f"it takes {size:,} bytes, and a record holds 2 GiB", index)


def _encode_few(
    keys: Sequence[str], lists: Sequence[ValueLists], count: int
) -> pa.LargeBinaryArray:
    """The same bytes, one feature at a time."""
    pieces: list[list[Any]] = [[] for _ in range(count)]
    sizes = [0] * count
    for key, column in zip(keys, lists, strict=True):
        name = key.encode()
        name = b"\x0a%b%b\x12" % (varint(len(name)), name)
        for row, fields in enumerate(_list_fields(column)):
            if column.present is None or column.present[row]:
                size = sum(map(len, fields))
                header = b"%c%b" % (column.kind << 3 | 2, varint(size))
                header = name + varint(len(header) + size) + header
                header = b"\x0a" + varint(len(header) + size) + header
                pieces[row] += (header, *fields)
                sizes[row] += len(header) + size
    joined: list[Any] = []
    offsets = [0]
    for row, size in enumerate(sizes):
        _check_size(size, row)
        joined += (header := b"\x0a" + varint(size), *pieces[row])
        offsets.append(offsets[-1] + len(header) + size)
    return binary_array(b"".join(joined), np.array(offsets, np.int64))


def _list_fields(column: ValueLists) -> Iterator[list[Any]]:
    """The pieces of each record's list: a header and a content for each of its fields."""
    rows = itertools.pairwise(column.offsets.tolist())
    contents: Iterator[list[Any]]
    if column.kind == Kind.BYTES:
        data, offsets = binary_parts(column.values)
        items = [data[start:stop] for start, stop in itertools.pairwise(offsets.tolist())]
        contents = (items[start:stop] for start, stop in rows)
    elif column.kind == Kind.FLOAT:
        data = np.ascontiguousarray(column.values, "<f4").view(np.uint8)
        contents = ([data[4 * start : 4 * stop]] if start < stop else [] for start, stop in rows)
    else:
        runs = list(map(varint, column.values.tolist()))
        contents = ([b"".join(runs[start:stop])] if start < stop else [] for start, stop in rows)
    for content in contents:
        yield [piece for item in content for piece in (b"\x0a" + varint(len(item)), item)]


def _payloads(lists: Sequence[ValueLists], count: int) -> tuple[list[Bytes], Positions, Positions]:
    """Serializes the values of each key.

    Returns:
        Each key's bytes; a row per key of each record's offset in them; and per key the least size
        from which a payload is the bare content of one field, whose header is still to be added.
    """
    payloads: list[Any] = [None] * len(lists)
    bounds = np.empty((len(lists), count + 1), np.int64)
    bare_from = np.ones(len(lists), np.int64)
    integers = []
    for row, column in enumerate(lists):
        if column.kind == Kind.INT64:
            bounds[row] = column.offsets
            integers.append(row)
        elif column.kind == Kind.FLOAT:
            payloads[row] = np.ascontiguousarray(column.values, "<f4").view(np.uint8)
            np.multiply(column.offsets, 4, out=bounds[row])
        else:
            data, offsets = binary_parts(column.values)
            expected = 1 if column.present is None else column.present
            if column.width == 1 or (np.diff(column.offsets) == expected).all():
                bare_from[row] = 0
            else:
                data, offsets = join_columns([_field_headers(np.diff(offsets)), (data, offsets)])
                bare_from[row] = np.iinfo(np.int64).max
            payloads[row] = data
            bounds[row] = offsets.take(column.offsets)
    if integers:
        arrays = [lists[row].values for row in integers]
        values = arrays[0]
        if len(arrays) > 1:
            values = np.concatenate(arrays, dtype=np.int64, casting="unsafe")
        rows = bounds[integers]
        rows += offsets_of(rows[:, -1])[:-1, None]
        data, offsets = encode_varints(values, rows.ravel())
        rows = offsets.reshape(rows.shape)
        bounds[integers] = rows - rows[:, :1]
        for row, (start, stop) in zip(integers, rows[:, [0, -1]].tolist(), strict=True):
            payloads[row] = data[start:stop]
    return payloads, bounds, bare_from


def _field_headers(sizes: Positions) -> Pieces:
    """The tag and length of a field 1 of each size."""
    fields = np.full((len(sizes), 2), 0x0A, np.int64)
    fields[:, 1] = sizes
    return encode_varints(fields.ravel(), np.arange(0, fields.size + 1, 2))


def _entry_headers(
    keys: Sequence[str], lists: Sequence[ValueLists], sizes: Positions, bare_from: Positions
) -> tuple[Pieces, Positions]:
    """What precedes each payload in its map entry, and which header each key and record takes."""
    # A key has a header for every size in its range or, if that is more, for every record.
    count = sizes.shape[1]
    least = sizes.min(axis=1)
    spans = np.minimum(sizes.max(axis=1) - least + 1, count)
    firsts = offsets_of(spans)
    header_of = sizes + (firsts[:-1] - least)[:, None]
    key = np.repeat(np.arange(len(keys)), spans)
    size = np.arange(len(key)) + (least - firsts[:-1])[key]
    if len(varied := np.flatnonzero(spans == count)):
        header_of[varied] = own = firsts[varied, None] + np.arange(count)
        size[own] = sizes[varied]

    names = [name.encode() for name in keys]
    name_offsets = offsets_of(np.array([len(name) for name in names]))
    name_size = np.diff(name_offsets)[key]
    bare = size >= bare_from[key]
    list_size = np.where(bare, _field_size(size), np.maximum(size, 0))
    feature_size = _field_size(list_size)
    # Tags are varints too, so all but the key's text is one run of varints.
    fields: NDArray[np.int64] = np.full((len(key), 10), 0x0A, np.int64)
    fields[:, 1] = _field_size(name_size) + _field_size(feature_size)
    fields[:, 3] = name_size
    fields[:, 4] = 0x12
    fields[:, 5] = feature_size
    fields[:, 6] = np.array([column.kind << 3 | 2 for column in lists])[key]
    fields[:, 7] = list_size
    fields[:, 9] = np.maximum(size, 0)
    # Each row is cut into what precedes the key's text, what follows it, and what goes unused.
    present = size != _ABSENT
    cuts = np.zeros(3 * len(key) + 1, np.int64)
    cuts[::3] = np.arange(0, fields.size + 1, 10)
    cuts[1::3] = cuts[:-1:3] + 4 * present
    cuts[2::3] = cuts[:-1:3] + 8 * present + 2 * bare
    runs = encode_varints(fields.ravel(), cuts)
    pieces = np.arange(3 * len(key)).reshape(-1, 3)
    pieces[:, 2] = pieces[:, 1]
    pieces[:, 1] = np.where(present, pieces.size + key, pieces[:, 0])
    text = np.frombuffer(b"".join(names), np.uint8)
    data, offsets = join_pieces([runs, (text, name_offsets)], pieces.ravel())
    return (data, offsets[::3].copy()), header_of


def _field_size(sizes: Positions) -> Positions:
    return sizes + varint_sizes(sizes) + 1
