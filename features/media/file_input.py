"""The bytes of a file, from whichever way a user holds it."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...records.errors import BuildError, MissingExtraError, UsageError
from ...records.io.location import Location
from ...records.io.retries import GONE_STATUSES

# No Example can hold more.
MAX_FILE_BYTES = 2**31 - 1

_NO_SUCH_FILE = (errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.ELOOP)


class StorageError(BuildError):
    """A file that may well be good could not be fetched, so its example is not a bad one."""


class _UnfitError(ValueError):
    """What was given cannot be a file's content, however often it is tried."""


class TooLargeError(ValueError):
    """A file claims more pixels, samples or frames than its feature allows."""


@dataclass(slots=True)
class SourceFile:
    """A file's bytes as they were at one moment, or why its example is a bad one.

    `with` gives the bytes, and adds the file's name to an error about them.
    """

    data: bytes = b""
    name: str | None = None
    problem: str | None = None

    def __enter__(self) -> bytes:
        if self.problem is not None:
            raise ValueError(self.problem if self.name is None else f"{self.name}: {self.problem}")
        return self.data

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if self.name is not None and isinstance(error, ValueError):
            raise ValueError(f"{self.name}: {error}") from error


def as_file(value: Any) -> SourceFile | None:
    """Reads a path, bytes, a file object or a Hugging Face dict; None for anything else.

    Raises:
        StorageError: Reading failed for another reason than that there is no such file.
    """
    if type(value) is np.ndarray and value.ndim:
        return None
    if isinstance(value, SourceFile):
        return value
    if isinstance(value, (bytes, bytearray)):
        return SourceFile(bytes(value))
    if isinstance(value, (str, os.PathLike)):
        path = os.fsdecode(value)
        return _attempt(_read_path, path, path)
    if isinstance(value, memoryview) and value.ndim == 1 and value.itemsize == 1:
        return SourceFile(bytes(value))
    if hasattr(value, "read"):
        name = getattr(value, "name", None)
        return _attempt(_read_stream, value, name if isinstance(name, str) else None)
    if isinstance(value, Mapping) and value and value.keys() <= {"bytes", "path"}:
        if value.get("bytes") is None:
            return as_file(value.get("path"))
        file = as_file(value["bytes"])
        return file and SourceFile(file.data, value.get("path"), file.problem)
    if getattr(value, "ndim", None) == 0:
        item = np.asarray(value).item()
        return as_file(item) if isinstance(item, str | bytes) else None
    return None


def _attempt(read: Any, source: Any, name: str | None) -> SourceFile:
    try:
        return SourceFile(read(source), name)
    except (MemoryError, MissingExtraError):
        raise
    except Exception as error:  # Each store's client has errors of its own.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        name = name and name[:500]
        if isinstance(error, _UnfitError | UsageError) or (
            read is _read_path and _is_absent(error)
        ):
            return SourceFile(b"", name, f"the file cannot be read: {reason}")
        raise StorageError(
            f"{name or 'a file object'} cannot be read: {reason}; this is a failure of its "
            "storage and not a bad example, so skip_bad= does not leave it out"
        ) from error


def _is_absent(error: BaseException) -> bool:
    if isinstance(status := getattr(error, "status", None), int):
        return status in GONE_STATUSES
    # For an archive on a web server, fsspec reports any failure as a missing file.
    if isinstance(cause := error.__cause__, OSError) or hasattr(cause, "status"):
        return cause is not None and _is_absent(cause)
    is_missing = isinstance(error, FileNotFoundError | IsADirectoryError)
    return is_missing or getattr(error, "errno", None) in _NO_SUCH_FILE


def _read_path(path: str) -> bytes:
    if "\0" in path:
        raise _UnfitError("its name has a null character")
    if "://" in path:
        # Not `open`, which takes any failure of a web server for a missing file.
        data = Location(path).read_bytes()
        _check_size(len(data))
        return data
    with open(path, "rb", buffering=0) as file:
        _check_size(os.fstat(file.fileno()).st_size)
        return file.readall()


def _read_stream(stream: Any) -> bytes:
    if getattr(stream, "closed", False) is True:
        raise _UnfitError("it is a closed file")
    try:
        data = stream.read()
    except UnicodeDecodeError:
        data = ""
    if isinstance(data, str):
        raise _UnfitError("it is open as text; open it with the mode 'rb'")
    if not data:
        raise _UnfitError("it is empty, or was already read to its end; call seek(0) on it")
    _check_size(len(data))
    return bytes(data)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise _UnfitError(f"it has {size:,} bytes, and a record holds {MAX_FILE_BYTES:,} at most")


def unknown_format(expected: str, data: bytes) -> ValueError:
    """The error for bytes that are in none of the `expected` formats."""
    found = f"{len(data):,} bytes that start with {data[:24]!r}" if data else "an empty file"
    return ValueError(f"expected {expected}, found {found}")
