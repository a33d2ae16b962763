"""Objects in S3, read through s3fs's client, since its `cat_file` takes no `If-Match`.

botocore spends 2 ms on making a request, which is as long as a megabyte takes to arrive. So the
range and the condition are added after it has signed, and for a minute the same request serves for
other ranges of the object. S3 asks only that the host and the `x-amz-` headers be signed.
"""

from __future__ import annotations

import contextlib
import contextvars
import copy
import time
import weakref
from dataclasses import dataclass
from typing import Any

from ..stat import Stat
from .objects import Body, RemoteObject, byte_range, part_of, read_body

# S3 honours a signature for 15 minutes, of which a clock that is off may take some.
_REUSE_SECONDS = 60


@dataclass
class _Sending:
    """Headers for the request that this task's client is making, and then that request."""

    headers: dict[str, str]
    request: Any = None


_sending: contextvars.ContextVar[_Sending | None] = contextvars.ContextVar("sending", default=None)


def _before_send(request: Any, **event: Any) -> None:
    if sending := _sending.get():
        request.headers.update(sending.headers)
        sending.request = request


class _Signed:
    """The requests that one client has lately signed, by path."""

    def __init__(self, client: Any) -> None:
        client.meta.events.register("before-send.s3.GetObject", _before_send)
        self._requests: dict[str, Any] = {}
        self._since = 0.0

    def recent(self) -> dict[str, Any]:
        if time.time() - self._since > _REUSE_SECONDS:
            self._requests, self._since = {}, time.time()
        return self._requests


_signed: weakref.WeakKeyDictionary[Any, _Signed] = weakref.WeakKeyDictionary()


class S3Object(RemoteObject):
    """An object whose requests name its `ETag`."""

    async def _send(self, operation: str) -> Any:
        bucket, key, version_id = self._fs.split_path(self._path)
        if not key:
            raise FileNotFoundError(self._path)
        options = {"VersionId": version_id} if version_id else {}
        return await self._fs._call_s3(
            operation, Bucket=bucket, Key=key, **self._fs.req_kw, **options
        )

    async def _download(self) -> tuple[Body, Any]:
        answer = await self._send("get_object")
        with contextlib.closing(answer["Body"]) as body:
            return await read_body(body.read, answer.get("ContentLength")), answer

    async def _stat(self) -> Stat:
        answer = await self._send("head_object")
        return Stat(answer["ContentLength"], answer.get("ETag", ""))

    async def _read(self) -> bytes:
        return bytes((await self._download())[0])

    async def _get(self, start: int, stop: int, version: Stat | None) -> tuple[Body, Stat]:
        headers = {"Range": byte_range(start, stop)}
        headers |= {"If-Match": version.version} if version and version.version else {}
        await self._fs.set_session()
        client = await self._fs.get_s3(self._fs.split_path(self._path)[0])
        if client not in _signed:
            _signed[client] = _Signed(client)
        requests = _signed[client].recent()
        if earlier := requests.get(self._path):
            if part := await _again(client, earlier, headers):
                return part_of(part[0], start, stop, *part[1:])
            requests.pop(self._path, None)
        token = _sending.set(sending := _Sending(headers))
        try:
            data, answer = await self._download()
        finally:
            _sending.reset(token)
        requests[self._path] = sending.request
        return part_of(data, start, stop, answer.get("ContentRange"), answer.get("ETag", ""))


async def _again(client: Any, sent: Any, headers: dict[str, str]) -> tuple[Body, str, str] | None:
    """The body, range and tag of an answer. None leaves whatever went wrong to the client."""
    with contextlib.suppress(Exception):
        request = copy.copy(sent)
        request.headers = sent.headers.copy()
        request.headers.pop("If-Match", None)
        request.headers.update(headers)
        with contextlib.closing((await client._endpoint.http_session.send(request)).raw) as answer:
            if answer.status == 206:
                body = await read_body(answer.content.read, answer.content_length)
                return body, answer.headers["Content-Range"], answer.headers.get("ETag", "")
    return None
