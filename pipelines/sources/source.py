"""Which records a dataset holds, and in what order they are numbered."""

from __future__ import annotations

import abc
import bisect
import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...records.buffers import Positions
from ...records.record_batch import Records
from .record_ranges import Rows, Span, runs

_ROWS_AT_ONCE = 16384
_BYTES_AT_ONCE = 2 << 20


@dataclass(frozen=True)
class Visit:
    """Which pass over a source is under way. The default is the one that `ds[i]` sees.

    A number may be an array with one for each row that is read.

    Attributes:
        salt: Sets apart the random numbers that a row gets in this pass.
        turn: The number of earlier passes, after which a mixture goes on.
        seed: The seed of the shuffle, if there is one.
        block_rows: So many neighbouring rows stay together in it.
    """

    salt: Any = 0
    turn: Any = 0
    seed: int | None = None
    block_rows: int = 1

    @classmethod
    def of_epoch(cls, seed: int, epoch: int, *, shuffle: bool) -> Visit:
        """A reader's pass in one epoch."""
        salt = (seed * 0x9E3779B97F4A7C15 + epoch * 0xBF58476D1CE4E5B9) % (1 << 63)
        return cls(salt, epoch, seed if shuffle else None)

    def of_rows(self, which: Positions) -> Visit:
        """The same pass over some of the rows."""
        salt, turn = (n[which] if np.ndim(n) else n for n in (self.salt, self.turn))
        return replace(self, salt=salt, turn=turn)

    @property
    def pinned(self) -> Visit:
        """The pass in which each row is the one that its index gives."""
        return Visit(self.salt)


FIRST_VISIT = Visit()


class Stride(NamedTuple):
    """Every `step`th record of a span, from its first on."""

    span: Span
    step: int


class Store(Protocol):
    """Records that can be read by number."""

    @property
    def spans(self) -> tuple[Span, ...]: ...
    @property
    def count(self) -> int: ...
    @property
    def is_counted(self) -> bool: ...
    @property
    def seekable(self) -> bool: ...
    @property
    def is_remote(self) -> bool: ...
    @property
    def typical_bytes(self) -> int: ...
    def take(self, rows: Positions) -> Records: ...
    def sizes(self, rows: Positions) -> Positions: ...


@dataclass(frozen=True)
class Picks:
    """Rows of a source, found and not yet read.

    Attributes:
        rows: Their numbers in the store.
        marks: For each, the numbers that steps will need; see `Marked`.
    """

    store: Store
    rows: Positions
    marks: Positions | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | Positions) -> Picks:
        marks = None if self.marks is None else self.marks[which]
        return Picks(self.store, self.rows[which], marks)

    def sizes(self) -> Positions:
        """The bytes that `read` holds for each row, if the store is seekable."""
        return self.store.sizes(self.rows)

    def read(self) -> Records:
        """The records."""
        return self._marked(self.store.take(self.rows))

    def outline(self) -> Records:
        """Records with the sizes and the marks of these, and none of their bytes."""
        sizes = self.sizes()
        return self._marked(Records(np.empty(0, np.uint8), np.zeros_like(sizes), sizes))

    def _marked(self, records: Records) -> Records:
        return records if self.marks is None else records.marked(0, self.marks)

    def in_parts(self, most_bytes: int, multiple: int = 1) -> Iterator[Records]:
        """The records, in runs of a `multiple` that stay within `most_bytes` where they can."""
        for start, stop in runs(self.sizes(), most_bytes, multiple):
            yield self[start:stop].read()


class Source(abc.ABC):
    """Rows, numbered from 0. Each is a record of one store, however sources are nested.

    Attributes:
        store: Where the records are.
        mark_count: How many marks the records carry.
        shuffles_itself: Whether `pick` follows a visit's seed, so that rows must come in order.
    """

    store: Store
    mark_count = 0
    shuffles_itself = False

    @property
    @abc.abstractmethod
    def count(self) -> int:
        """The number of rows. Files that do not know theirs are read to find it."""

    @property
    @abc.abstractmethod
    def signature(self) -> Any:
        """Plain data that differs between sources whose rows do, wherever their files are."""

    @abc.abstractmethod
    def pick(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Picks:
        """Finds some rows."""

    @property
    def shard_lengths(self) -> list[int]:
        """The number of rows from each file, where those follow each other."""
        return [self.count]

    @property
    def strides(self) -> list[Stride] | None:
        """The rows as steps through files, if they are no more than that."""
        return None

    def take(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Records:
        """The records in these rows, in that order."""
        return self.pick(rows, visit).read()

    def blocks(
        self, visit: Visit = FIRST_VISIT, start: int = 0, stop: int | None = None, multiple: int = 1
    ) -> Iterator[Records]:
        """Rows in order, a few megabytes at a time, and where it is easy in a `multiple`."""
        stop = self.count if stop is None else stop
        step = max(_ROWS_AT_ONCE // multiple, 1) * multiple
        for first in range(start, stop, step):
            picks = self.pick(np.arange(first, min(first + step, stop)), visit)
            yield from picks.in_parts(_BYTES_AT_ONCE, multiple)

    def between(self, start: int, stop: int) -> Source:
        """Rows `start` to `stop`, which lie between 0 and `count`."""
        return self.chosen(range(start, stop))

    def chosen(self, index: Index) -> Source:
        """The rows that `index` names, in its order."""
        return Chosen(self, index)

    @functools.cached_property
    def shards(self) -> Sequence[Source]:
        """The rows of each file."""
        bounds = itertools.pairwise(itertools.accumulate(self.shard_lengths, initial=0))
        return [self.between(start, stop) for start, stop in bounds]


class Files(Source):
    """The records of files, as they are stored."""

    store: Rows

    def __init__(self, spans: Iterable[Span]) -> None:
        self.store = Rows(spans)

    @property
    def count(self) -> int:
        return self.store.count

    @property
    def signature(self) -> Any:
        return [(span.file.location.name, span.start, span.count) for span in self.store.spans]

    @property
    def shard_lengths(self) -> list[int]:
        return [span.count for span in self.store.spans]

    @functools.cached_property
    def shards(self) -> Sequence[Source]:
        return [Files([span]) for span in self.store.spans]

    @property
    def strides(self) -> list[Stride]:
        return [Stride(span, 1) for span in self.store.spans]

    def pick(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Picks:
        return Picks(self.store, rows)

    def take(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Records:
        return self.store.take(rows)

    def blocks(
        self, visit: Visit = FIRST_VISIT, start: int = 0, stop: int | None = None, multiple: int = 1
    ) -> Iterator[Records]:
        rows = self.store.after(start) if stop is None else self.store.between(start, stop)
        return rows.blocks(multiple)

    def between(self, start: int, stop: int) -> Source:
        return Files(self.store.between(start, stop).spans)


Index = range | np.ndarray[Any, Any]
# Of so many rows in order, it is quicker to read all than to seek one.
_WORTH_SEEKING = 8


class Chosen(Source):
    """Some rows of another source, in any order, and perhaps more than once."""

    def __init__(self, inner: Source, index: Index) -> None:
        self._inner, self.store, self.mark_count = inner, inner.store, inner.mark_count
        if not isinstance(index, range):
            index = index.astype(index_dtype(inner.count), copy=False)
        self._index = index

    @property
    def count(self) -> int:
        return len(self._index)

    @functools.cached_property
    def signature(self) -> Any:
        index = self._index
        return self._inner.signature, index if isinstance(index, range) else checksum(index)

    @functools.cached_property
    def is_in_order(self) -> bool:
        """Whether one pass through the inner source meets the rows in their turn."""
        if isinstance(index := self._index, range):
            return index.step > 0 or len(index) < 2
        return bool((index[1:] >= index[:-1]).all())

    @property
    def shard_lengths(self) -> list[int]:
        if not self.is_in_order:
            return [self.count]
        ends = itertools.accumulate(self._inner.shard_lengths, initial=0)
        return [b - a for a, b in itertools.pairwise(map(self._count_below, ends))]

    @property
    def strides(self) -> list[Stride] | None:
        index, inner = self._index, self._inner.strides
        if inner is None or not isinstance(index, range) or not self.is_in_order:
            return None
        strides, first = [], 0
        for span, step in inner:
            numbers = range(span.start, span.start + span.count, step)
            if own := index[self._count_below(first) : self._count_below(first + len(numbers))]:
                kept = Span(span.file, numbers[own[0] - first], numbers[own[-1] - first] + 1)
                strides.append(Stride(kept, step * abs(index.step)))
            first += len(numbers)
        return strides

    def pick(self, rows: Positions, visit: Visit = FIRST_VISIT) -> Picks:
        return self._inner.pick(self._inner_rows(rows), visit.pinned)

    def chosen(self, index: Index) -> Source:
        if not isinstance(index, range):
            return Chosen(self._inner, self._inner_rows(index))
        stop = None if index.stop < 0 else index.stop
        return Chosen(self._inner, self._index[index.start : stop : index.step] if index else index)

    def blocks(
        self, visit: Visit = FIRST_VISIT, start: int = 0, stop: int | None = None, multiple: int = 1
    ) -> Iterator[Records]:
        stop = self.count if stop is None else stop
        if start >= stop:
            return
        first, end = int(self._index[start]), int(self._index[stop - 1]) + 1
        is_sparse = end - first > _WORTH_SEEKING * (stop - start)
        if not self.is_in_order or (is_sparse and self.store.seekable):
            yield from super().blocks(visit, start, stop, multiple)
            return
        for block in self._inner.blocks(visit.pinned, first, end):
            upto = min(self._count_below(first + len(block)), stop)
            for at in range(start, upto, _ROWS_AT_ONCE):
                rows = np.arange(at, min(at + _ROWS_AT_ONCE, upto))
                yield block.take(self._inner_rows(rows) - first)
            start, first = upto, first + len(block)

    def _inner_rows(self, rows: Positions) -> Positions:
        if isinstance(index := self._index, range):
            return rows.astype(np.int64, copy=False) * index.step + index.start
        return index[rows].astype(np.int64, copy=False)

    def _count_below(self, row: int) -> int:
        return bisect.bisect_left(self._index, row)


def index_dtype(count: int) -> type[np.signedinteger[Any]]:
    """The type of an index into so many rows, in which -1 can stand for none."""
    return np.int32 if count < 1 << 31 else np.int64


def checksum(index: Positions) -> int:
    """A number that stands for an index in a signature."""
    return zlib.crc32(np.ascontiguousarray(index).data)
