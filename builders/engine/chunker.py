"""The way in: examples of one split are gathered into chunks, encoded and spilled."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from ...features.inputs.values import Values, as_list, slice_of
from ...features.row_builder import RowBuilder, Rows, SnapshotError
from ...pipelines.dataset import Dataset, internals
from ...records.errors import ExampleError, UsageError
from ...records.record_batch import Records
from ..executors.local import ProcessPool
from ..shards.keys import Order, plain_key
from ..shards.runs import Run, Spill, blocks_of
from .chunk_encoder import Encoded, Encoder
from .dataset_copy import blocks_to_copy, encoder_for
from .foreign_classes import require_same_classes, stated_classes
from .input_batches import (
    Batch,
    checked_keys,
    compact,
    has_python_values,
    is_iterable,
    is_table,
    iterate,
    rows_of,
    sliceable,
    tables_of,
)
from .skip_log import SkipLog
from .weights import ITEM_BYTES, weight_of, weights_of

CHUNK_BYTES = 2 << 20
# Each stored key costs time for each chunk, so a wide schema needs larger ones to stay linear.
_BYTES_PER_KEY = 512
_FIRST_ROWS = 16
# Nothing shows how large the files are that a table names.
_MOST_MEDIA_TABLE_ROWS = 32
_MOST_ROWS = 1 << 16
_PAIRS = (tuple, list)


class Chunker:
    """Takes the examples of one split, singly or in batches, and turns them into runs.

    Args:
        spill: Where the records go. It also knows the split's name and order.
        encoder: Encodes a chunk.
        skip_log: Counts the good examples, and decides about the bad ones.
        pool: Where to encode, if not in this process.
    """

    def __init__(
        self, spill: Spill, encoder: Encoder, skip_log: SkipLog, pool: ProcessPool | None = None
    ) -> None:
        self._spill, self._encoder, self._skip_log, self._pool = spill, encoder, skip_log, pool
        self.position = 0  # How many examples have been given, bad ones included.
        self._rows = RowBuilder(encoder.features, weight_of)
        self._keys: list[Any] = []
        self._weight = 0  # Of the rows.
        keys = len(encoder.features.stored_kinds)
        self._chunk_bytes = max(CHUNK_BYTES, _BYTES_PER_KEY * keys)
        self._least_weight = ITEM_BYTES * keys  # What an example leaves out takes room too.
        self._has_media = encoder.features.has_media
        # A connector may make much of a small value, which only its records show.
        self._rows_that_fit = 1 if self._has_media else _FIRST_ROWS
        if not self._rows.is_opaque:
            self._rows_that_fit = _MOST_ROWS
        self._in_flight: collections.deque[tuple[Future[Any], Sequence[Any], bool]]
        self._in_flight = collections.deque()
        self._description: Any = None  # The last one that was checked.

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
            self._weight = self._rows.append(example)
        except SnapshotError as error:
            self._refuse_unqueued(error, key)
        else:
            self._keys.append(key)
            if self._weight >= self._chunk_bytes or len(self._keys) >= self._rows_that_fit:
                self._flush()

    def add_batch(self, columns: Any, keys: Any = None) -> None:
        """Adds a batch. Nothing of it is held once this returns."""
        self._add_values(self._sliceable(columns), keys)

    def add_source(self, source: Any) -> None:
        """Adds all that `write` takes for one split."""
        self._check_classes(source)
        if isinstance(source, Dataset):
            self._add_dataset(source, None)
            return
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
                self._add_rows(examples, None, copies=True)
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

    def _check_classes(self, source: Any) -> None:
        if (description := stated_classes(source)) and description != self._description:
            require_same_classes(description, self._encoder.features)
            self._description = description

    def _sliceable(self, columns: Any) -> Values | Records | Dataset:
        self._check_classes(columns)
        if isinstance(columns, Dataset):
            return columns
        try:
            return sliceable(columns, self._encoder.features)
        except ExampleError as error:
            error.split = self._spill.split
            raise

    def _add_dataset(self, dataset: Dataset, keys: Any) -> None:
        """Its steps run where the chunks are encoded."""
        source, view = internals(dataset)
        encoder, first = encoder_for(view, self._encoder, dataset.path), self.position
        self._flush()
        if not view.is_plain:  # A step may make much of a small record.
            self._rows_that_fit = 1 if self._has_media else _FIRST_ROWS
        for block in blocks_to_copy(source, view):
            for start, stop in self._chunks(block):
                chunk_keys = self._next_keys(keys, first, stop - start)
                self._send(block[start:stop], chunk_keys, positional=keys is None, encoder=encoder)

    def _add_values(self, values: Values | Records | Dataset, keys: Any) -> None:
        keys = None if keys is None else checked_keys(keys, len(values))
        if isinstance(values, Dataset):
            self._add_dataset(values, keys)
            return
        # The neighbours of a bad example are encoded twice, and a file object or an iterator can
        # be read only once. A snapshot holds its content.
        copies = bool(self._has_media or self._encoder.skip_bad)
        if isinstance(values, list):
            self._add_rows(iter(values), keys, copies=copies or self._pool is not None)
        elif copies and not isinstance(values, Records) and has_python_values(values):
            parts = (as_list(rows_of(values, *bounds)) for bounds in self._chunks(values))
            self._add_rows(itertools.chain.from_iterable(parts), keys, copies=True)
        else:
            self._flush()
            first = self.position
            for start, stop in self._chunks(values):
                chunk_keys = self._next_keys(keys, first, stop - start)
                self._send(rows_of(values, start, stop), chunk_keys, positional=keys is None)

    def _add_rows(self, rows: Iterator[Any], keys: Any, *, copies: bool) -> None:
        """Does what `add` would for each row, without a step in Python for each."""
        self._flush()
        first, has_more = self.position, True
        while has_more:
            failure = None
            try:
                has_more = self._rows.fill(
                    rows, self._rows_that_fit, self._chunk_bytes, copies=copies
                )
            except SnapshotError as error:
                failure = error
            chunk_keys = self._next_keys(keys, first, len(self._rows))
            self._send(self._rows.take(), chunk_keys, positional=keys is None)
            if failure is not None:
                self._refuse_unqueued(failure, self._next_keys(keys, first, 1)[0])

    def _next_keys(self, keys: Any, first: int, count: int) -> Sequence[Any]:
        """The keys of the next examples of a batch that began at position `first`."""
        start, self.position = self.position, self.position + count
        if keys is None:
            return range(start, self.position)
        chosen: Sequence[Any] = keys[start - first : self.position - first]
        return chosen

    def _chunks(self, values: Values | Records) -> Iterator[tuple[int, int]]:
        """Where each chunk of a batch starts and stops."""
        most = _MOST_MEDIA_TABLE_ROWS if self._has_media else _MOST_ROWS
        for first in range(0, len(values), _MOST_ROWS):
            last = min(first + _MOST_ROWS, len(values))
            if isinstance(values, Records):
                weights = values[first:last].lengths
            else:
                weights = weights_of(slice_of(values, first, last))
            for block in blocks_of(np.maximum(weights, self._least_weight), self._chunk_bytes):
                start, end = first + block.start, first + block.stop
                while start < end:
                    stop = min(start + min(self._rows_that_fit, most), end)
                    yield start, stop
                    start = stop

    def _flush(self) -> None:
        if self._keys:
            keys, self._keys, self._weight = self._keys, [], 0
            self._send(self._rows.take(), keys, positional=False)

    def _send(
        self,
        values: Rows | Values | Records,
        keys: Sequence[Any],
        *,
        positional: bool,
        encoder: Encoder | None = None,
    ) -> None:
        if not len(keys):
            return
        encoder = encoder or self._encoder
        if self._pool is None or (isinstance(values, Records) and encoder is self._encoder):
            if self._pool is not None:
                self._wait(self._pool, leaving=0)
            self._receive(self._skip_log.scope.run(encoder, values), keys, positional)
            return
        if isinstance(values, Records):
            values = values.copy()
        chunk = values if isinstance(values, Rows | Records) else compact(values)
        self._in_flight.append((self._pool.submit(encoder, chunk), keys, positional))
        self._wait(self._pool, leaving=2 * self._pool.workers)

    def _wait(self, pool: ProcessPool, leaving: int) -> None:
        while len(self._in_flight) > leaving or (self._in_flight and self._in_flight[0][0].done()):
            future, keys, positional = self._in_flight.popleft()
            encoded, warnings = pool.result(future)
            self._skip_log.repeat(warnings)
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
            self._skip_log.advance(count, len(encoded.frames))
            # Grow by steps, since the first few examples may be unlike the rest.
            fit = max(self._chunk_bytes * count // len(encoded.frames), 1)
            self._rows_that_fit = min(fit, 16 * self._rows_that_fit, _MOST_ROWS)

    def _refuse_unqueued(self, failure: SnapshotError, key: Any) -> None:
        (error,) = failure.args
        if not isinstance(error, ExampleError):
            error.args = (f"split {self._spill.split!r}, example {plain_key(key)!r}: {error}",)
            raise error from error.__cause__
        self._drain()  # An earlier example may be bad too.
        self._refuse(error, key)

    def _refuse(self, error: ExampleError, key: Any) -> None:
        error.split, error.key = self._spill.split, plain_key(key)
        self._skip_log.skip(error)
