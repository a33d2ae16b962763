"""An HTTP server on loopback that counts requests and bytes, and adds delay and faults."""

import asyncio
import contextlib
import dataclasses
import re
import threading
import urllib.parse
from collections.abc import Callable, Mapping
from typing import NamedTuple

import aiohttp
import yarl
from aiohttp import web

_OF_ONE_HOP = {"connection", "transfer-encoding", "expect", "keep-alive"}
_LONGEST_HOLD_SECONDS = 20


@dataclasses.dataclass
class Request:
    method: str
    target: str  # The path and the query, still quoted.
    headers: Mapping[str, str]
    body: bytes
    status: int | None = None
    sent: int = 0  # The bytes of the answer's body.

    @property
    def path(self):
        return urllib.parse.unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str] = {}
    body: bytes | memoryview = b""


@dataclasses.dataclass
class Fault:
    how: int | str | Callable
    pattern: str
    method: str | None
    after: int
    times: float
    hits: int = 0

    def strikes(self, request):
        target = urllib.parse.unquote(request.target)
        if self.method not in (None, request.method) or not re.search(self.pattern, target):
            return False
        self.after -= 1
        if self.after >= 0 or self.hits >= self.times:
            return False
        self.hits += 1
        return True


class Proxy:
    """Serves what the coroutine `backend(request)` answers, while it is entered.

    Attributes:
        url: Its address.
        delay: The seconds that each request waits.
        bytes_per_second: The speed of a link that all answers share, or None for no limit.
        requests: All since the last `reset`, in the order of their arrival.
        ignored: A pattern for the requests that are served, but not counted, held or spoilt.
        missing_status: The status in place of 404. S3 says 403 to those who may not list.
    """

    def __init__(self, backend):
        self._backend = backend
        self.ignored, self._link_free_at = None, 0
        self.reset()

    def reset(self):
        """Forgets the counts, the delay and the faults."""
        self.delay, self.missing_status = 0, 404
        self.requests, self.faults, self.bytes_per_second = [], [], None
        self._company, self._gathered = None, asyncio.Event()

    def gather(self, count, pattern=""):
        """Holds the requests that match until `count` of them wait, whatever the machine's load.

        The result `is_set()` if they did. A client that never sends so many is let go in the end.
        """
        self._company = count, pattern, len(self.matching(pattern))
        return self._gathered

    def fail(self, how, pattern="", *, method=None, after=0, times=1):
        """Spoils `times` requests whose path and query match `pattern`, once `after` have passed.

        `how` is a status to answer with; "drop", which hangs up before the store is asked; "lose",
        which hangs up after the store has acted; "cut", which sends half of the body; or a
        function, which is called in a thread with the request before it goes on. `times` may be
        `math.inf`. The result counts its `hits`.
        """
        self.faults.append(fault := Fault(how, pattern, method, after, times))
        return fault

    def matching(self, pattern="", method=None):
        return [
            request
            for request in self.requests
            if method in (None, request.method)
            and re.search(pattern, urllib.parse.unquote(request.target))
        ]

    def bytes_sent(self, pattern=""):
        return sum(request.sent for request in self.matching(pattern))

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *failure):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        server = web.Server(self._serve, access_log=None, auto_decompress=False)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _serve(self, incoming):
        if incoming.headers.get("Expect") == "100-continue":
            await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await incoming.content.read()
        request = Request(incoming.method, incoming.raw_path, incoming.headers, body)
        how = None
        if not (self.ignored and re.search(self.ignored, request.target)):
            self.requests.append(request)
            how = next((fault.how for fault in self.faults if fault.strikes(request)), None)
            if self._company:
                await self._wait_for_company(request)
        answer = await self._answer(request, how)
        request.body = b""
        response = web.StreamResponse(status=answer.status, headers=answer.headers)
        if request.method != "HEAD":
            response.content_length = len(answer.body)
        with contextlib.suppress(ConnectionError):
            if how not in ("drop", "lose"):
                body = b"" if request.method == "HEAD" else answer.body
                body = body[: len(body) // 2] if how == "cut" else body
                request.status, request.sent = answer.status, len(body)
                await response.prepare(incoming)
                await response.write(body)
            if how in ("drop", "lose", "cut") and incoming.transport:
                incoming.transport.close()
        return response

    async def _answer(self, request, how):
        if self.delay:
            await asyncio.sleep(self.delay)
        if callable(how):
            await asyncio.to_thread(how, request)
        elif isinstance(how, int) or how == "drop":
            return Answer(500 if how == "drop" else how)
        answer = await self._backend(request)
        if answer.status == 404 and self.missing_status != 404:
            return Answer(self.missing_status)
        if self.bytes_per_second:
            now = self._loop.time()
            seconds = len(answer.body) / self.bytes_per_second
            self._link_free_at = max(self._link_free_at, now) + seconds
            await asyncio.sleep(self._link_free_at - now)
        return answer

    async def _wait_for_company(self, request):
        count, pattern, earlier = self._company
        if len(self.matching(pattern)) - earlier >= count:
            self._gathered.set()
        elif re.search(pattern, urllib.parse.unquote(request.target)):
            try:
                await asyncio.wait_for(self._gathered.wait(), _LONGEST_HOLD_SECONDS)
            except TimeoutError:
                self._company = None


def forwarding(port):
    """A back end that asks the server at this port of loopback."""

    async def forward(request):
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _OF_ONE_HOP}
        async with (
            aiohttp.ClientSession(auto_decompress=False) as session,
            session.request(
                request.method,
                yarl.URL(f"http://127.0.0.1:{port}{request.target}", encoded=True),
                headers=headers,
                data=request.body or None,
                allow_redirects=False,
                skip_auto_headers=["Accept-Encoding", "Content-Type"],
            ) as response,
        ):
            headers = {k: v for k, v in response.headers.items() if k.lower() not in _OF_ONE_HOP}
            return Answer(response.status, headers, await response.read())

    return forward
