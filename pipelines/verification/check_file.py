"""Checking one file of records: its bytes, its values and its media."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np

from ...features.columns.from_lists import restore
from ...features.media.base import Media
from ...records.errors import DatasetError, Error, NotFoundError, RecordError
from ...records.example.decode import decode_examples
from ...records.example.value_lists import row_of
from ...records.io.location import Location
from ...records.io.range_reader import explaining
from ...records.io.storage_failures import raise_if_storage_failed
from ...records.limits import limited_by
from ...records.metadata.dataset_info import Shard
from ...records.record_batch import Records
from ...records.tfrecord.file import RecordFile
from ...records.tfrecord.frames import FRAME_OVERHEAD
from ...records.tfrecord.index import decode_index
from ...records.tfrecord.resync import Damage
from ...records.tfrecord.scanner import ScanHints
from ..decoded_size import DECODED_BYTES, Growth, when_decoded
from ..parsers.foreign import ForeignParser, values_under
from ..parsers.parser import Parser
from ..sources.record_ranges import runs

OnProgress = Callable[[int, int], object]

# After this many records of one file that do not fit, only its checksums are checked.
MOST_MISMATCHES = 100
_EXAMPLES_AT_ONCE = 4096


@dataclass(frozen=True)
class Problem:
    """Something that `verify` found wrong.

    Attributes:
        file: The file.
        reason: What was expected and what was found.
        record: The record's number in the file, from 0, if the problem has one.
        offset: The record's first byte in the file, after decompression.
        feature: The path of the feature, for a record that does not fit the schema.
    """

    file: str
    reason: str
    record: int | None = None
    offset: int | None = None
    feature: str | None = None

    def __str__(self) -> str:
        feature = self.feature and repr(self.feature)
        parts = ("record ", self.record), ("offset ", self.offset), ("feature ", feature)
        place = [self.file, *(f"{label}{value}" for label, value in parts if value is not None)]
        return f"{', '.join(place)}: {self.reason}"


def problem_of(error: Error, file: str) -> Problem:
    """The problem that an error stands for. It lies in `file`, unless the error knows better."""
    if isinstance(error, RecordError):
        feature = error.feature or None
        return Problem(error.file or file, error.reason, error.record, error.offset, feature)
    if isinstance(error, NotFoundError) and str(error).startswith(f"{file} does not exist"):
        return Problem(file, "this shard is missing")
    return Problem(file, str(error).removeprefix(f"{file}: "))


class FileCheck:
    """Collects the problems of one file. Without a parser, values are not checked.

    Attributes:
        count: The number of intact records.
    """

    def __init__(self, file: RecordFile, parser: Parser | None, on_progress: OnProgress | None):
        self._file, self._parser, self._on_progress = file, parser, on_progress
        self._name = str(file.location)
        self._lengths = [np.empty(0, np.int64)]
        self._mismatches = self._bytes_summed = self._crc = 0
        self.problems: list[Problem] = []
        self.count = 0
        self.is_damaged = False

    def blocks(self, first_bytes: int) -> Iterator[Records]:
        """The intact records, for `read`. Damage and the file's checksum are noted on the way."""
        hints = ScanHints(first_bytes=first_bytes, on_bytes=self._add_to_checksum)
        return self._file.blocks(on_damage=self._note_damage, hints=hints)

    def _add_to_checksum(self, data: bytes) -> None:
        self._crc = google_crc32c.extend(self._crc, data)
        self._bytes_summed += len(data)

    def _checksum(self) -> str:
        # ArrayRecord and Parquet are read by their own libraries.
        if self._bytes_summed != self._file.size:
            return checksum_of(self._file.location)
        return f"crc32c:{self._crc:08x}"

    def read(self, blocks: Iterable[Records]) -> None:
        """Checks every record."""
        limits = self._file.limits
        growth = when_decoded(self._parser.features) if self._parser else Growth()
        for block in blocks:
            self.count += len(block)
            self._lengths.append(block.lengths)
            with limited_by(limits):
                sizes = np.maximum(growth.of(block.lengths), DECODED_BYTES // _EXAMPLES_AT_ONCE)
                for start, stop in runs(sizes, min(DECODED_BYTES, limits.batch_bytes)):
                    self._check_values(block[start:stop])
            if self._on_progress:
                self._on_progress(len(block), block.nbytes)

    def _note_damage(self, damage: Damage) -> None:
        self.is_damaged = True
        lost = f" ({damage.bytes_lost:,} bytes unreadable)" if damage.bytes_lost else ""
        self.problems.append(
            Problem(self._name, damage.reason + lost, damage.record, damage.offset)
        )

    def _check_values(self, records: Records) -> None:
        # Features are checked one at a time, so the records before a bad one may hold another.
        pending = [records]
        while pending and self._parser is not None:
            if not len(records := pending.pop()):
                continue
            try:
                _check_records(self._parser, records)
            except RecordError as error:
                self.problems.append(problem_of(records.locate(error), self._name))
                pending += [records[error.index + 1 :], records[: error.index]]
                self._mismatches += 1
            if self._mismatches == MOST_MISMATCHES:
                self._parser = None
                reason = f"{MOST_MISMATCHES} records do not fit; the rest were checked by CRC only"
                self.problems.append(Problem(self._name, reason))

    def compare(self, shard: Shard, directory: Location) -> None:
        """Checks an intact file against its stored checksum and index."""
        if shard.checksum and (found := self._checksum()) != shard.checksum:
            reason = f"the file has changed: expected the checksum {shard.checksum}, found {found}"
            self.problems.append(Problem(self._name, reason))
        elif shard.index:
            index = directory / shard.index
            if reason := _index_fault(index, np.concatenate(self._lengths)):
                self.problems.append(Problem(str(index), reason))


def _index_fault(index: Location, lengths: Any) -> str:
    try:
        with explaining(index):
            offsets = decode_index(index.read_bytes())
    except DatasetError as error:
        raise_if_storage_failed(error)
        return "this index is missing" if isinstance(error, NotFoundError) else str(error)
    is_right = np.array_equal(np.diff(offsets) - FRAME_OVERHEAD, lengths)
    return "" if is_right else "the index does not match its shard"


def checksum_of(location: Location) -> str:
    """The checksum of a file, as a manifest has it."""
    checksum = 0
    with explaining(location), location.open() as stream:
        while block := stream.read(8 << 20):
            checksum = google_crc32c.extend(checksum, block)
    return f"crc32c:{checksum:08x}"


def _check_records(parser: Parser, records: Records) -> None:
    """Raises for a record that does not fit the features, or whose media does not decode."""
    features = parser.features
    if isinstance(parser, ForeignParser):
        lists = (
            parser.checked_lists(records) if parser.changes else parser.key_mapping.lists(records)
        )
    else:
        kinds = features.stored_kinds
        lists = decode_examples(records, kinds, limits=parser.limits, strict=parser.trusted)
    features.undecoded().from_stored(restore(features.root_layout, lists))
    for path, feature in features.walk():
        if isinstance(feature, Media) and feature.storage.dtype.kind == "O":
            column = values_under(path, lists)
            for at, value in enumerate(column.values):
                try:
                    feature.verify(value.as_py())
                except RecordError as error:
                    error.index, error.path = row_of(column.offsets, at), (path,)
                    raise
