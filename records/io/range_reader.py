"""Reading ranges of one version of a file, local or remote.

A source is opened for one read and closed after it, so readers hold no descriptor between reads and
share nothing across threads or forks. Nothing is memory-mapped: a file that shrinks under a map
kills the process.
"""

from __future__ import annotations

import io
import itertools
import os
import stat
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from ..buffers import Bytes, Positions, join_ranges
from ..core import kernels
from ..errors import DatasetError, Error, NotFoundError
from ..example.value_lists import offsets_of
from .location import Location
from .stat import Stat, VersionError

# The farthest that one file is read ahead.
AHEAD_BYTES = 32 << 20
# A pipe would block the opening, and Windows would change line ends.
READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_BYTES_AT_ONCE = 32 << 20
# As many bytes of a local file as can be read in the time that another call takes.
_GAP_BYTES = 4 << 10


class Source(Protocol):
    """An open file. Every read fails if the file is no longer the version that `stat` describes.

    Attributes:
        stat: The file's size and version.
    """

    stat: Stat

    def read_into(self, offset: int, out: Bytes) -> None:
        """Fills `out` from `offset`."""

    def read_ranges(self, starts: Positions, stops: Positions, in_order: bool) -> Bytes:
        """Ascending ranges that do not overlap, end to end, in writable memory.

        Args:
            in_order: The reader is on its way through the file, and will not come back.
        """

    def read_ahead(self, offset: int, end: int, first_bytes: int) -> None:
        """Says that `read_into` will go from `offset` to `end`, and how much to fetch at once."""


class ChangedError(DatasetError):
    """A file is not the one that a reader first opened."""


_RELOAD = "; if its dataset was updated or replaced after it was loaded, load it again"


def changed(location: Location) -> ChangedError:
    """The error for such a file."""
    return ChangedError(f"{location} has changed since it was opened; load the dataset again")


class explaining:
    """A context that turns a file system's failures into errors that name the file."""

    def __init__(self, location: Location, *, holds_records: bool = False) -> None:
        self._location, self._holds_records = location, holds_records

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, Exception) or isinstance(error, Error):
            return
        if isinstance(error, VersionError):
            raise changed(self._location) from None
        if isinstance(error, FileNotFoundError):
            reason = f"{self._location} does not exist, or cannot be reached"
            raise NotFoundError(reason + (_RELOAD if self._holds_records else "")) from error
        # Each fsspec back end has exceptions of its own.
        if isinstance(error, OSError) or not self._location.is_local:
            reason = str(error) or type(error).__name__
            raise DatasetError(f"{self._location} cannot be read: {reason}") from error


def open_source(
    location: Location, version: Stat | None, head_bytes: int = 1, checksum: str | None = None
) -> AbstractContextManager[Source]:
    """Opens a file, which must still be `version` if that is given.

    Args:
        head_bytes: How much of a remote file to fetch with the request that tells its version.
        checksum: What its dataset says of its content. A cache tells versions apart by that too.
    """
    if location.is_local:
        return _LocalSource(location, version)
    return _RemoteSource(location, version, head_bytes, checksum)


class _LocalSource:
    def __init__(self, location: Location, version: Stat | None) -> None:
        self._location = location
        with explaining(location, holds_records=True):
            if version is None and not stat.S_ISREG(os.stat(location.path).st_mode):
                raise DatasetError(f"{location} is a folder, a pipe or a device; expected a file")
            self._descriptor = os.open(location.path, READ_FLAGS)
        self.stat = version or Stat.of(os.fstat(self._descriptor))

    def __enter__(self) -> Source:
        return self

    def __exit__(self, *failure: object) -> None:
        os.close(self._descriptor)

    def _confirm(self, complete: bool) -> None:
        if not complete or Stat.of(os.fstat(self._descriptor)) != self.stat:
            raise changed(self._location)

    def read_into(self, offset: int, out: Bytes) -> None:
        with explaining(self._location):
            self._confirm(self._fill(offset, out))

    def _fill(self, offset: int, out: Bytes) -> bool:
        done = 0
        while done < len(out):
            if not (size := self._read(offset + done, out[done:].data)):
                return False
            done += size
        return True

    def _read(self, offset: int, out: memoryview) -> int | None:
        # A fork shares the descriptor's position, but no platform without `preadv` forks by itself.
        if hasattr(os, "preadv"):
            return os.preadv(self._descriptor, [out], offset)
        with io.FileIO(self._descriptor, closefd=False) as file:
            file.seek(offset)
            return file.readinto(out)

    def read_ahead(self, offset: int, end: int, first_bytes: int) -> None:
        """The operating system sees to that."""

    def read_ranges(self, starts: Positions, stops: Positions, in_order: bool) -> Bytes:
        gaps = starts[1:] - stops[:-1]
        apart = gaps > _GAP_BYTES
        if apart.all():
            return self._read_runs(starts, stops)
        gaps[apart] = 0
        runs = starts[np.append(True, apart)], stops[np.append(apart, True)]
        if not gaps.any():
            return self._read_runs(*runs)
        sizes = stops - starts
        places = offsets_of(sizes[:-1] + gaps)
        if places[-1] > _BYTES_AT_ONCE:
            halves = (slice(len(starts) // 2), slice(len(starts) // 2, None))
            return np.concatenate([self.read_ranges(starts[h], stops[h], in_order) for h in halves])
        return join_ranges(self._read_runs(*runs), places, places + sizes)[0]

    def _read_runs(self, starts: Positions, stops: Positions) -> Bytes:
        ends = offsets_of(stops - starts).tolist()
        data = kernels.empty_bytes(ends[-1])
        runs = zip(starts.tolist(), itertools.pairwise(ends), strict=True)
        with explaining(self._location):
            self._confirm(all(self._fill(at, data[low:high]) for at, (low, high) in runs))
        return data


class _RemoteSource:
    def __init__(
        self, location: Location, version: Stat | None, head_bytes: int, checksum: str | None
    ) -> None:
        from .remote.pinned import PinnedObject, SequentialReader

        self._location, self._is_new = location, version is None
        self._ahead: SequentialReader | None = None
        with explaining(location, holds_records=True):
            name = f"{location} {checksum}"
            self._pinned = PinnedObject(
                location.remote(), version, head_bytes, location.cache, name
            )
        self.stat = self._pinned.stat

    def __enter__(self) -> Source:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._ahead:
            self._ahead.close()

    def read_ahead(self, offset: int, end: int, first_bytes: int) -> None:
        with explaining(self._location, holds_records=True):
            if not self._is_new:
                self._pinned.revalidate()
            self._ahead = self._pinned.read_ahead(offset, end, first_bytes, AHEAD_BYTES)

    def read_into(self, offset: int, out: Bytes) -> None:
        if self._ahead and self._ahead.position == offset:
            with explaining(self._location):
                self._ahead.fill(out)
        else:
            out[:] = self.read_ranges(np.array([offset]), np.array([offset + len(out)]), True)

    def read_ranges(self, starts: Positions, stops: Positions, in_order: bool) -> Bytes:
        with explaining(self._location, holds_records=True):
            return self._pinned.read_ranges(starts, stops, in_order)


def read_bytes(source: Source, offset: int, size: int) -> bytes:
    """Up to `size` bytes from `offset`."""
    out = np.empty(max(min(size, source.stat.size - offset), 0), np.uint8)
    source.read_into(offset, out)
    return out.tobytes()


class SourceStream(io.RawIOBase):
    """A source as a file object, for libraries that read by themselves."""

    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.stat.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = read_bytes(
            self._source, self._position, self._source.stat.size if size < 0 else size
        )
        self._position += len(data)
        return data
