"""Reading one version of a remote object: many ranges at once, or ahead in order."""

from __future__ import annotations

import collections
from concurrent.futures import Future

import numpy as np

from ...buffers import Bytes, Positions, join_ranges
from ...core import kernels
from ..stat import Stat, VersionError
from .block_cache import BLOCK_BYTES, BlockCache, CachedObject
from .event_loop import buffer_slot, in_thread, lock_for, run, start, together
from .objects import Body, RemoteObject
from .plan_requests import REQUEST_BYTES, Request, plan_requests

# Up to this size, one request is quicker than a first that tells the version and then several.
_WHOLE_BYTES = 4 * REQUEST_BYTES


class PinnedObject:
    """One version of an object, read through a cache if there is one.

    Args:
        version: The version, or None for the one that is there now.
        head_bytes: How much to fetch with the request that finds that out.
        name: What the cache knows the object by.

    Attributes:
        head: The first bytes, if they came with the version.
    """

    def __init__(
        self,
        remote: RemoteObject,
        version: Stat | None,
        head_bytes: int,
        cache: BlockCache | None,
        name: str,
    ) -> None:
        self._remote = remote
        self.head: Body = b""
        # A cache may hold the first bytes already.
        if version is None and cache and (told := run(remote.stat())).size >= 0 and told.version:
            version = told
        if version is None:
            self.head, version = run(
                remote.head(head_bytes if head_bytes <= _WHOLE_BYTES else REQUEST_BYTES)
            )
        self.stat = version
        if cache and not version.version:
            cache.warn("the server does not tell one version of a file from another")
        self._cached = CachedObject(cache, name, version) if cache and version.version else None

    def revalidate(self) -> None:
        """Fails if the cache could answer for a version that the store no longer has."""
        if self._cached and run(self._remote.stat()).version != self.stat.version:
            raise VersionError

    def read_ahead(
        self, offset: int, end: int, first_bytes: int, most_bytes: int
    ) -> SequentialReader:
        """Begins to read in order."""
        return SequentialReader(self, offset, end, first_bytes, most_bytes)

    def read_ranges(self, starts: Positions, stops: Positions, in_order: bool) -> Bytes:
        """Ascending ranges that do not overlap, end to end."""
        requests = list(plan_requests(starts, stops, in_order)) if (stops > starts).any() else []
        held = list(map(self._at_hand, requests))
        missing = [request for request, part in zip(requests, held, strict=True) if part is None]
        fetched = iter(run(self._fetch_all(missing)) if missing else ())
        parts = [next(fetched) if part is None else part for part in held]
        if len(parts) == len(missing) == 1 and parts[0].flags.writeable:
            return parts[0]
        data = kernels.empty_bytes(sum(map(len, parts)))
        return np.concatenate(parts, out=data) if parts else data

    def _at_hand(self, request: Request) -> Bytes | None:
        if request.stop <= len(self.head):
            return _wanted_of(self.head[request.start : request.stop], request)
        kept = self._cached and self._cached.read(request.start, request.stop)
        return _wanted_of(kept, request) if kept else None

    async def _fetch_all(self, requests: list[Request]) -> list[Bytes]:
        async def fetch(request: Request) -> Bytes:
            return _wanted_of(await self._get(request.start, request.stop), request)

        parts = await together(map(fetch, requests))
        await self._remote.confirm(self.stat)
        return parts

    async def fetch(self, start: int, stop: int) -> Body:
        """One range."""
        data = await self._get(start, stop)
        await self._remote.confirm(self.stat)
        return data

    async def _get(self, start: int, stop: int) -> Body:
        if (cached := self._cached) is None:
            return await self._remote.get(start, stop, self.stat)
        return b"".join(await together(self._through(cached, *p) for p in cached.cut(start, stop)))

    async def _through(self, cached: CachedObject, start: int, stop: int) -> Body:
        """Part of one block. The whole block is fetched only if the cache has room for it."""
        number = start // BLOCK_BYTES
        async with lock_for(cached.entry(number)), buffer_slot():
            if kept := await in_thread(cached.read, start, stop):
                return kept
            if await in_thread(cached.reserve, number):
                low, high = cached.extent(number)
                block = self.head[low:high]
                if len(block) < high - low:
                    block = await self._remote.get(low, high, self.stat)
                    await self._remote.confirm(self.stat)
                await in_thread(cached.write, number, bytes(block))
                return block[start - low : stop - low]
        return await self._remote.get(start, stop, self.stat)


def _wanted_of(fetched: Body, request: Request) -> Bytes:
    data = np.frombuffer(fetched, np.uint8)
    return data if request.parts is None else join_ranges(data, *request.parts)[0]


class SequentialReader:
    """Reads an object in order, with requests under way for what comes next.

    Args:
        offset: The first byte.
        end: Where the reader means to stop. Beyond it, only what is read is fetched.
        first_bytes: How much to ask for at once. The distance then grows with what has been read,
            so a reader that only looks at the start fetches little.
        most_bytes: The greatest distance.
    """

    def __init__(
        self, pinned: PinnedObject, offset: int, end: int, first_bytes: int, most_bytes: int
    ) -> None:
        self._pinned, self._end, self._most_bytes = pinned, end, most_bytes
        self._start = self.position = offset
        self._held = np.frombuffer(pinned.head, np.uint8)[offset:]
        self._requested = offset + len(self._held)
        self._coming: collections.deque[Future[Body]] = collections.deque()
        self._request_up_to(min(offset + first_bytes, end))

    def fill(self, out: Bytes) -> None:
        """Fills `out` with the next bytes."""
        distance = min(8 * (self.position - self._start), self._most_bytes)
        while len(out):
            wanted = min(self.position + distance, self._end)
            if wanted < self._end and wanted > self._requested + REQUEST_BYTES:
                wanted -= (wanted - self._requested) % REQUEST_BYTES
            elif wanted < self._end and distance > REQUEST_BYTES:
                wanted = 0  # Wait until a whole request fits.
            self._request_up_to(max(wanted, self.position + min(len(out), self._most_bytes)))
            if not len(self._held):
                self._held = np.frombuffer(self._coming[0].result(), np.uint8)
                self._coming.popleft()
            size = min(len(out), len(self._held))
            out[:size] = self._held[:size]
            out, self._held, self.position = out[size:], self._held[size:], self.position + size

    def _request_up_to(self, stop: int) -> None:
        while self._requested < stop:
            low, self._requested = self._requested, min(self._requested + REQUEST_BYTES, stop)
            self._coming.append(start(self._pinned.fetch(low, self._requested)))

    def close(self) -> None:
        """Stops the requests that are under way."""
        for future in self._coming:
            future.cancel()
