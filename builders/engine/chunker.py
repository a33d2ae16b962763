"""The way in: examples of one split are gathered into chunks, encoded and spilled."""

from __future__ import annotations

import collections
import contextlib
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Future
from typing import Any

import numpy as np
import pyarrow as pa

from ...features.inputs.arrow import is_list, list_offsets, unwrapped
from ...features.inputs.dict_rows import DictRows
from ...features.inputs.values import Table, Values, as_list, lengths_of
from ...features.media.file_input import SourceFile, StorageError
from ...pipelines import Dataset
from ...records.errors import ExampleError, UsageError
from ...records.example.value_lists import offsets_of
from ...records.record_batch import Records
from ..executors.local import ProcessPool
from ..shards.keys import Order, plain_key
from ..shards.runs import Run, Sizes, Spill, blocks_of
from .chunk_encoder import Encoded, Encoder
from .copy_records import as_stored
from .input_batches import (
    Batch,
    checked_keys,
    compact,
    has_python_values,
    is_iterable,
    is_table,
    iterate,
    rows_of,
    slice_of,
    sliceable,
    tables_of,
)
from .skip_log import SkipLog

CHUNK_BYTES = 2 << 20
# Each stored key costs time for each chunk, so a wide schema needs larger ones to stay linear.
_BYTES_PER_KEY = 512
_FIRST_ROWS = 16
# Rows wait as Python objects, which take many times the room of their records.
_MOST_ROWS = 4096
# Nothing shows how large the files are that a table names.
_MOST_MEDIA_TABLE_ROWS = 32
_MOST_TABLE_ROWS = 1 << 16
_PAIRS = (tuple, list)

ITEM_BYTES = 8
# An object of an unknown kind may be a whole picture.
_UNKNOWN_BYTES = 1 << 16
_NUMBERS = frozenset({int, float, bool, type(None)})
_STRINGS = frozenset({str, bytes})
_BINARIES = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
_VIEWS = (pa.string_view(), pa.binary_view())


class Chunker:
    """Takes the examples of one split, singly or in batches, and turns them into runs.

    Args:
        spill: Where the records go. It also knows the split's name and order.
        encoder: Encodes a chunk.
        tally: Counts the good examples, and decides about the bad ones.
        pool: Where to encode, if not in this process.
    """

    def __init__(
        self, spill: Spill, encoder: Encoder, tally: SkipLog, pool: ProcessPool | None = None
    ) -> None:
        self._spill, self._encoder, self._tally, self._pool = spill, encoder, tally, pool
        self.position = 0  # How many examples have been given, bad ones included.
        self._rows: list[Any] = []
        self._keys: list[Any] = []
        self._are_positional = False  # Whether no key given later could equal a position.
        self._weight = 0  # Of the rows.
        keys = len(encoder.features.stored_kinds)
        self._chunk_bytes = max(CHUNK_BYTES, _BYTES_PER_KEY * keys)
        self._least_weight = ITEM_BYTES * keys  # What an example leaves out takes room too.
        self._snapshot = encoder.features.snapshot
        self._has_media = encoder.features.has_media
        # A connector may make much of a small value, which only its records show.
        self._rows_that_fit = 1 if self._has_media else _FIRST_ROWS
        self._chunk_rows = self._rows_that_fit
        self._in_flight: collections.deque[tuple[Future[Any], Sequence[Any], bool]]
        self._in_flight = collections.deque()

    @property
    def held(self) -> int:
        """Roughly the bytes that `spill_all` would free."""
        return self._weight + self._chunk_bytes * len(self._in_flight) + self._spill.held

    def add(self, example: Any, key: Any = None) -> None:
        """Adds one example. Without a key, its key is its position."""
        if key is None:
            key = self.position
        elif type(key) is np.ndarray:
            key = key.copy()
        self.position += 1
        try:
            self._rows.append(self._snapshot(example))
        except ExampleError as error:
            self._refuse_unqueued(error, key)
        except RecursionError:
            self._refuse_unqueued(ExampleError("it holds itself, or nests too deeply"), key)
        except StorageError as error:
            error.args = (f"split {self._spill.split!r}, example {plain_key(key)!r}: {error}",)
            raise
        else:
            self._keys.append(key)
            self._weight += max(weight_of(self._rows[-1]), self._least_weight)
            if len(self._rows) >= self._chunk_rows or self._weight >= self._chunk_bytes:
                self._flush()

    def add_batch(self, columns: Any, keys: Any = None) -> None:
        """Adds a batch. Nothing of it is held once this returns."""
        self._add_values(self._sliceable(columns), keys)

    def add_source(self, source: Any) -> None:
        """Adds all that `write` takes for one split."""
        if isinstance(source, Dataset):
            source = as_stored(source, self._encoder)
        if (tables := tables_of(source)) is None:
            if isinstance(source, str | bytes) or not is_iterable(source):
                raise UsageError(
                    f"split {self._spill.split!r}: expected examples, a dict of columns or an "
                    f"Arrow table, found {type(source).__name__} {source!r:.60}"
                )
            examples = iterate(source)
            first = list(itertools.islice(examples, 1))
            examples = itertools.chain(first, examples)
            if first and (is_table(first[0]) or isinstance(first[0], Batch)):
                tables = examples
            elif type(source) in (list, tuple):
                tables = iter([source])
            else:
                self._are_positional = True
                for example in examples:
                    self.add(example)
        for table in tables or ():
            self.add_batch(*((table.columns, table.keys) if isinstance(table, Batch) else (table,)))

    def add_keyed(self, entries: Iterable[Any], item_number: int = 0) -> None:
        """Adds what a builder yields for one work item: `(key, example)` pairs and batches."""
        first, add, needs_numbers = self.position, self.add, self._spill.order is Order.NUMBER
        for entry in entries:
            if isinstance(entry, _PAIRS) and len(entry) == 2 and entry[0] is not None:
                key, example = entry
                add(example, None if needs_numbers and not isinstance(key, int) else key)
            elif isinstance(entry, Batch):
                values, keys = self._sliceable(entry.columns), entry.keys
                if keys is None:
                    keys = range(self.position - first, self.position - first + len(values))
                    if self._spill.order is not Order.GIVEN:
                        keys = [f"{item_number}:{position}" for position in keys]
                self._add_values(values, keys)
            else:
                raise UsageError(
                    f"split {self._spill.split!r}: a builder must yield (key, example) or a "
                    f"Batch, found {type(entry).__name__} {entry!r:.60}"
                )

    def spill_all(self) -> None:
        """Encodes all that has been added, and frees the memory that it takes."""
        self._drain()
        self._spill.flush()

    def take_runs(self) -> list[Run]:
        """Finishes all that has been added, and hands over the runs made since last time."""
        self.spill_all()
        runs, self._spill.runs = self._spill.runs, []
        return runs

    def close(self) -> None:
        """Lets go of open files."""
        self._spill.close()

    def _sliceable(self, columns: Any) -> Values:
        if isinstance(columns, Dataset) and columns.features != self._encoder.features:
            columns = list(as_stored(columns, self._encoder))
        try:
            return sliceable(columns)
        except ExampleError as error:
            error.split = self._spill.split
            raise

    def _add_values(self, values: Values, keys: Any) -> None:
        positional = keys is None
        positions = range(self.position, self.position + len(values))
        keys = positions if positional else checked_keys(keys, len(values))
        if (self._has_media or self._encoder.skip_bad) and has_python_values(values):
            # The neighbours of a bad example are encoded twice, and a file object or an iterator
            # can be read only once. A snapshot holds its content.
            for start, stop in self._chunks(values):
                examples = as_list(rows_of(values, start, stop))
                for example, key in zip(examples, keys[start:stop], strict=True):
                    self.add(example, key)
            return
        self._flush()
        self.position = positions.stop
        for start, stop in self._chunks(values):
            self._send(rows_of(values, start, stop), keys[start:stop], positional=positional)

    def _chunks(self, values: Values) -> Iterator[tuple[int, int]]:
        """Where each chunk of a batch starts and stops."""
        window = _MOST_ROWS if isinstance(values, list) else _MOST_TABLE_ROWS
        most = _MOST_MEDIA_TABLE_ROWS if self._has_media else window
        for first in range(0, len(values), window):
            weights = weights_of(slice_of(values, first, min(first + window, len(values))))
            for block in blocks_of(np.maximum(weights, self._least_weight), self._chunk_bytes):
                start, end = first + block.start, first + block.stop
                while start < end:
                    stop = min(start + min(self._rows_that_fit, most), end)
                    yield start, stop
                    start = stop

    def _flush(self) -> None:
        rows, keys, self._rows, self._keys = self._rows, self._keys, [], []
        self._weight = 0
        self._send(rows, keys, positional=self._are_positional)

    def _send(self, values: Values, keys: Sequence[Any], *, positional: bool) -> None:
        if not len(keys):
            return
        if self._pool is None or isinstance(values, Records):
            self._receive(self._tally.scope.run(self._encoder, values), keys, positional)
            return
        self._in_flight.append(
            (self._pool.submit(self._encoder, compact(values)), keys, positional)
        )
        self._wait(self._pool, leaving=2 * self._pool.workers)

    def _wait(self, pool: ProcessPool, leaving: int) -> None:
        while len(self._in_flight) > leaving or (self._in_flight and self._in_flight[0][0].done()):
            future, keys, positional = self._in_flight.popleft()
            encoded, warnings = pool.result(future)
            self._tally.repeat(warnings)
            self._receive(encoded, keys, positional)

    def _drain(self) -> None:
        self._flush()
        if self._pool is not None:
            self._wait(self._pool, leaving=0)

    def _receive(self, encoded: Encoded, keys: Sequence[Any], positional: bool) -> None:
        if encoded.errors:
            for error in encoded.errors:
                self._refuse(error, keys[error.index])
            bad = {error.index for error in encoded.errors}
            keys = [key for index, key in enumerate(keys) if index not in bad]
        if count := len(encoded.sizes):
            self._spill.add(encoded.frames, encoded.sizes, keys, positional=positional)
            self._tally.advance(count, len(encoded.frames))
            # Grow by steps, since the first few examples may be unlike the rest.
            fit = max(self._chunk_bytes * count // len(encoded.frames), 1)
            self._rows_that_fit = min(fit, 16 * self._rows_that_fit, _MOST_TABLE_ROWS)
            self._chunk_rows = min(self._rows_that_fit, _MOST_ROWS)

    def _refuse_unqueued(self, error: ExampleError, key: Any) -> None:
        self._drain()  # An earlier example may be bad too.
        self._refuse(error, key)

    def _refuse(self, error: ExampleError, key: Any) -> None:
        error.split, error.key = self._spill.split, plain_key(key)
        self._tally.skip(error)


def weight_of(example: Any) -> int:
    """Roughly the bytes in one example."""
    try:
        return _weight(example)
    except RecursionError:  # It holds itself, which its connector will refuse.
        return _UNKNOWN_BYTES


def _weight(value: Any) -> int:
    kind = type(value)
    if kind is dict:
        return _total(value.values())
    if kind is list and value and type(value[0]) in (int, float):
        return ITEM_BYTES * len(value)  # The items of a list are all of one feature.
    if isinstance(value, (list, tuple)):
        return ITEM_BYTES * len(value) if _NUMBERS.issuperset(map(type, value)) else _total(value)
    if isinstance(value, np.ndarray):
        return _total(value.ravel()) if value.dtype.kind in "OT" else value.nbytes
    if isinstance(value, (str, bytes)):
        return len(value)
    if kind is SourceFile:
        return len(value.data)
    if kind is DictRows:
        return _total(value.values)
    if isinstance(value, (np.generic, numbers.Number)):
        return ITEM_BYTES
    if isinstance(value, Mapping):
        return _total(value.values())
    if isinstance(size := getattr(value, "nbytes", None), int):
        return size
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        return ITEM_BYTES * int(math.prod(value.shape))
    with contextlib.suppress(TypeError):
        return ITEM_BYTES * len(value)
    return _UNKNOWN_BYTES


def _total(items: Any) -> int:
    total = ITEM_BYTES * len(items)
    for item in items:
        if (kind := type(item)) not in _NUMBERS:
            total += len(item) if kind in _STRINGS else _weight(item)
    return total


def weights_of(values: Values) -> Sizes:
    """The same for each example of a batch."""
    if isinstance(values, Records):
        return values.lengths
    if isinstance(values, Table | pa.Table | pa.RecordBatch):
        columns = values.columns.values() if isinstance(values, Table) else values.columns
        return sum(map(weights_of, columns), _even(values, 0))
    if isinstance(values, pa.ChunkedArray):
        return np.concatenate([_even((), 0), *map(_arrow_weights, values.chunks)])
    if isinstance(values, pa.Array):
        return _arrow_weights(values)
    if isinstance(values, np.ndarray):
        return _even(values, values[:1].nbytes)
    kinds = set(map(type, values))
    if kinds <= _NUMBERS:
        return _even(values, ITEM_BYTES)
    if kinds <= _STRINGS:
        return lengths_of(values) + ITEM_BYTES
    return np.fromiter(map(weight_of, values), np.int64, len(values))


def _even(values: Sized, weight: int) -> Sizes:
    return np.full(len(values), weight, np.int64)


def _arrow_weights(array: Any) -> Sizes:
    """What each value takes once those that share their bytes are written out."""
    kind = array.type
    if array.null_count == len(array):
        return _even(array, ITEM_BYTES)
    if isinstance(kind, pa.DictionaryType):
        codes: Sizes = array.indices.fill_null(0).to_numpy()
        return _arrow_weights(array.dictionary)[codes]
    if isinstance(kind, pa.RunEndEncodedType):
        rows = np.arange(len(array)) + array.offset
        runs: Sizes = np.searchsorted(array.run_ends, rows, side="right")
        first, last = int(runs[0]), int(runs[-1])
        return _arrow_weights(array.values[first : last + 1])[runs - first]
    if isinstance(kind, pa.BaseExtensionType):
        return _arrow_weights(array.storage)
    if isinstance(kind, pa.MapType):
        return _arrow_weights(unwrapped(array))
    if isinstance(kind, pa.StructType):
        return sum(map(_arrow_weights, array.flatten()), _even(array, 0))
    if is_list(kind):
        offsets = list_offsets(array)
        if pa.types.is_primitive(kind.value_type):
            return np.diff(offsets) * ITEM_BYTES
        return np.diff(offsets_of(_arrow_weights(array.flatten()))[offsets])
    if kind in _VIEWS:
        # Arrow has no kernel for their lengths, which are the first of four words in each view.
        words = np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array), 16 * array.offset)
        return words[::4].astype(np.int64) + ITEM_BYTES
    if kind in _BINARIES:
        import pyarrow.compute as pc

        lengths: Sizes = pc.binary_length(array).fill_null(0).to_numpy().astype(np.int64)
        return lengths + ITEM_BYTES
    return _even(array, max(array.nbytes // len(array), ITEM_BYTES))
