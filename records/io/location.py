"""Where a file or folder is: a local path or an fsspec URL."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any

from ..errors import MissingExtraError, UsageError
from .retries import retried, status_of
from .stat import Stat
from .threads import MOST_REQUESTS

if TYPE_CHECKING:
    from .remote.block_cache import BlockCache
    from .remote.objects import RemoteObject


_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)(://|::)")
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}


class _Clients(dict[int, Any]):
    """By process, the asynchronous file system that a URL shares with those below it.

    fsspec would make one for each read under `skip_instance_cache`, and its older versions one for
    each thread.
    """

    def __reduce__(self) -> tuple[object, ...]:
        return _Clients, ()


class Location:
    """A local path, or an fsspec URL with its storage options.

    It pickles, and a local one never imports fsspec. A relative path is fixed against the
    working directory when the location is made, and still prints as it was given. Requests to a
    store are tried again after failures that may pass.

    Attributes:
        cache: Keeps the ranges that are read from this URL, and from those below it.

    Example:
        >>> (Location("s3://bucket/pets") / "features.json").name
        'features.json'
    """

    __slots__ = ("_clients", "_local", "_text", "cache", "storage_options")
    _clients: _Clients
    _local: str | None
    _text: str
    cache: BlockCache | None
    storage_options: dict[str, Any]

    def __init__(
        self,
        path: str | os.PathLike[str] | Location,
        storage_options: Mapping[str, Any] | None = None,
        cache: BlockCache | None = None,
    ) -> None:
        if storage_options is not None and not (
            isinstance(storage_options, Mapping)
            and all(isinstance(name, str) for name in storage_options)
        ):
            # The value is not shown, since it may hold a secret.
            raise UsageError(
                "storage_options must be a dict of fsspec's options by name, "
                f"found {type(storage_options).__name__}"
            )
        if isinstance(path, Location):
            self._text, self._local = path._text, path._local
            self.storage_options = {**path.storage_options, **(storage_options or {})}
            self.cache = cache or path.cache
            self._clients = _Clients() if storage_options else path._clients
            return
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"expected a path or a URL, found {type(path).__name__}")
        self._text = os.fsdecode(path).removeprefix("file://")
        if not self._text:
            raise UsageError("expected a path or a URL, found an empty string")
        if "\0" in self._text:
            raise UsageError(f"a path cannot hold a null character, found {self._text!r}")
        is_url = _SCHEME.match(self._text) and "://" in self._text
        self._local = None if is_url else os.path.abspath(os.path.expanduser(self._text))
        self.storage_options = dict(storage_options or {})
        self.cache, self._clients = cache, _Clients()

    def __truediv__(self, name: str) -> Location:
        child = Location(self)
        if self._local is None:
            own, outer = self._links()
            child._text = f"{own if own.endswith('://') else own.rstrip('/') + '/'}{name}{outer}"
        else:
            child._text = os.path.join(self._text, name)
            child._local = os.path.join(self._local, name)
        return child

    def _links(self) -> tuple[str, str]:
        """A URL such as `zip://pets::s3://bucket/a.zip`, cut before what it is inside."""
        cut = self._text.find("::", self._text.index("://"))
        return (self._text, "") if cut < 0 else (self._text[:cut], self._text[cut:])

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
        return self._links()[0].rstrip("/").rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        """Whether `path` works with the `os` module."""
        return self._local is not None

    @property
    def is_web(self) -> bool:
        """Whether it is an HTTP address, in which `?` starts a query and folders are pages."""
        return self._text.startswith(("http://", "https://"))

    @property
    def fs(self) -> Any:
        """The fsspec file system, without the listings it remembers: others may have written."""
        fs = self._resolve()[0]
        fs.invalidate_cache()
        return fs

    def remote(self) -> RemoteObject:
        """The object at this URL."""
        from .remote.choose_object import object_at

        return object_at(*self._resolve(), lambda: self.fs)

    @property
    def path(self) -> str:
        """The path as `fs` takes it; for a local one, the absolute path."""
        return self._local or self._resolve()[1]

    def _resolve(self) -> tuple[Any, str]:
        from fsspec.core import url_to_fs

        if (fs := self._clients.get(os.getpid())) is not None:
            return fs, fs._strip_protocol(self._text)
        scheme = self._text.partition("://")[0]
        options = self.storage_options
        try:
            if scheme in ("s3", "s3a") and "::" not in self._text:
                options = _with_more_connections(options)
            fs, path = url_to_fs(self.absolute, **options)
        except ImportError as error:
            fix = f'in a clone of recordloom, run: pip install ".[{_EXTRAS.get(scheme)}]"'
            raise MissingExtraError(
                f"{self}: {scheme}:// needs a package that is not installed; "
                f"{fix if scheme in _EXTRAS else error}"
            ) from error
        except ValueError as error:
            raise UsageError(f"{self}: {error}") from error
        except TypeError as error:
            raise UsageError(f"{self}: storage_options do not fit {scheme}://: {error}") from error
        if type(fs).async_impl:
            from .remote.event_loop import adopt

            adopt(fs)
            if "::" not in self._text:
                self._clients[os.getpid()] = fs
        return fs, path

    def open(self, mode: str = "rb") -> IO[bytes]:
        """Opens the file in a binary `mode`."""
        stream: IO[bytes] = (open if self.is_local else self.fs.open)(self.path, mode)
        return stream

    def read_bytes(self) -> bytes:
        """The whole file."""
        if not self.is_local:
            from .remote.event_loop import run

            return run(self.remote().read())
        with self.open() as stream:
            return stream.read()

    def exists(self) -> bool:
        """Whether a file or folder is here."""
        if self.is_local:
            return os.path.exists(self.path)
        if not self.is_web:
            return bool(retried(lambda: self.fs.exists(self.path)))
        # fsspec calls a web address missing whatever goes wrong.
        try:
            self.stat()
        except FileNotFoundError:
            return False
        return True

    def is_dir(self) -> bool:
        """Whether a folder is here, as far as one may look."""
        if self.is_local:
            return os.path.isdir(self.path)
        try:
            if self.is_web:
                # fsspec calls every page that it can fetch a folder, and downloads it to find out.
                return self._text.endswith("/") or not self.exists()
            return bool(retried(lambda: self.fs.isdir(self.path)))
        except OSError as error:
            if status_of(error) != 403:
                raise
            return False

    def stat(self) -> Stat:
        """The file's size and version. The size is -1 where a server does not tell it."""
        if self._local is not None:
            return Stat.of(os.stat(self._local))
        from .remote.event_loop import run

        return run(self.remote().stat())

    def is_missing(self, error: Exception) -> bool:
        """Whether `error`, from a request for this file, says that it is not there.

        S3 answers 403 for a missing object to those who may not list the bucket, and so do the
        servers in front of it. Asking for a name that cannot exist shows whether this one does.
        """
        if self.is_local or status_of(error) != 403:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        absent = Location(self)
        absent._text = ".absent".join(self._links())
        try:
            absent.read_bytes()
        except Exception as other:
            return status_of(other) == 403
        return False

    def entries(self) -> dict[str, bool]:
        """Each name in this folder, and whether it is a folder."""
        if self.is_local:
            with os.scandir(self.path) as entries:
                return {entry.name: entry.is_dir() for entry in entries}
        inside = self.path.rstrip("/") + "/"
        # A web server lists a folder only under the name that ends in a slash.
        listed = retried(lambda: self.fs.ls(inside if self.is_web else self.path, detail=True))
        types = {entry["name"].removeprefix(inside).rstrip("/"): entry["type"] for entry in listed}
        # A store may list the folder itself, and a page has links that only sort it.
        plain = re.compile("[^/?]+" if self.is_web else "[^/]+")
        return {name: kind == "directory" for name, kind in types.items() if plain.fullmatch(name)}

    def listed_stats(self) -> dict[str, Stat]:
        """The files in this folder by name, where one listing tells their versions; else none."""
        if not self._text.startswith(("s3://", "s3a://", "gs://", "gcs://")):
            return {}
        listed = (info for info in self.fs.ls(self.path, detail=True) if info["type"] == "file")
        return {info["name"].rpartition("/")[2]: Stat.told(info) for info in listed}

    def glob(self) -> list[Location]:
        """The files and folders that match this location as a pattern, sorted by path."""
        if self.is_local:
            urls = glob.glob(os.path.expanduser(self._text), recursive=True)
        else:
            own, outer = self._links()
            # fsspec's paths leave out a host, a user and any chain of file systems.
            start, found, _ = own.rpartition(self.path)
            restore = start.__add__ if found else self.fs.unstrip_protocol
            urls = [restore(match) + outer for match in retried(lambda: self.fs.glob(self.path))]
        matches = [Location(url, self.storage_options, self.cache) for url in sorted(urls)]
        for match in matches:
            match._clients = self._clients
        return matches


def _with_more_connections(options: dict[str, Any]) -> dict[str, Any]:
    """Options for s3fs, whose client would let ten requests out at a time."""
    from fsspec.config import conf

    configured = {**conf.get("s3", {}), **conf.get("s3a", {}), **options}.get("config_kwargs")
    config = {"max_pool_connections": MOST_REQUESTS, **(configured or {})}
    return {**options, "config_kwargs": config}
