"""Requests that change an object store, and objects that appear whole or not at all."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

from ..errors import BuildError, Error
from .location import Location
from .retries import retried

T = TypeVar("T")

_SMALLEST_PART = 8 << 20
# S3 allows 10,000.
_MOST_PARTS = 5000


class StoreError(BuildError, OSError):
    """An object store refused a request of a write, or could not be reached."""


@contextlib.contextmanager
def store_errors(location: Location) -> Iterator[None]:
    """Turns whatever a client raises, except for an absent or a present object, into one kind."""
    try:
        yield
    except (Error, FileNotFoundError, FileExistsError):
        raise
    except Exception as error:
        raise StoreError(f"cannot write {location}: {str(error) or repr(error)}") from error


def request(location: Location, call: Callable[[Any, str], T]) -> T:
    """Calls `call` with the file system and the path. It is repeated after a passing failure."""
    with store_errors(location):
        return retried(lambda: call(location.fs, location.path))


class Upload:
    """An object that appears when it is closed. fsspec's files also appear after a failure.

    Args:
        location: Where it is to be.
        exclusive: Whether to raise `FileExistsError`, and not replace, if an object is there.
        size: About how large it will be. If that is known, it is sent in smaller parts.
    """

    def __init__(self, location: Location, *, exclusive: bool = False, size: int = 0) -> None:
        self._location, self._exclusive = location, exclusive
        self._part = _SMALLEST_PART * (1 + size // (_SMALLEST_PART * _MOST_PARTS)) if size else None
        # A small object goes in one request. A large one becomes a file that is sent in parts.
        self._start: bytearray | None = bytearray()
        self._file: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if kind is None:
                self.close()
        finally:
            self.discard()

    def write(self, data: Any) -> None:
        """Adds bytes."""
        with store_errors(self._location):
            if self._start is not None:
                self._start += memoryview(data)
                if len(self._start) < _SMALLEST_PART:
                    return
                data, self._start = self._start, None
                mode = "xb" if self._exclusive else "wb"
                location = self._location
                self._file = location.fs.open(location.path, mode, block_size=self._part)
            self._file.write(data)

    def close(self) -> None:
        """Makes the object appear."""
        if self._start is not None:
            content, self._start = bytes(self._start), None
            mode = "create" if self._exclusive else "overwrite"
            request(self._location, lambda fs, path: fs.pipe_file(path, content, mode=mode))
        elif self._file is not None:
            with store_errors(self._location):
                self._file.close()
            self._file = None

    def discard(self) -> None:
        """Gives up an object that has not appeared."""
        file, self._file, self._start = self._file, None, None
        if file is not None:
            with contextlib.suppress(Exception):
                file.discard()
            # Otherwise it would send what it holds when it is collected.
            with contextlib.suppress(AttributeError):
                file.closed = True
