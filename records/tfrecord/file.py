"""One file of records, read in order or at random."""

from __future__ import annotations

import contextlib
import functools
import os
import zlib
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..buffers import Positions
from ..errors import DamageError, RecordError, UsageError
from ..example.value_lists import Offsets, offsets_of
from ..io.compression import InflatingStream, PlainStream, Stream, last_fault
from ..io.location import Location
from ..io.range_reader import AHEAD_BYTES, ChangedError, Source, changed, open_source, read_bytes
from ..io.sniff import HEAD_BYTES, Compression, detect_compression
from ..io.stat import Stat
from ..limits import DEFAULT_LIMITS, Limits
from ..record_batch import Records
from .frames import FRAME_OVERHEAD
from .gzip_repeats import without_replays
from .index import cache_offsets, cached_offsets, stored_offsets
from .indexed_read import extent_of, hop_over_records, read_indexed, read_local
from .resync import Damage
from .scanner import NO_HINTS, ScanHints, Scanner, placed

__all__ = ["Damage", "OnDamage", "RecordFile"]

OnDamage = Callable[[Damage], object]

# So many ascending numbers come from no shuffle.
_SURELY_IN_ORDER = 16


class RecordFile:
    """A TFRecord file: plain, gzip or zlib, local or remote.

    Both checksums of a record are checked whenever it is read. A change to the file is an error:
    to a local one from now on, and to a remote one from its first read. Nothing stays open between
    reads, so an instance can be pickled, and shared by threads and forks.

    Args:
        location: The file.
        count: The number of records that it must have.
        size: The number of bytes that it must have.
        index: Its stored offset index. One that is missing or does not match is built anew.
        checksum: What its dataset says of its content.
        is_plain: Its dataset says that it is not compressed.
        limits: What to refuse.
        listed: The version that a remote file had when its dataset was opened.
        is_current: Says whether its dataset still has this file. At the first read, that settles
            the matter for a file that was not listed, or was touched meanwhile.
    """

    def __init__(
        self,
        location: Location | str | os.PathLike[str],
        *,
        count: int | None = None,
        size: int | None = None,
        index: Location | None = None,
        checksum: str | None = None,
        is_plain: bool = False,
        limits: Limits = DEFAULT_LIMITS,
        listed: Stat | None = None,
        is_current: Callable[[], bool] | None = None,
    ) -> None:
        self.location = Location(location)
        self.limits = limits
        self._expected_count = count
        self._expected_size = size
        self._index = index
        self._checksum = checksum
        self._is_plain = is_plain and not self.location.is_local
        self._is_current = is_current
        self._listed = listed
        if self.location.is_local:
            # The first read explains a file that is not there.
            with contextlib.suppress(OSError, ValueError):
                self._listed = self.location.stat()
        self._identity: tuple[Stat, Compression | None, int] | None = None
        self._offsets: Offsets | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.location)!r})"

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        count = self.known_count
        return len(self._all_offsets()) - 1 if count is None else count

    @property
    def known_count(self) -> int | None:
        """The number of records, if that is known without reading the file."""
        if self._expected_count is not None or self._offsets is None:
            return self._expected_count
        return len(self._offsets) - 1

    @property
    def size(self) -> int:
        """The bytes that the file takes in storage."""
        return self._identify()[0].size

    @property
    def listed_size(self) -> int | None:
        """The size, if that is known without a request. Until a read, it is the dataset's word."""
        return self._identity[0].size if self._identity else self._expected_size

    @property
    def compression(self) -> Compression | None:
        """How the file is compressed, going by its content."""
        return self._identify()[1]

    @property
    def mark(self) -> tuple[int, int]:
        """The size, and a checksum of the first bytes: what a copy shares, and few others do."""
        return self.size, self._identify()[2]

    @property
    def seekable(self) -> bool:
        """Whether `take` is fast."""
        return (self._is_plain and not self._identity) or self.compression is None

    @property
    def needs_opening(self) -> bool:
        """Whether `seekable` has yet to look at the file."""
        return not (self._is_plain or self._identity)

    @property
    def is_indexed(self) -> bool:
        """Whether `take` goes straight to its records, with nothing to load or scan first."""
        return self._offsets is not None and self.seekable

    def load_index(self) -> None:
        """Makes the file `is_indexed` if that takes no scan, and else finds out its size."""
        if not self.seekable or self._ready_offsets() is None:
            self._identify()

    def blocks(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        on_damage: OnDamage | None = None,
        hints: ScanHints = NO_HINTS,
    ) -> Iterator[Records]:
        """Yields the records from number `start` up to `stop`, a few megabytes at a time.

        Args:
            start: The first record.
            stop: The record to stop before, or None for the end.
            on_damage: Called for each damaged part, which is then skipped.

        Raises:
            DamageError: Without `on_damage`, once the intact records before it are yielded.
        """
        if start < 0 or (stop is not None and stop < 0):
            raise UsageError(f"record numbers cannot be negative; found {start} to {stop}")
        if stop is not None and stop <= start:
            return
        if stop is not None and (count := self.known_count) is not None and stop >= count:
            # Reading on to the end finds a missing trailer, and records that should not be there.
            stop = None
        for item in self._scan(start, stop, on_damage is not None, hints):
            if isinstance(item, Damage):
                if stop is not None and item.record >= stop:
                    return
                if on_damage is None:
                    raise placed(DamageError(item.reason), item.file, item.record, item.offset)
                if item.record >= start or not item.bytes_lost:
                    on_damage(item)
                continue
            assert item.origins is not None
            first = int(item.origins.places[0, 1])
            if len(part := item[max(start - first, 0) : stop and max(stop - first, 0)]):
                yield part
            if stop is not None and first + len(item) >= stop:
                return

    def take(self, numbers: ArrayLike) -> Records:
        """The records with these numbers, in that order. A compressed file is read through."""
        wanted = np.asarray(numbers)
        if not wanted.size:
            return Records.of([])
        if wanted.ndim != 1 or wanted.dtype.kind not in "iu":
            raise UsageError(f"expected a list of record numbers, found {wanted!r}")
        if (records := self._take_locally(wanted.astype(np.int64, copy=False))) is not None:
            return records
        distinct, order = np.unique(wanted, return_inverse=True)
        distinct = distinct.astype(np.int64, copy=False)
        in_order = len(wanted) >= _SURELY_IN_ORDER and np.array_equal(distinct, wanted)
        if (records := self._take_as_listed(distinct, in_order)) is not None:
            return records.take(order)
        self._check_size()
        if distinct[0] < 0 or distinct[-1] >= len(self):
            outside = distinct[0 if distinct[0] < 0 else -1]
            raise UsageError(f"{self.location} has {len(self):,} records, and no record {outside}")
        return self._take_ascending(distinct, in_order).take(order)

    def sizes(self, numbers: Positions) -> Positions:
        """The bytes that `take` holds for each of these records of a seekable file."""
        offsets = self._all_offsets()
        return offsets[1:][numbers] - offsets[numbers]

    def _identify(self) -> tuple[Stat, Compression | None, int]:
        if self._identity is None:
            with open_source(self.location, None, HEAD_BYTES, self._checksum) as source:
                return self._accept(source.stat, read_bytes(source, 0, HEAD_BYTES))
        return self._identity

    def _accept(self, stat: Stat, head: bytes) -> tuple[Stat, Compression | None, int]:
        """Settles on the version that the first read found."""
        if stat != self._listed and self._was_replaced(stat):
            raise changed(self.location)
        identity = self._identity = self._identity or (
            stat,
            detect_compression(head),
            zlib.crc32(head),
        )
        if stat != identity[0]:
            raise changed(self.location)
        return identity

    def _was_replaced(self, found: Stat) -> bool:
        if self._is_current is not None:
            return not self._is_current()
        # A wrong size has a better error of its own.
        return self._listed is not None and self._expected_size in (None, found.size)

    def _open(self) -> contextlib.AbstractContextManager[Source]:
        return open_source(self.location, self._identify()[0], checksum=self._checksum)

    @contextlib.contextmanager
    def _open_whole(self, first_bytes: int) -> Iterator[Source]:
        """Opens the file to read all of it. The first request brings records, and the version."""
        version, first_bytes = self._identity and self._identity[0], max(first_bytes, HEAD_BYTES)
        with open_source(self.location, version, first_bytes, self._checksum) as source:
            head = b"" if version else read_bytes(source, 0, HEAD_BYTES)
            source.read_ahead(0, source.stat.size, first_bytes)
            if not version:
                self._accept(source.stat, head)
            yield source

    def _last_fault(self) -> int:
        assert self.compression is not None
        with self._open() as source:
            return last_fault(source, self.compression, self.limits.decompressed_bytes)

    def _error(self, reason: str, record: int | None, offset: int | None) -> RecordError:
        return placed(DamageError(reason), str(self.location), record, offset)

    def _wrong_size(self) -> str | None:
        if self._expected_size in (None, self.size):
            return None
        change = "been cut short" if self.size < (self._expected_size or 0) else "grown"
        return f"the file has {change}: expected {self._expected_size:,} bytes, found {self.size:,}"

    def _wrong_count(self, found: int) -> str:
        return f"expected {self._expected_count:,} records in the file, found {found:,}"

    def _check_size(self) -> None:
        if reason := self._wrong_size():
            stored = None if self.compression else self._stored_offsets()
            if stored is None:
                raise self._error(reason, None, None)
            record = int(np.searchsorted(stored, self.size, side="right")) - 1
            raise self._error(reason, record, int(stored[record]))

    def _scan(
        self, start: int, stop: int | None, recover: bool, hints: ScanHints
    ) -> Iterator[Records | Damage]:
        """Everything from record `start`, or from an earlier one, to the end.

        The caller may leave off at `stop`.
        """
        is_whole = not start and (stop is None or recover)
        with self._open_whole(hints.first_bytes) if is_whole else self._open() as source:
            if not recover:
                self._check_size()
            number, offset, end = 0, 0, source.stat.size
            if not is_whole:
                if not self.compression and (start or not self.location.is_local):
                    last = None if recover else stop
                    number, offset, end = extent_of(source, self._ready_offsets(), start, last)
                source.read_ahead(offset, end, hints.first_bytes)
            stream: Stream = PlainStream(source, offset, end, hints.on_bytes)
            if self.compression:
                stream = InflatingStream(source, self.compression, hints.on_bytes)
            scanner = Scanner(
                stream,
                str(self.location),
                self.limits,
                recover=recover,
                number=number,
                offset=offset,
                known_offsets=functools.cache(self._ready_offsets),
                batch_ends=self._offsets_of(hints.cuts),
            )
            items = self._counted(scanner, recover)
            replays = recover and self.compression
            yield from without_replays(items, self._last_fault) if replays else items

    def _counted(self, scanner: Scanner, recover: bool) -> Iterator[Records | Damage]:
        """The scanner's items, and then any difference from the stored count and size."""
        expected, damaged_to = self._expected_count, None
        for item in scanner:
            if isinstance(item, Damage):
                damaged_to = scanner.offset
            elif not recover and expected is not None and scanner.number > expected:
                item = item[: expected - scanner.number]
                if not len(item):
                    continue
            yield item
        reason = self._wrong_size() if damaged_to != scanner.offset else None
        if damaged_to is None and expected not in (None, scanner.number):
            reason = self._wrong_count(scanner.number)
        if reason:
            yield Damage(str(self.location), scanner.number, scanner.offset, 0, reason)

    def _stored_offsets(self) -> Offsets | None:
        offsets = None if self._index is None else stored_offsets(self._index)
        if offsets is not None and self._expected_count in (None, len(offsets) - 1):
            return offsets
        return None

    def _offsets_of(self, cuts: slice | None) -> Offsets | None:
        """Those of some records and of the end, if they cost little. The rest are not kept."""
        if cuts is None or not (self.location.is_local and self.seekable):
            return None
        offsets = self._stored_offsets()
        return None if offsets is None else np.append(offsets[cuts], offsets[-1])

    def _ready_offsets(self) -> Offsets | None:
        """The offsets, if they can be had without reading the file."""
        if self._offsets is None:
            offsets = self._stored_offsets()
            size = (self._is_plain and self.listed_size) or self.size
            if offsets is None or (self.seekable and offsets[-1] != size):
                offsets = cached_offsets(self.location, self._identify()[0])
            if offsets is not None and self._expected_count in (None, len(offsets) - 1):
                self._offsets = offsets
        return self._offsets

    def _all_offsets(self) -> Offsets:
        offsets = self._ready_offsets()
        return self._build_offsets() if offsets is None else offsets

    def _build_offsets(self) -> Offsets:
        self._check_size()
        offsets = None
        if self.location.is_local and not self.compression:
            with self._open() as source:
                offsets = hop_over_records(source)
        if offsets is None or self._expected_count not in (None, len(offsets) - 1):
            blocks = self.blocks(hints=ScanHints(first_bytes=AHEAD_BYTES))
            lengths = [np.empty(0, np.int64), *(block.lengths for block in blocks)]
            offsets = offsets_of(np.concatenate(lengths) + FRAME_OVERHEAD)
        cache_offsets(self.location, self._identify()[0], offsets)
        self._offsets = offsets
        return offsets

    def _take_ascending(self, numbers: Positions, in_order: bool) -> Records:
        if self.compression:
            return self._take_by_streaming(numbers)
        records = self._take_at(numbers, self._all_offsets(), in_order)
        if records is None:
            # The index is stale, or a header is damaged. A scan settles which.
            offsets = self._build_offsets()
            if (
                numbers[-1] >= len(offsets) - 1
                or (records := self._take_at(numbers, offsets)) is None
            ):
                raise self._error("the file does not match its offset index", None, None)
        return records

    def _take_locally(self, numbers: Positions) -> Records | None:
        """None unless the file is plain and local, its offsets are known, and all is well."""
        if self._offsets is None or not self.location.is_local:
            return None
        version, compression, _ = self._identify()
        if compression or self._expected_size not in (None, version.size):
            return None
        return read_local(self.location, version, numbers, self._offsets, self.limits)

    def _take_as_listed(self, numbers: Positions, in_order: bool) -> Records | None:
        """Reads a remote shard without opening it. None unless it is as its dataset listed it."""
        listed = self._listed if self._is_plain and self._index and not self._identity else None
        if listed is None or listed.size != self._expected_size:
            return None
        offsets = self._ready_offsets()
        if offsets is None or numbers[0] < 0 or numbers[-1] >= len(offsets) - 1:
            return None
        with (
            contextlib.suppress(ChangedError),
            open_source(self.location, listed, checksum=self._checksum) as source,
        ):
            return read_indexed(source, str(self.location), numbers, offsets, self.limits, in_order)
        return None

    def _take_at(
        self, numbers: Positions, offsets: Offsets, in_order: bool = False
    ) -> Records | None:
        if (records := self._take_locally(numbers)) is not None:
            return records
        with self._open() as source:
            return read_indexed(source, str(self.location), numbers, offsets, self.limits, in_order)

    def _take_by_streaming(self, numbers: Positions) -> Records:
        parts = []
        first = int(numbers[0])
        for block in self.blocks(first, int(numbers[-1]) + 1):
            low, high = np.searchsorted(numbers, [first, first + len(block)])
            parts.append(block.take(numbers[low:high] - first).copy())
            first += len(block)
        return Records.concat(parts)
