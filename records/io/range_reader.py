"""Reading ranges of one version of a file, local or remote.

A source is opened for one read and closed after it, so readers hold no descriptor between reads and
share nothing across threads or forks. Nothing is memory-mapped: a file that shrinks under a map
kills the process.
"""

from __future__ import annotations

import functools
import itertools
import os
import stat
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import numpy as np

from ..buffers import Bytes, Positions, join_ranges
from ..core import kernels
from ..errors import DatasetError, Error, NotFoundError
from ..example.value_lists import offsets_of
from .location import Location, Stat

_BYTES_AT_ONCE = 32 << 20


class Source(Protocol):
    """An open file. Every read fails if the file is no longer the version that `stat` describes.

    Attributes:
        stat: The file's size and version.
        gap: As many bytes as can be read in the time that another request takes.
    """

    stat: Stat
    gap: int

    def read_into(self, offset: int, out: Bytes) -> None:
        """Fills `out` from `offset`."""

    def read_runs(self, starts: Positions, stops: Positions) -> Bytes:
        """The ranges, end to end, in writable memory."""


def changed(location: Location) -> DatasetError:
    """The error for a file that is not the one that a reader first opened."""
    return DatasetError(f"{location} has changed since it was opened; load the dataset again")


class explaining:
    """A context that turns a file system's failures into errors that name the file."""

    def __init__(self, location: Location) -> None:
        self._location = location

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, Exception) or isinstance(error, Error):
            return
        if isinstance(error, FileNotFoundError):
            raise NotFoundError(f"{self._location} does not exist, or cannot be reached") from error
        # Each fsspec back end has exceptions of its own.
        if isinstance(error, OSError) or not self._location.is_local:
            raise DatasetError(f"{self._location} cannot be read: {error}") from error


def open_source(location: Location, version: Stat | None) -> AbstractContextManager[Source]:
    """Opens a file, which must still be `version` if that is given."""
    if location.is_local:
        return _LocalSource(location, version)
    return nullcontext(_RemoteSource(location, version))


class _LocalSource:
    gap = 4 << 10

    def __init__(self, location: Location, version: Stat | None) -> None:
        self._location = location
        with explaining(location):
            if version is None and not stat.S_ISREG(os.stat(location.path).st_mode):
                raise DatasetError(f"{location} is a folder, a pipe or a device; expected a file")
            self._descriptor = os.open(location.path, os.O_RDONLY | os.O_NONBLOCK)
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
            if not (size := os.preadv(self._descriptor, [out[done:].data], offset + done)):
                return False
            done += size
        return True

    def read_runs(self, starts: Positions, stops: Positions) -> Bytes:
        ends = offsets_of(stops - starts).tolist()
        data = kernels.empty_bytes(ends[-1])
        runs = zip(starts.tolist(), itertools.pairwise(ends), strict=True)
        with explaining(self._location):
            self._confirm(all(self._fill(at, data[low:high]) for at, (low, high) in runs))
        return data


class _RemoteSource:
    gap = 256 << 10

    def __init__(self, location: Location, version: Stat | None) -> None:
        self._location = location
        with explaining(location):
            self._told = location.stat()
            self.stat = self._told
            if self.stat.size < 0:
                self.stat = self.stat._replace(size=len(_download(location, self._told)))
        if version not in (None, self.stat):
            raise changed(location)

    def read_into(self, offset: int, out: Bytes) -> None:
        out[:] = self.read_runs(np.array([offset]), np.array([offset + len(out)]))

    def read_runs(self, starts: Positions, stops: Positions) -> Bytes:
        location, total = self._location, int((stops - starts).sum())
        if not total:
            return np.empty(0, np.uint8)
        with explaining(location):
            if self._told.size < 0 or not _serves_ranges(location, self._told):
                data = join_ranges(_download(location, self._told), starts, stops)[0]
            else:
                paths = [location.path] * len(starts)
                runs = location.fs.cat_ranges(paths, starts.tolist(), stops.tolist())
                for run in runs:
                    if isinstance(run, Exception):
                        raise run
                data = np.frombuffer(bytearray().join(runs), np.uint8)
            if len(data) != total or location.stat() != self._told:
                raise changed(location)
        return data


@functools.lru_cache(maxsize=4096)
def _serves_ranges(location: Location, version: Stat) -> bool:
    """Simple web servers answer a request for a range with the whole file."""
    if version.size < 2 or not location.is_web:
        return True
    return len(location.fs.cat_file(location.path, 0, 1)) == 1


@functools.lru_cache(maxsize=2)
def _download(location: Location, version: Stat) -> Bytes:
    data = np.frombuffer(location.read_bytes(), np.uint8)
    if version.size not in (-1, len(data)):
        raise changed(location)
    return data


def read_bytes(source: Source, offset: int, size: int) -> bytes:
    """Up to `size` bytes from `offset`."""
    out = np.empty(max(min(size, source.stat.size - offset), 0), np.uint8)
    source.read_into(offset, out)
    return out.tobytes()


def read_ranges(source: Source, starts: Positions, stops: Positions) -> Bytes:
    """Ascending ranges that do not overlap, end to end. Near ones share a request."""
    gaps = starts[1:] - stops[:-1]
    apart = gaps > source.gap
    if apart.all():
        return source.read_runs(starts, stops)
    gaps[apart] = 0
    runs = starts[np.append(True, apart)], stops[np.append(apart, True)]
    if not gaps.any():
        return source.read_runs(*runs)
    sizes = stops - starts
    places = offsets_of(sizes[:-1] + gaps)
    if places[-1] > _BYTES_AT_ONCE:
        halves = (slice(len(starts) // 2), slice(len(starts) // 2, None))
        return np.concatenate([read_ranges(source, starts[half], stops[half]) for half in halves])
    return join_ranges(source.read_runs(*runs), places, places + sizes)[0]
