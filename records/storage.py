"""Where a file or folder is: a local path or an fsspec URL."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

from .errors import MissingExtraError, UsageError

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)(://|::)")
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}
_VERSION_FIELDS = (
    "ETag",
    "etag",
    "generation",
    "mtime",
    "LastModified",
    "Last-Modified",
    "created",
)


class Stat(NamedTuple):
    """A file's size, and a stamp that changes when the file is rewritten or replaced."""

    size: int
    version: str

    @classmethod
    def of(cls, result: os.stat_result) -> Stat:
        """The size and stamp of a local file."""
        return cls(result.st_size, f"{result.st_ino}-{result.st_mtime_ns}")


class Location:
    """A local path, or an fsspec URL with its storage options.

    It pickles, and a local one never imports fsspec. A relative path is fixed against the
    working directory when the location is made, and still prints as it was given.

    Example:
        >>> (Location("s3://bucket/pets") / "features.json").name
        'features.json'
    """

    __slots__ = ("_local", "_text", "storage_options")
    _local: str | None
    _text: str
    storage_options: dict[str, Any]

    def __init__(
        self,
        path: str | os.PathLike[str] | Location,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(path, Location):
            self._text, self._local = path._text, path._local
            self.storage_options = {**path.storage_options, **(storage_options or {})}
            return
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"expected a path or a URL, found {type(path).__name__}")
        self._text = os.fsdecode(path).removeprefix("file://")
        is_url = _SCHEME.match(self._text) and "://" in self._text
        self._local = None if is_url else os.path.abspath(os.path.expanduser(self._text))
        self.storage_options = dict(storage_options or {})

    def __truediv__(self, name: str) -> Location:
        child = Location(self)
        if self._local is None:
            child._text = f"{self._text.rstrip('/')}/{name}"
        else:
            child._text = os.path.join(self._text, name)
            child._local = os.path.join(self._local, name)
        return child

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Location({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self.absolute == other.absolute

    def __hash__(self) -> int:
        return hash(self.absolute)

    @property
    def absolute(self) -> str:
        """The absolute path, or the URL."""
        return self._local or self._text

    @property
    def name(self) -> str:
        """The last part of the path."""
        if self._local is not None:
            return os.path.basename(self._local)
        return self._text.rstrip("/").rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        """Whether `path` works with the `os` module."""
        return self._local is not None

    @property
    def fs(self) -> Any:
        """The fsspec file system. fsspec keeps one per process and set of options."""
        return self._resolve()[0]

    @property
    def path(self) -> str:
        """The path as `fs` takes it; for a local one, the absolute path."""
        return self._local or self._resolve()[1]

    def _resolve(self) -> tuple[Any, str]:
        from fsspec.core import url_to_fs

        scheme = self._text.partition("://")[0]
        try:
            fs, path = url_to_fs(self.absolute, **self.storage_options)
        except ImportError as error:
            fix = f'in a clone of recordloom, run: pip install ".[{_EXTRAS.get(scheme)}]"'
            raise MissingExtraError(
                f"{self}: {scheme}:// needs a package that is not installed; "
                f"{fix if scheme in _EXTRAS else error}"
            ) from error
        except ValueError as error:
            raise UsageError(f"{self}: {error}") from error
        return fs, path

    def open(self, mode: str = "rb") -> IO[bytes]:
        """Opens the file in a binary `mode`."""
        if self._local is not None:
            return open(self._local, mode)
        fs, path = self._resolve()
        stream: IO[bytes] = fs.open(path, mode)
        return stream

    def read_bytes(self) -> bytes:
        """The whole file."""
        if self._local is not None:
            with self.open() as stream:
                return stream.read()
        fs, path = self._resolve()
        return bytes(fs.cat_file(path))

    def _fresh(self) -> tuple[Any, str]:
        """As `_resolve`, without the listings that fsspec remembers: others may have written."""
        fs, path = self._resolve()
        fs.invalidate_cache()
        return fs, path

    def exists(self) -> bool:
        """Whether a file or folder is here."""
        if self._local is not None:
            return os.path.exists(self._local)
        fs, path = self._fresh()
        return bool(fs.exists(path))

    def is_dir(self) -> bool:
        """Whether a folder is here."""
        if self._local is not None:
            return os.path.isdir(self._local)
        fs, path = self._fresh()
        if self._text.startswith(("http://", "https://")):
            # fsspec calls every page that it can fetch a folder, and downloads it to find out.
            return self._text.endswith("/") or not fs.exists(path)
        return bool(fs.isdir(path))

    def stat(self) -> Stat:
        """The file's size and version. The size is -1 where a server does not tell it."""
        if self._local is not None:
            return Stat.of(os.stat(self._local))
        fs, path = self._fresh()
        info = fs.info(path)
        version = next((str(info[field]) for field in _VERSION_FIELDS if info.get(field)), "")
        return Stat(-1 if info["size"] is None else int(info["size"]), version)

    def glob(self, pattern: str | None = None) -> list[Location]:
        """What matches `pattern` in this folder or, with none, this location as a pattern.

        Returns:
            Files and folders, sorted by path.
        """
        if self._local is not None:
            if pattern is not None:
                names = glob.glob(pattern, root_dir=self._local, recursive=True)
                return [self / name for name in sorted(names)]
            paths = glob.glob(os.path.expanduser(self._text), recursive=True)
            return [Location(path) for path in sorted(paths)]
        fs, path = (self if pattern is None else self / pattern)._fresh()
        urls = (fs.unstrip_protocol(match) for match in sorted(fs.glob(path)))
        return [Location(url, self.storage_options) for url in urls]
