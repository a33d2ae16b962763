"""Objects that are read by plain HTTP requests: on web servers, and in Google Cloud Storage."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping
from typing import IO, Any

import aiohttp

from ..retries import GONE_STATUSES, StatusError
from ..stat import Stat
from .event_loop import lock_for
from .objects import Body, RemoteObject, byte_range, part_of, read_body

# A large download may take any time, but not stand still.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
_MOST_DOWNLOADS = 128

# Temporary copies of objects that are only served whole, by process, address and version.
_downloads: dict[tuple[int, str, str], tuple[IO[bytes], Stat]] = {}


class WebObject(RemoteObject):
    """A file on a web server, read through the session and options of fsspec's client."""

    async def _send(
        self, method: str, headers: dict[str, str], version: Stat | None, **options: Any
    ) -> aiohttp.ClientResponse:
        fs = self._fs
        given = fs.kwargs if "timeout" in fs.client_kwargs else {"timeout": _TIMEOUT, **fs.kwargs}
        # A weak tag never matches, and a date is no tag. `get` compares them in the answer.
        if version and version.version.startswith('"'):
            headers["If-Match"] = version.version
        options = {**given, **options, "headers": {**given.get("headers", {}), **headers}}
        session: aiohttp.ClientSession = await fs.set_session()
        return await session.request(method, fs.encode_url(self._path), **options)

    def _version_in(self, headers: Mapping[str, str]) -> str:
        return headers.get("ETag") or headers.get("Last-Modified", "")

    @property
    def _is_gzip_file(self) -> bool:
        """Whether gzip is the file's own format, and not an encoding to be undone."""
        return self._path.partition("?")[0].endswith(".gz")

    @contextlib.asynccontextmanager
    async def _answer(
        self, method: str, headers: dict[str, str], version: Stat | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        decodes = "Range" not in headers and not self._is_gzip_file
        headers = {"Accept-Encoding": "identity", **headers}
        async with await self._send(method, headers, version, auto_decompress=decodes) as answer:
            if answer.status in GONE_STATUSES:
                raise FileNotFoundError(self._path)
            if answer.status >= 300:
                retry_after = answer.headers.get("Retry-After", "")
                raise StatusError(answer.status, await self._reason(answer), retry_after)
            yield answer

    async def _reason(self, answer: aiohttp.ClientResponse) -> str:
        return answer.reason or ""

    def _is_encoded(self, answer: aiohttp.ClientResponse) -> bool:
        encoding = answer.headers.get("Content-Encoding") or "identity"
        return encoding != "identity" and not self._is_gzip_file

    async def _stat(self) -> Stat:
        # A signed address allows one method only, and some servers know no HEAD.
        with contextlib.suppress(StatusError, FileNotFoundError):
            return await self._stat_by("HEAD")
        return await self._stat_by("GET")

    async def _stat_by(self, method: str) -> Stat:
        async with self._answer(method, {}) as answer:
            size = None if self._is_encoded(answer) else answer.content_length
            return Stat(-1 if size is None else size, self._version_in(answer.headers))

    async def _read(self) -> bytes:
        async with self._answer("GET", {}) as answer:
            return await answer.read()

    async def _get(self, start: int, stop: int, version: Stat | None) -> tuple[Body, Stat]:
        if version and (download := _downloads.get(self._key(version.version))):
            self.needs_confirming = True
        else:
            async with self._answer("GET", {"Range": byte_range(start, stop)}, version) as answer:
                found, extent = (
                    self._version_in(answer.headers),
                    answer.headers.get("Content-Range"),
                )
                if self._is_encoded(answer) or (extent or "").endswith("*"):
                    answer.close()
                    async with self._answer("GET", {}, version) as whole:
                        download = await self._download(whole)
                elif answer.status == 206 and not extent:
                    size = (version or await self._stat()).size  # The answer should have told it.
                    return await answer.read(), Stat(size, found)
                elif extent or (answer.content_length or stop + 1) <= stop:
                    body = await read_body(answer.content.read, answer.content_length)
                    return part_of(body, start, stop, extent, found)
                else:
                    download = await self._download(answer)
        file, stat = download
        file.seek(start)
        return file.read(stop - start), stat

    def _key(self, version: str) -> tuple[int, str, str]:
        return os.getpid(), self._path, version

    async def _download(self, answer: aiohttp.ClientResponse) -> tuple[IO[bytes], Stat]:
        """Keeps the whole of an answer on disk, so that each range need not fetch it again."""
        key = self._key(version := self._version_in(answer.headers))
        earlier = _downloads.get(key)
        async with lock_for(key):
            if _downloads.get(key, earlier) is earlier:
                with contextlib.ExitStack() as on_failure:
                    file = on_failure.enter_context(tempfile.TemporaryFile())
                    async for chunk in answer.content.iter_any():
                        file.write(chunk)
                    file.flush()
                    on_failure.pop_all()
                _make_room()
                _downloads[key] = file, Stat(file.tell(), version)
            return _downloads[key]


def _make_room() -> None:
    """Drops the oldest downloads while they are many, or take more of the disk than is left."""
    while len(_downloads) >= _MOST_DOWNLOADS or (
        sum(stat.size for _, stat in _downloads.values())
        > shutil.disk_usage(tempfile.gettempdir()).free
    ):
        _downloads.pop(next(iter(_downloads)))[0].close()


@atexit.register
def _close_downloads() -> None:
    for file, _ in _downloads.values():
        file.close()


class GoogleObject(WebObject):
    """An object read with gcsfs's session and credentials.

    Its `cat_file` drops the headers, which tell the size, the generation and the encoding.
    """

    async def _send(
        self, method: str, headers: dict[str, str], version: Stat | None, **options: Any
    ) -> aiohttp.ClientResponse:
        fs = self._fs
        if self._is_gzip_file:
            headers["Accept-Encoding"] = "gzip"  # Or else Google may decompress it.
        session: aiohttp.ClientSession = await fs._set_session()
        return await session.request(
            method,
            fs.url(self._path),
            params=fs._get_params({"ifGenerationMatch": (version and version.version) or None}),
            headers=fs._get_headers(headers),
            timeout=fs.requests_timeout or _TIMEOUT,
            **options,
        )

    def _version_in(self, headers: Mapping[str, str]) -> str:
        return headers.get("x-goog-generation", "")

    async def _reason(self, answer: aiohttp.ClientResponse) -> str:
        # Google says which account lacks which permission.
        return f"{answer.reason} {await answer.text(errors='replace'):.500}"

    async def _stat(self) -> Stat:
        bucket, key, generation = self._fs.split_path(self._path)
        if not key:
            raise FileNotFoundError(self._path)
        info = await self._fs._call(
            "GET", "b/{}/o/{}", bucket, key, json_out=True, generation=generation
        )
        is_decoded = info.get("contentEncoding") == "gzip" and not self._is_gzip_file
        return Stat(-1 if is_decoded else int(info["size"]), str(info.get("generation", "")))

    async def _read(self) -> bytes:
        try:
            return await super()._read()
        except StatusError as error:
            if error.status != 400:
                raise
            return await RemoteObject._read(self)

    async def _get(self, start: int, stop: int, version: Stat | None) -> tuple[Body, Stat]:
        try:
            data, found = await super()._get(start, stop, version)
            if found.version:
                return data, found
        except StatusError as error:
            if error.status != 400:
                raise
        # gcsfs knows other ways: zonal buckets need gRPC, and some emulators name no generation.
        self.needs_confirming = True
        return await RemoteObject._get(self, start, stop, version)
