"""How a window of records crosses from Python into TensorFlow, and becomes batches there.

Records are decoded and checked in Python. TensorFlow's parser is slower, misreads some legal
encodings, and never says which record it refuses.
"""

from __future__ import annotations

import abc
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....features.columns.backends import import_tensorflow
from ....features.columns.types import Column, Lists, Masked, dense
from ....features.media.tf.decode_image import prechecked
from ....features.media.tf.precheck_images import decoded_sizes, plain_images, precheck
from ....features.schema.layout import Group, Leaf, Maybe, Node, Repeated
from ....features.tf.parse import tf_dtype
from ....records.errors import RecordError
from ....records.example.value_lists import Offsets, offsets_of, row_of
from ....records.record_batch import Records
from ...feature_paths import overlaps
from ...order.read_plan import Plan
from ...steps.view import View
from ...threaded_decoding import decoded
from .decoded_layout import decoded_layout, with_arrays, without_arrays
from .windows import Load

_INT64, _BOOL = np.dtype(np.int64), np.dtype(np.bool_)


class _Pieces(NamedTuple):
    """One vector for all batches of a window, and where each batch's piece of it begins."""

    values: NDArray[Any]
    cuts: Offsets


class Transport(abc.ABC):
    """Takes windows across, in batches of `size` records but for the last.

    A batch has a piece of each array of its stored column. Every tensor and every op has a price,
    so the pieces of one dtype cross together, end to end. A table has a row for each batch, which
    says where its pieces are.

    Args:
        more: The number of further int64 pieces after the column's own.

    Attributes:
        specs: The `tf.TensorSpec` of each of a window's arrays.
    """

    def __init__(self, layout: Node, size: int, more: int = 0) -> None:
        tf = import_tensorflow()
        self._layout, self._size = layout, size
        parts = list(_parts(layout))
        dtypes = [dtype for _, dtype in parts] + [_INT64] * more
        # Apart from its offsets, a list's values are often alone, and need no joining or splitting.
        has_values = {at for at, (key, _) in enumerate(parts) if key}
        self._groups: dict[tuple[Any, bool], list[int]] = {}
        for at, dtype in enumerate(dtypes):
            self._groups.setdefault((tf_dtype(dtype), at in has_values), []).append(at)
        self._fields = [n for group in self._groups.values() for n in (1, 1, len(group))]
        self.specs = (
            *(tf.TensorSpec([None], dtype) for dtype, _ in self._groups),
            tf.TensorSpec([None, sum(self._fields)], tf.int64),
        )

    @abc.abstractmethod
    def loads(self, windows: Iterator[Records], plan: Plan, threads: int | None) -> Iterator[Load]:
        """A plan's windows as NumPy arrays, in whole batches that are small enough to cross."""

    @abc.abstractmethod
    def column(self, batch: tuple[Any, ...], rows: int | None) -> Column:
        """The view's column of an element of `batches`, which has `rows` records if known."""

    def batches(self, arrays: tuple[Any, ...]) -> Any:
        """From the tensors of those arrays, a dataset with an element for each batch."""
        dataset = import_tensorflow().data.Dataset
        # Every batch shares the window's tensors, and copies only its own part.
        shared = dataset.from_tensors(arrays[:-1]).repeat()
        return dataset.zip(dataset.from_tensor_slices(arrays[-1]), shared)

    def _pieces(self, column: Column, count: int) -> list[_Pieces]:
        starts = np.arange(0, max(count, 1), self._size)
        return _pieces(self._layout, column, np.append(starts, count))

    def _joined(self, pieces: list[_Pieces]) -> tuple[NDArray[Any], ...]:
        joined = (_by_batch([pieces[at] for at in group]) for group in self._groups.values())
        values, tables = zip(*joined, strict=True)
        return *values, np.hstack(tables)

    def _tensors(self, batch: tuple[Any, ...]) -> Iterator[Any]:
        tf = import_tensorflow()
        row, shared = batch
        fields = tf.split(row, self._fields)
        found: dict[int, Any] = {}
        for at, group in enumerate(self._groups.values()):
            start, total, sizes = fields[3 * at : 3 * at + 3]
            values = tf.slice(shared[at], start, total)
            split = tf.split(values, sizes, num=len(group)) if group[1:] else [values]
            found.update(zip(group, split, strict=True))
        return (found[at] for at in range(len(found)))


class StoredTransport(Transport):
    """Takes stored columns across, and leaves media and the view's steps to the graph."""

    def __init__(self, view: View, size: int) -> None:
        self._view, self._parser = view, view.narrow_parser
        layout = self._parser.features.root_layout
        self._positions = {key: at for at, (key, _) in enumerate(_parts(layout)) if key}
        images = plain_images(self._parser.features).items()
        self._images = {path: image for path, image in images if path in self._positions}
        # After the column's own pieces come the bytes that pictures of any size decode to.
        self._measured = {p: image for p, image in self._images.items() if None in image.shape}
        super().__init__(layout, size, len(self._measured))

    def loads(self, windows: Iterator[Records], plan: Plan, threads: int | None) -> Iterator[Load]:
        return ((window, self._arrays(window)) for window in windows)

    def _arrays(self, window: Records) -> tuple[NDArray[Any], ...]:
        column = self._parser.stored_column(window)
        pieces = self._pieces(column, len(window))
        # Our own files were checked when they were written.
        for path, image in () if self._parser.trusted else self._images.items():
            try:
                precheck(image, pieces[self._positions[path]].values)
            except RecordError as error:
                by_record = _pieces(self._layout, column, np.arange(len(window) + 1))
                error.index = row_of(by_record[self._positions[path]].cuts, error.index)
                error.path = (path,)
                raise window.locate(error) from error.__cause__
        for path, image in self._measured.items():
            files, cuts = pieces[self._positions[path]]
            pieces.append(_Pieces(decoded_sizes(image, files), cuts))
        return self._joined(pieces)

    def column(self, batch: tuple[Any, ...], rows: int | None) -> Column:
        pieces = self._tensors(batch)
        stored = _assembled(self._layout, pieces, rows)
        sizes = {path: next(pieces) for path in self._measured}

        def checks_under(path: str) -> Any:
            images = self._images.items()
            return prechecked([(f, sizes.get(p)) for p, f in images if overlaps(p, [path])])

        return self._view.columns_tf(stored, checks_under)


class DecodedTransport(Transport):
    """Takes finished columns across, for a view with steps that are left to Python."""

    def __init__(self, view: View, size: int) -> None:
        self._view = view
        super().__init__(decoded_layout(view.features), size)

    def loads(self, windows: Iterator[Records], plan: Plan, threads: int | None) -> Iterator[Load]:
        return decoded(self._view, plan, windows, self._load, threads)

    def _load(self, group: Records, column: Column) -> Load:
        return group, self._joined(self._pieces(without_arrays(column), len(group)))

    def column(self, batch: tuple[Any, ...], rows: int | None) -> Column:
        return with_arrays(self._layout, _assembled(self._layout, self._tensors(batch), rows))


def _parts(node: Node) -> Iterator[tuple[str | None, np.dtype[Any]]]:
    """The key, if it holds values, and the dtype of each array in a stored column."""
    if isinstance(node, Leaf):
        yield node.key, node.dtype if node.size else _BOOL
    elif isinstance(node, Group):
        for child in node.children.values():
            yield from _parts(child)
    else:
        if isinstance(node, Maybe) or node.optional:
            yield None, _BOOL
        if isinstance(node, Repeated):
            yield None, _INT64
        yield from _parts(node.child)


def _pieces(node: Node, column: Column, bounds: Offsets) -> list[_Pieces]:
    """Those arrays, for batches that begin at the rows `bounds`."""
    if isinstance(node, Leaf):
        assert isinstance(column, np.ndarray)
        if not node.size:
            # Rows without values still have a number.
            return [_Pieces(np.zeros(len(column), np.bool_), bounds)]
        return [_Pieces(column.reshape(-1), bounds * node.size if node.shape else bounds)]
    if isinstance(node, Group):
        assert isinstance(column, dict)
        children = node.children.items()
        return [each for name, child in children for each in _pieces(child, column[name], bounds)]
    pieces = []
    if isinstance(column, Masked):
        pieces.append(_Pieces(column.present, bounds))
        bounds = offsets_of(column.present)[bounds]
        column = column.values
    if isinstance(node, Repeated):
        assert isinstance(column, Lists)
        pieces.append(_row_splits(column.offsets, bounds))
        bounds = column.offsets[bounds]
        column = column.values
    return pieces + _pieces(node.child, column, bounds)


def _assembled(node: Node, pieces: Iterator[Any], rows: int | None) -> Column:
    """The stored TensorFlow column, from one batch's piece of each of those arrays."""
    tf = import_tensorflow()
    if isinstance(node, Group):
        return {name: _assembled(child, pieces, rows) for name, child in node.children.items()}
    piece = next(pieces)
    if isinstance(node, Leaf):
        if not node.size:
            piece = tf.zeros([tf.size(piece), *node.shape], tf_dtype(node.dtype))
        elif node.shape:
            piece = tf.reshape(piece, [-1, *node.shape])
        piece.set_shape([rows, *node.shape])
        return dense(piece)
    if isinstance(node, Repeated) and not node.optional:
        piece.set_shape([rows and rows + 1])
        items = rows * node.length if rows and node.length else None
        return Lists(_assembled(node.child, pieces, items), piece, node.length)
    piece.set_shape([rows])
    if isinstance(node, Maybe):
        return Masked(_assembled(node.child, pieces, None), piece)
    offsets = next(pieces)
    return Masked(Lists(_assembled(node.child, pieces, None), offsets, node.length), piece)


def _row_splits(offsets: Offsets, bounds: Offsets) -> _Pieces:
    """The offsets of each batch, counted from its own start."""
    batches = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds) + 1)
    splits = offsets[np.arange(len(batches)) - batches] - offsets[bounds][batches]
    return _Pieces(splits, bounds + np.arange(len(bounds)))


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
        values = columns[0].values
    sizes = np.diff(cuts, axis=0)
    totals = sizes.sum(axis=1)
    return values, np.column_stack([offsets_of(totals)[:-1], totals, sizes])
