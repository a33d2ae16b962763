"""How a window of records crosses from Python into TensorFlow, and becomes batches there."""

from __future__ import annotations

import itertools
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ....features.columns.backends import import_tensorflow
from ....features.columns.types import Column, Lists
from ....features.media.tf.precheck_images import ImagePrecheck
from ....features.tf.parse import WIRE_DTYPES, flat_shapes, restore_tf
from ....records.errors import RecordError
from ....records.example.value_lists import Kind, Offsets, ValueLists, offsets_of
from ....records.record_batch import Records
from ...parsers.parser import Parser

# One array for all batches of a window, and where each batch's piece of it begins.
_Pieces: TypeAlias = tuple[NDArray[Any], Offsets]
# The kind of the pieces that hold row splits, and not values.
_SPLITS = None


class Transport(Protocol):
    """Takes windows across, in batches of `size` records but for the last.

    Attributes:
        specs: The `tf.TensorSpec` of each of a window's arrays.
    """

    specs: tuple[Any, ...]

    def arrays(self, window: Records) -> tuple[Any, ...]:
        """A window as NumPy arrays."""

    def batches(self, windows: Any) -> Any:
        """From a dataset of those arrays, one with an element for each batch."""

    def column(self, batch: tuple[Any, ...], rows: int | None) -> Column:
        """The TensorFlow column of such an element, which has `rows` records if that is known."""


def transport_for(parser: Parser, size: int, *, small_records: bool) -> Transport:
    """Only records that recordloom wrote are left to TensorFlow's parser."""
    if not parser.trusted:
        return _Decoded(parser, size)
    return _Joined(parser, size) if small_records else _Separate(parser, size)


def parsed_column(parser: Parser, records: Any, rows: int | None) -> Column:
    """The column of a vector of records that recordloom wrote."""
    if rows is not None:
        records = import_tensorflow().ensure_shape(records, [rows])
    return parser.features.decode_batch_tf(records, trusted=True)


class _Separate:
    """A matrix with a batch of records in each row, and how many of each row count."""

    def __init__(self, parser: Parser, size: int) -> None:
        tf = import_tensorflow()
        self._parser, self._size = parser, size
        self.specs: tuple[Any, ...] = (
            tf.TensorSpec([None, None], tf.string),
            tf.TensorSpec([None], tf.int64),
        )

    def arrays(self, window: Records) -> tuple[Any, ...]:
        return _in_rows(np.fromiter(window, object, len(window)), self._size, b"")

    def batches(self, windows: Any) -> Any:
        return windows.unbatch()

    def column(self, batch: tuple[Any, ...], rows: int | None) -> Column:
        records, count = batch
        return parsed_column(self._parser, records[:count], rows)


class _Joined:
    """A string for each batch, and a matrix of lengths by which the graph cuts it into records.

    That copies each byte once more, and saves making a Python object of each record.
    """

    def __init__(self, parser: Parser, size: int) -> None:
        tf = import_tensorflow()
        self._parser, self._size = parser, size
        self.specs: tuple[Any, ...] = (
            tf.TensorSpec([None], tf.string),
            tf.TensorSpec([None, None], tf.int64),
            tf.TensorSpec([None], tf.int64),
        )

    def arrays(self, window: Records) -> tuple[Any, ...]:
        packed = window.copy()
        starts = packed.starts[:: self._size]
        batches = Records(packed.data, starts, np.append(starts[1:], packed.stops[-1]))
        return np.fromiter(batches, object, len(batches)), *_in_rows(window.lengths, self._size, 0)

    def batches(self, windows: Any) -> Any:
        return windows.unbatch()

    def column(self, batch: tuple[Any, ...], rows: int | None) -> Column:
        tf = import_tensorflow()
        joined, lengths, count = batch
        lengths = lengths[:count]
        records = tf.strings.substr(joined, tf.cumsum(lengths, exclusive=True), lengths)
        return parsed_column(self._parser, records, rows)


def _in_rows(cells: NDArray[Any], size: int, filler: Any) -> tuple[NDArray[Any], Offsets]:
    """A matrix with `size` cells in a row, and how many of each row are not filler."""
    counts = np.minimum(np.arange(len(cells), 0, -size), size)
    matrix = np.full((len(counts), counts[0]), filler, cells.dtype)
    matrix.reshape(-1)[: len(cells)] = cells
    return matrix, counts


class _Decoded:
    """Values that were decoded and checked in Python, as `parse_flat` would give them.

    TensorFlow's parser misreads some legal encodings, and never says which record it refuses.

    A key has one piece in each batch, or two if it is ragged: its values and its row splits. Every
    tensor has a price, so the pieces of one kind cross together, end to end. A table has a row
    for each batch, which says where its pieces are.
    """

    def __init__(self, parser: Parser, size: int) -> None:
        tf = import_tensorflow()
        self._parser, self._size = parser, size
        self._screen = ImagePrecheck(parser.features)
        self._shapes = flat_shapes(parser.features.root_layout)
        self._groups: dict[Kind | None, list[str]] = {}
        for key, shape in self._shapes.items():
            self._groups.setdefault(parser.features.stored_kinds[key], []).append(key)
            if shape is None:
                self._groups.setdefault(_SPLITS, []).append(key)
        self.specs: tuple[Any, ...] = (
            *(tf.TensorSpec([None], WIRE_DTYPES[kind or Kind.INT64]) for kind in self._groups),
            tf.TensorSpec([None, sum(len(keys) + 2 for keys in self._groups.values())], tf.int64),
        )

    def arrays(self, window: Records) -> tuple[Any, ...]:
        lists = self._parser.checked_lists(window)
        try:
            lists = self._screen.passed(lists)
        except RecordError as error:
            raise window.locate(error) from error.__cause__
        bounds = np.append(np.arange(0, len(window), self._size), len(window))
        joined = (
            _by_batch([(_values if kind else _row_splits)(lists[key], bounds) for key in keys])
            for kind, keys in self._groups.items()
        )
        values, tables = zip(*joined, strict=True)
        return *values, np.hstack(tables)

    def batches(self, windows: Any) -> Any:
        tf = import_tensorflow()

        def with_each_row(*arrays: Any) -> Any:
            # Every batch shares the window's tensors, and copies only its own part.
            shared = tf.data.Dataset.from_tensors(arrays[:-1]).repeat()
            return tf.data.Dataset.zip(tf.data.Dataset.from_tensor_slices(arrays[-1]), shared)

        return windows.flat_map(tf.autograph.experimental.do_not_convert(with_each_row))

    def column(self, batch: tuple[Any, ...], rows: int | None) -> Column:
        tf = import_tensorflow()
        row, shared = batch
        fields = tf.split(row, [n for keys in self._groups.values() for n in (1, 1, len(keys))])
        found: dict[Kind | None, dict[str, Any]] = {}
        for at, (kind, keys) in enumerate(self._groups.items()):
            start, total, sizes = fields[3 * at : 3 * at + 3]
            values = tf.slice(shared[at], start, total)
            pieces = tf.split(values, sizes, num=len(keys)) if keys[1:] else [values]
            found[kind] = dict(zip(keys, pieces, strict=True))
        parsed = {}
        for key, shape in self._shapes.items():
            values = found[self._parser.features.stored_kinds[key]][key]
            if shape is None:
                splits = found[_SPLITS][key]
                splits = splits if rows is None else tf.ensure_shape(splits, [rows + 1])
                values = Lists(values, splits)
            elif shape or rows:
                values = tf.reshape(values, [rows or -1, *shape])
            parsed[key] = values
        features = self._parser.features
        return features.from_stored(restore_tf(features.root_layout, parsed, trusted=True), tf=True)


def _values(lists: ValueLists, bounds: Offsets) -> _Pieces:
    values = lists.values
    if lists.kind is Kind.BYTES:
        values = np.fromiter(values.to_pylist(), object, len(values))
    return values, lists.offsets[bounds]


def _row_splits(lists: ValueLists, bounds: Offsets) -> _Pieces:
    """The offsets of each batch, counted from its own start."""
    offsets = lists.offsets
    batches = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds) + 1)
    splits = offsets[np.arange(len(batches)) - batches] - offsets[bounds][batches]
    return splits, bounds + np.arange(len(bounds))


def _by_batch(columns: list[_Pieces]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The pieces of all batches end to end; and each batch's start, size, and sizes of pieces."""
    cuts = np.array([cuts for _, cuts in columns], np.int64).T
    if len(columns) > 1:
        values = np.concatenate(
            [
                column[start:stop]
                for starts, stops in itertools.pairwise(cuts.tolist())
                for (column, _), start, stop in zip(columns, starts, stops, strict=True)
            ]
        )
    else:
        values = columns[0][0]
    sizes = np.diff(cuts, axis=0)
    totals = sizes.sum(axis=1)
    return values, np.column_stack([offsets_of(totals)[:-1], totals, sizes])
