"""The other containers that TFDS writes Examples to: ArrayRecord and Parquet."""

from __future__ import annotations

import abc
import contextlib
import functools
import io
import os
import threading
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from .buffers import Positions
from .errors import DamageError, DatasetError, Error
from .example.value_lists import offsets_of
from .io.location import Location
from .io.range_reader import SourceStream, changed, explaining
from .io.sniff import ARRAY_RECORD_MAGIC, Compression
from .io.stat import Stat
from .optional_imports import import_extra
from .record_batch import Origins, Records
from .tfrecord.file import RecordFile
from .tfrecord.resync import Damage
from .tfrecord.scanner import BLOCK_BYTES, ScanHints, placed


class _Container(RecordFile, abc.ABC):
    """A file that its own library reads, and that knows its count."""

    _name: str
    _count: int | None = None

    @abc.abstractmethod
    def _count_records(self) -> int:
        """The number of records in the file."""

    @abc.abstractmethod
    def _read(self, numbers: Positions) -> Records:
        """The records with these ascending numbers."""

    def _require_storage(self) -> None:
        """Called when the library has failed. Raises if the fault may be that of storage."""

    def _block_starts(self) -> list[int]:
        count = self._found_count()
        return list(range(0, count, max(count * BLOCK_BYTES // max(self.size, 1), 1)))

    def _split(self, first: int, stop: int) -> int:
        """Where to cut a range into parts that can be read apart; `first` if nowhere."""
        return (first + stop) // 2

    def __len__(self) -> int:
        return self._found_count() if self._expected_count is None else self._expected_count

    @property
    def known_count(self) -> int | None:
        return self._count if self._expected_count is None else self._expected_count

    @property
    def compression(self) -> Compression | None:
        return None

    def sizes(self, numbers: Positions) -> Positions:
        # Neither format tells the size of a record before it is read.
        return np.full(len(numbers), self.size // len(self) + 1)

    @contextlib.contextmanager
    def _reading(self, record: int | None = None) -> Iterator[None]:
        """Explains the library's failures, and refuses what it read from a changed file."""
        version = self._identify()[0]
        try:
            yield
        except Error:
            raise
        except (OSError, RuntimeError, ValueError, pa.ArrowException) as error:
            self._require_storage()
            reason = f"this {self._name} file is damaged, or is not one: {error}"
            raise self._error(reason, record, None) from error
        finally:
            with explaining(self.location, holds_records=True):
                # Each request for a remote file names its version.
                if self.location.is_local and self.location.stat() != version:
                    raise changed(self.location)

    def _found_count(self) -> int:
        if self._count is None:
            with self._reading():
                self._count = self._count_records()
        return self._count

    def _checked_read(self, numbers: Positions) -> Records:
        file = str(self.location)
        with self._reading(int(numbers[0])):
            records = self._read(numbers)
        if (length := records.lengths.max()) > self.limits.record_bytes:
            error = self.limits.refusal("record_bytes", f"the record has {length:,} bytes")
            raise placed(error, file, int(numbers[records.lengths.argmax()]), None)
        return Records(records.data, records.starts, records.stops, Origins.in_file(file, numbers))

    def _take_ascending(self, numbers: Positions, in_order: bool) -> Records:
        if self._found_count() != len(self):
            raise self._error(self._wrong_count(self._found_count()), None, None)
        return self._checked_read(numbers)

    def _read_range(self, first: int, stop: int, recover: bool) -> Iterator[Records | Damage]:
        """Reads a block. One that fails is halved, to tell the intact records from the lost."""
        try:
            yield self._checked_read(np.arange(first, stop))
        except DamageError as error:
            if (middle := self._split(first, stop)) > first:
                yield from self._read_range(first, middle, recover)
                yield from self._read_range(middle, stop, recover)
            elif recover:
                reason = f"{error.reason}; records lost: {stop - first:,}"
                yield Damage(str(self.location), first, None, 0, reason)
            else:
                raise

    def _scan(
        self, start: int, stop: int | None, recover: bool, hints: ScanHints
    ) -> Iterator[Records | Damage]:
        file = str(self.location)
        if not recover:
            self._check_size()
        try:
            count, starts = self._found_count(), self._block_starts()
        except DamageError as error:
            yield Damage(file, start, 0, self.size, error.reason)
            return
        if count != len(self) and not recover:
            raise self._error(self._wrong_count(count), None, None)
        for first, end in zip(starts, [*starts[1:], count], strict=False):
            if end > start:
                yield from self._read_range(max(first, start), end, recover)
        if reason := self._wrong_count(count) if count != len(self) else self._wrong_size():
            yield Damage(file, count, self.size, 0, reason)


class ArrayRecordFile(_Container):
    """A local ArrayRecord file."""

    _name = "ArrayRecord"
    _was_read_through = False

    def _require_storage(self) -> None:
        # The library has one error for everything, so the file is tried without it. One damaged
        # chunk fails for each of its records, and only the first failure pays for a whole pass.
        with explaining(self.location, holds_records=True), self.location.open() as stream:
            stream.read(1)
            while not self._was_read_through and stream.read(BLOCK_BYTES):
                pass
        self._was_read_through = True

    def _reader(self) -> tuple[Any, threading.Lock]:
        if not self.location.is_local:
            raise DatasetError(f"{self.location}: ArrayRecord files must be local; copy it first")
        return _array_record_reader(self.location, self._identify()[0], os.getpid())

    def _count_records(self) -> int:
        return int(self._reader()[0].num_records())

    def _read(self, numbers: Positions) -> Records:
        reader, lock = self._reader()
        with lock:
            try:
                return Records.of(reader.read(numbers.tolist()))
            except RuntimeError:
                # A reader that has failed once fails for good.
                _array_record_reader.cache_clear()
                raise


def import_array_record() -> Any:
    """The library that reads and writes ArrayRecord files, imported at first use."""
    return import_extra("array_record.python.array_record_module", "array-record")


@functools.lru_cache(maxsize=64)
def _array_record_reader(location: Location, version: Stat, pid: int) -> tuple[Any, threading.Lock]:
    """Opening reads the file's whole index, so the latest readers are kept."""
    # Without its thread pool the reader survives a fork.
    options = "readahead_buffer_size:0,max_parallelism:0"
    reader = import_array_record().ArrayRecordReader(location.path, options)
    if not reader.ok():
        reader.close()
        raise RuntimeError("it cannot be opened")
    return reader, threading.Lock()


class _WatchedStream(io.RawIOBase):
    """Keeps the failure of a read, since Arrow raises OSError for damage too."""

    def __init__(self, stream: IO[bytes] | SourceStream) -> None:
        self._stream = stream
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except Exception as error:
            # A damaged footer may ask for a size that no read can have.
            if not isinstance(error, MemoryError | OverflowError):
                self.failure = error
            raise


class ParquetFile(_Container):
    """A Parquet file whose column `data` holds the records."""

    _name = "Parquet"
    _metadata: Any = None

    @contextlib.contextmanager
    def _stream(self) -> Iterator[IO[bytes] | SourceStream]:
        if not self.location.is_local:
            with self._open() as source:
                yield SourceStream(source)
            return
        with explaining(self.location, holds_records=True):
            opened = self.location.open()
        with opened:
            yield opened

    @contextlib.contextmanager
    def _table(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with self._stream() as opened, _WatchedStream(opened) as stream:
            try:
                table = pq.ParquetFile(
                    stream, metadata=self._metadata, page_checksum_verification=True
                )
                self._metadata = table.metadata
                yield table
            finally:
                if stream.failure:
                    with explaining(self.location, holds_records=True):
                        raise stream.failure

    def _count_records(self) -> int:
        with self._table() as table:
            schema = table.schema_arrow
        binary = (pa.binary(), pa.large_binary())
        if "data" not in schema.names or schema.field("data").type not in binary:
            raise DatasetError(
                f"{self.location}: expected a binary column 'data' of serialized Examples, found "
                f"the columns {schema.names}; import it as a table instead"
            )
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        self._group_offsets = offsets_of(np.array([group.num_rows for group in groups], np.int64))
        if (np.diff(self._group_offsets) < 0).any():
            raise ValueError("a row group has a negative number of rows")
        return int(self._group_offsets[-1])

    def _block_starts(self) -> list[int]:
        """Blocks are whole row groups, since part of one costs as much to read."""
        starts = super()._block_starts()
        groups = np.searchsorted(self._group_offsets, starts, side="right") - 1
        return sorted(set(self._group_offsets[groups].tolist()))

    def _split(self, first: int, stop: int) -> int:
        inner = self._group_offsets[(first < self._group_offsets) & (self._group_offsets < stop)]
        return int(inner[len(inner) // 2]) if len(inner) else first

    def _read(self, numbers: Positions) -> Records:
        self._found_count()
        groups = np.searchsorted(self._group_offsets, numbers, side="right") - 1
        distinct, firsts = np.unique(groups, return_index=True)
        parts = []
        with self._table() as table:
            for group, rows in zip(distinct.tolist(), np.split(numbers, firsts[1:]), strict=True):
                column = table.read_row_group(group, ["data"], use_threads=False)["data"]
                first, stop = self._group_offsets[group : group + 2]
                if column.null_count or len(column) != stop - first:
                    raise ValueError(f"row group {group} has missing rows")
                part = Records.from_arrow(column).take(rows - first)
                parts.append(part if len(rows) == len(column) else part.copy())
        return Records.concat(parts)

    def _wrong_count(self, found: int) -> str:
        reason = super()._wrong_count(found)
        if found < len(self):
            reason += (
                "; TFDS's Parquet writer (as of 4.9.10) drops rows from shards of more than 100 "
                "and still counts them, so build the dataset again in another format"
            )
        return reason


_FORMATS = {"tfrecord": RecordFile, "array_record": ArrayRecordFile, "parquet": ParquetFile}


def file_format_of(file: RecordFile) -> str:
    """The name of an opened file's format."""
    return next((name for name, kind in _FORMATS.items() if type(file) is kind), "tfrecord")


def open_loose_file(location: Location, **options: Any) -> RecordFile:
    """A file that no directory describes. A local one may be ArrayRecord, going by its content."""
    head = b""
    if location.is_local and os.path.isfile(location.path):
        # The first read explains a file that cannot be opened.
        with contextlib.suppress(OSError), open(location.path, "rb", buffering=0) as stream:
            head = stream.read(len(ARRAY_RECORD_MAGIC))
    return (ArrayRecordFile if head == ARRAY_RECORD_MAGIC else RecordFile)(location, **options)


def open_record_file(
    location: Location | str | os.PathLike[str], file_format: str = "tfrecord", **options: Any
) -> RecordFile:
    """A `RecordFile` for a "tfrecord", "array_record" or "parquet" file, with its options."""
    if file_format not in _FORMATS:
        raise DatasetError(
            f"{location}: expected one of the formats {', '.join(_FORMATS)}; found {file_format!r}"
        )
    return _FORMATS[file_format](location, **options)
