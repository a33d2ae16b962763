"""How a window of records crosses from Python into TensorFlow, and becomes batches there."""

from __future__ import annotations

import itertools
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..features.backends import import_tensorflow
from ..features.columns import Column
from ..features.tf_parsing import WIRE_DTYPES, flat_spec, restore_tf
from ..records.payloads import Records
from ..records.value_lists import Kind, Offsets, ValueLists, offsets_of
from .parsers import Parser

# One array for all batches of a window, and where each batch's piece of it begins.
_Pieces: TypeAlias = tuple[NDArray[Any], Offsets]
# The kind of the pieces that hold row splits, and not values.
_SPLITS = None


class Handover(Protocol):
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


def handover_for(parser: Parser, size: int) -> Handover:
    """Only records that recordloom wrote are left to TensorFlow's parser."""
    return _Serialized(parser, size) if parser.trusted else _Decoded(parser, size)


class _Serialized:
    """A matrix with a batch of records in each row, and how many of each row count."""

    def __init__(self, parser: Parser, size: int) -> None:
        tf = import_tensorflow()
        self._features, self._size = parser.features, size
        self.specs: tuple[Any, ...] = (
            tf.TensorSpec([None, None], tf.string),
            tf.TensorSpec([None], tf.int64),
        )

    def arrays(self, window: Records) -> tuple[Any, ...]:
        counts = np.minimum(np.arange(len(window), 0, -self._size), self._size)
        cells = itertools.chain(window, itertools.repeat(b""))
        return np.fromiter(cells, object, len(counts) * counts[0]).reshape(len(counts), -1), counts

    def batches(self, windows: Any) -> Any:
        return windows.unbatch()

    def column(self, batch: tuple[Any, ...], rows: int | None) -> Column:
        records, count = batch
        records = records[:count]
        if rows is not None:
            records = import_tensorflow().ensure_shape(records, [rows])
        return self._features.decode_batch_tf(records, trusted=True)


class _Decoded:
    """Values that were decoded and checked in Python, as `tf.io.parse_example` would give them.

    TensorFlow's parser misreads some legal encodings, and never says which record it refuses.

    A key has one piece in each batch, or two if it is ragged: its values and its row splits. Every
    tensor has a price, so the pieces of one kind cross together, end to end, with their sizes.
    """

    def __init__(self, parser: Parser, size: int) -> None:
        tf = import_tensorflow()
        self._parser, self._size = parser, size
        self._shapes: dict[str, list[int] | None] = {}
        self._groups: dict[Kind | None, list[str]] = {}
        for key, spec in flat_spec(parser.features.root_layout).items():
            self._groups.setdefault(parser.features.stored_kinds[key], []).append(key)
            self._shapes[key] = None if isinstance(spec, tf.io.RaggedFeature) else list(spec.shape)
            if self._shapes[key] is None:
                self._groups.setdefault(_SPLITS, []).append(key)
        self.specs: tuple[Any, ...] = tuple(
            spec
            for kind, keys in self._groups.items()
            for spec in (
                tf.TensorSpec([None], WIRE_DTYPES[kind or Kind.INT64]),
                tf.TensorSpec([None], tf.int64),
                tf.TensorSpec([None, len(keys)], tf.int64),
            )
        )

    def arrays(self, window: Records) -> tuple[Any, ...]:
        lists = self._parser.checked_lists(window)
        bounds = np.append(np.arange(0, len(window), self._size), len(window))
        arrays: list[Any] = []
        for kind, keys in self._groups.items():
            pieces_of = _row_splits if kind is _SPLITS else _values
            arrays += _by_batch([pieces_of(lists[key], bounds) for key in keys])
        return tuple(arrays)

    def batches(self, windows: Any) -> Any:
        tf = import_tensorflow()

        def with_a_row_for_each_batch(*arrays: Any) -> tuple[Any, ...]:
            return tuple(
                (tf.RaggedTensor.from_row_splits(values, splits, validate=False), sizes)
                for values, splits, sizes in zip(*(arrays[at::3] for at in range(3)), strict=True)
            )

        graph = tf.autograph.experimental.do_not_convert
        return windows.map(graph(with_a_row_for_each_batch)).unbatch()

    def column(self, batch: tuple[Any, ...], rows: int | None) -> Column:
        tf = import_tensorflow()
        found: dict[Kind | None, dict[str, Any]] = {}
        for (kind, keys), (values, sizes) in zip(self._groups.items(), batch, strict=True):
            pieces = tf.split(values, sizes, num=len(keys)) if keys[1:] else [values]
            found[kind] = dict(zip(keys, pieces, strict=True))
        parsed = {}
        for key, shape in self._shapes.items():
            values = found[self._parser.features.stored_kinds[key]][key]
            if shape is None:
                splits = found[_SPLITS][key]
                splits = splits if rows is None else tf.ensure_shape(splits, [rows + 1])
                values = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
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


def _by_batch(columns: list[_Pieces]) -> list[NDArray[Any]]:
    """The pieces of all batches end to end, where each batch begins, and each piece's size."""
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
    sizes = np.ascontiguousarray(np.diff(cuts, axis=0))
    return [values, offsets_of(sizes.sum(axis=1)), sizes]
