"""Many serialized records in one buffer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from .buffers import Bytes, Positions, binary_array, binary_parts, join_ranges
from .core import kernels
from .errors import RecordError, UsageError
from .example.value_lists import Offsets, offsets_of

_E = TypeVar("_E", bound=RecordError)
UNKNOWN = -1
_FRAMING_BYTES = 32
# The file, the number and the offset, which stand before any marks.
_PLACES = 3


@dataclass(slots=True)
class Origins:
    """Where records came from.

    Attributes:
        files: The names of the files.
        places: A row per record: its file's position in `files`, its number in that file, and its
            offset there. Each is `UNKNOWN` where it does not apply. Any marks follow.
    """

    files: tuple[str, ...]
    places: Positions

    @classmethod
    def in_file(cls, file: str, numbers: Positions, offsets: Positions | int = UNKNOWN) -> Origins:
        """The origins of records that all came from `file`."""
        places = np.zeros((len(numbers), _PLACES), np.int64)
        places[:, 1], places[:, 2] = numbers, offsets
        return cls((file,), places)


class Records:
    """Serialized records, as ranges of one buffer. Slicing and `take` copy no payload.

    Attributes:
        data: The buffer. What lies between records has no meaning.
        starts: Each record's first byte.
        stops: The byte after each record's last.
        origins: The file, number and offset of each record, if they came from files.

    Example:
        >>> list(Records.of([b"a", b"", b"ccc"]).take([2, 0]))
        [b'ccc', b'a']
    """

    __slots__ = ("data", "origins", "starts", "stops")

    def __init__(
        self, data: Bytes, starts: Positions, stops: Positions, origins: Origins | None = None
    ) -> None:
        self.data = data
        self.starts = starts
        self.stops = stops
        self.origins = origins

    @classmethod
    def of(cls, payloads: Iterable[bytes]) -> Records:
        """Copies `payloads` into one buffer."""
        items = list(payloads)
        try:
            data = np.frombuffer(b"".join(items), np.uint8)
        except TypeError as error:
            raise UsageError(f"serialized records must be bytes: {error}") from None
        offsets = offsets_of(np.fromiter(map(len, items), np.int64, len(items)))
        return cls(data, offsets[:-1], offsets[1:])

    @classmethod
    def from_arrow(cls, array: pa.Array | pa.ChunkedArray) -> Records:
        """The values of a binary array that has no nulls."""
        if isinstance(array, pa.ChunkedArray):
            return cls.concat([cls.from_arrow(chunk) for chunk in array.chunks])
        if array.null_count:
            raise UsageError(f"serialized records cannot be null, and {array.null_count} are")
        data, offsets = binary_parts(array)
        return cls(data, offsets[:-1], offsets[1:])

    @classmethod
    def concat(cls, parts: Sequence[Records]) -> Records:
        """The records of all `parts`, in order."""
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else cls.of([])
        origins = concat_origins(parts)
        starts = np.concatenate([part.starts for part in parts])
        stops = np.concatenate([part.stops for part in parts])
        if all(part.data is parts[0].data for part in parts):
            return cls(parts[0].data, starts, stops, origins)
        counts = np.array([len(part) for part in parts])
        firsts = offsets_of(counts)[:-1]
        lows, highs = np.minimum.reduceat(starts, firsts), np.maximum.reduceat(stops, firsts)
        bases = offsets_of(highs - lows)
        if bases[-1] > (stops - starts).sum() + _FRAMING_BYTES * len(starts):
            # The records lie far apart, and what is between them should not be held.
            return cls.concat([part.copy() for part in parts])
        spans = zip(parts, lows.tolist(), highs.tolist(), strict=True)
        data = kernels.empty_bytes(bases[-1])
        np.concatenate([part.data[low:high] for part, low, high in spans], out=data)
        shifts = np.repeat(bases[:-1] - lows, counts)
        return cls(data, starts + shifts, stops + shifts, origins)

    def copy(self) -> Records:
        """The same records in a buffer of their own, so that a larger one can be freed."""
        data, offsets = join_ranges(self.data, self.starts, self.stops)
        return Records(data, offsets[:-1], offsets[1:], self.origins)

    def _packed(self) -> tuple[Bytes, Offsets]:
        if len(self) and np.array_equal(self.starts[1:], self.stops[:-1]):
            return self.data[self.starts[0] : self.stops[-1]], offsets_of(self.lengths)
        return join_ranges(self.data, self.starts, self.stops)

    def to_arrow(self) -> pa.LargeBinaryArray:
        """The records as an Arrow array, which is a copy unless they lie end to end."""
        return binary_array(*self._packed())

    @property
    def lengths(self) -> Positions:
        """The size of each record."""
        return self.stops - self.starts

    @property
    def nbytes(self) -> int:
        """The size of all records."""
        return int(self.lengths.sum())

    def __len__(self) -> int:
        return len(self.starts)

    def __repr__(self) -> str:
        return f"<Records: {len(self):,} records, {self.nbytes:,} bytes>"

    def __iter__(self) -> Iterator[bytes]:
        view = self.data.data
        for start, stop in zip(self.starts.tolist(), self.stops.tolist(), strict=True):
            yield view[start:stop].tobytes()

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> Records: ...
    def __getitem__(self, index: int | slice) -> bytes | Records:
        if isinstance(index, slice):
            return self._select(index)
        return self.data[self.starts[index] : self.stops[index]].tobytes()

    def take(self, indices: ArrayLike) -> Records:
        """The records at `indices`, in that order."""
        return self._select(np.asarray(indices, np.int64))

    def _select(self, rows: Any) -> Records:
        origins = self.origins and Origins(self.origins.files, self.origins.places[rows])
        return Records(self.data, self.starts[rows], self.stops[rows], origins)

    def marked(self, at: int, marks: Positions) -> Records:
        """The same records, each carrying a row of `marks` from the place `at` on."""
        files, places = (self.origins.files, self.origins.places) if self.origins else ((), None)
        origins = Origins(files, with_columns(places, _PLACES + at, marks))
        return Records(self.data, self.starts, self.stops, origins)

    def marks(self, at: int) -> Positions:
        """The mark that each record carries in this place."""
        assert self.origins is not None
        return np.ascontiguousarray(self.origins.places[:, _PLACES + at])

    def locate(self, error: _E) -> _E:
        """Gives `error` the file, number and offset of record `error.index`, and returns it."""
        if self.origins is not None and error.file is None and 0 <= error.index < len(self):
            file, number, offset = self.origins.places[error.index, :_PLACES].tolist()
            if file != UNKNOWN:
                error.file, error.record = self.origins.files[file], number
                error.offset = None if offset == UNKNOWN else offset
        return error


def concat_origins(parts: Sequence[Records]) -> Origins | None:
    """The origins of the records of all `parts`, in order."""
    known = [part.origins or Origins((), np.full((len(part), _PLACES), UNKNOWN)) for part in parts]
    files: dict[str, int] = {}
    ids, bases = [], []
    for origins in known:
        ids.append(UNKNOWN)
        bases.append(len(ids))
        ids += [files.setdefault(file, len(files)) for file in origins.files]
    width = max(origins.places.shape[1] for origins in known)
    if not files and width == _PLACES:
        return None
    places = np.concatenate([_widened(origins.places, width) for origins in known])
    places[:, 0] = np.array(ids)[places[:, 0] + np.repeat(bases, list(map(len, parts)))]
    return Origins(tuple(files), places)


def with_columns(table: Positions | None, at: int, columns: Positions) -> Positions:
    """A table of at most `at` columns, filled up to those with `UNKNOWN`, and then `columns`."""
    wider = _widened(columns[:, :0] if table is None else table, at + columns.shape[1])
    wider[:, at:] = columns
    return wider


def _widened(table: Positions, width: int) -> Positions:
    if table.shape[1] == width:
        return table
    wider = np.full((len(table), width), UNKNOWN)
    wider[:, : table.shape[1]] = table
    return wider
