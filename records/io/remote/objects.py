"""One object in a store, through any fsspec file system."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from ...core import kernels
from ..retries import status_of
from ..stat import Stat, VersionError
from .event_loop import in_thread, request

Body = bytes | memoryview
# A piece of this size is still in the processor's cache when it is copied.
_PIECE_BYTES = 256 << 10
_LARGEST_REUSED_BYTES = 16 << 20


class RemoteObject:
    """A file of any fsspec file system, whose requests cannot name a version.

    The public methods wait their turn and try again. Subclasses override the single tries.

    Args:
        resolve: Gives the file system for the calling thread.
    """

    def __init__(self, fs: Any, path: str, resolve: Callable[[], Any]) -> None:
        self._fs, self._path, self._resolve = fs, path, resolve
        self._one_at_a_time = asyncio.Lock()
        # Whether a read is only known to be of the right version once `confirm` has said so.
        self.needs_confirming = type(self)._get is RemoteObject._get

    async def stat(self) -> Stat:
        """The size and version. The size is -1 where only a download tells it."""
        return await request(self._stat)

    async def read(self) -> bytes:
        """All of whichever version is there."""
        return await request(self._read)

    async def head(self, size: int) -> tuple[Body, Stat]:
        """Up to `size` bytes from the start of whichever version is there, and that version."""
        try:
            data, found = await request(self._get, 0, size, None)
        except OSError as error:
            if status_of(error) != 416:
                raise
            return b"", await self.stat()  # An empty object has no ranges.
        if len(data) != min(size, found.size):
            raise VersionError
        return data, found

    async def get(self, start: int, stop: int, version: Stat) -> Body:
        """A range of that version."""
        try:
            data, found = await request(self._get, start, stop, version)
        except OSError as error:
            if status_of(error) in (412, 416):
                raise VersionError from error
            raise
        # Some servers ignore a request's condition.
        if found != version or len(data) != stop - start:
            raise VersionError
        return data

    async def confirm(self, version: Stat) -> None:
        """Fails unless what `get` has given so far was of this version."""
        if self.needs_confirming:
            found = await self.stat()
            if found.version != version.version or found.size not in (-1, version.size):
                raise VersionError

    async def _stat(self) -> Stat:
        return Stat.told(await self._call("info"))

    async def _read(self) -> bytes:
        return bytes(await self._call("cat_file"))

    async def _get(self, start: int, stop: int, version: Stat | None) -> tuple[Body, Stat]:
        version = version or await self._stat()
        if version.size < 0:
            whole = await self._read()
            return whole[start:stop], Stat(len(whole), version.version)
        stop = min(stop, version.size)
        return await self._call("cat_file", start=start, end=stop) if stop else b"", version

    async def _call(self, method: str, **options: Any) -> Any:
        if type(self._fs).async_impl:
            self._fs.invalidate_cache()
            return await getattr(self._fs, f"_{method}")(self._path, **options)

        def call() -> Any:
            # fsspec gives each thread a blocking client of its own. An archive is opened once.
            fs = self._resolve() if self._fs.cachable else self._fs
            return getattr(fs, method)(self._path, **options)

        async with self._one_at_a_time:
            return await in_thread(call)


async def read_body(read: Callable[..., Awaitable[bytes]], size: int | None) -> Body:
    """All of an answer, in memory that is reused. Clients would hold it twice, in fresh pages."""
    if size is None or not _PIECE_BYTES < size <= _LARGEST_REUSED_BYTES:
        return await read()
    body, done = kernels.empty_bytes(size).data, 0
    while piece := await read(_PIECE_BYTES):
        body[done : done + len(piece)] = piece
        done += len(piece)
    return body[:done]


def byte_range(start: int, stop: int) -> str:
    """The value of a `Range` header."""
    return f"bytes={start}-{stop - 1}"


def part_of(
    body: Body, start: int, stop: int, content_range: str | None, version: str
) -> tuple[Body, Stat]:
    """The range that was asked for and the object's version, from an answer with some or all."""
    if content_range is None:
        return body[start:stop], Stat(len(body), version)
    return body, Stat(int(content_range.rpartition("/")[2]), version)
