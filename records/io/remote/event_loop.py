"""Running requests on fsspec's event loop, where its clients live."""

from __future__ import annotations

import asyncio
import functools
import os
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from fsspec.asyn import get_loop, reset_lock

from ..retries import BackOff
from ..threads import MOST_REQUESTS, Readers

_T = TypeVar("_T")
_BLOCKING_THREADS = 16


class _Shared:
    """What the requests of one process share."""

    def __init__(self) -> None:
        self.slots = asyncio.Semaphore(MOST_REQUESTS)
        self.buffers = asyncio.Semaphore(MOST_REQUESTS)
        # Not the loop's own threads, which a blocking client may itself be waiting for.
        self.threads = Readers(_BLOCKING_THREADS)
        self.locks: weakref.WeakValueDictionary[Hashable, asyncio.Lock]
        self.locks = weakref.WeakValueDictionary()
        # The loop looks up host names on threads, and would fail to once the main thread has ended.
        get_loop().set_default_executor(Readers(MOST_REQUESTS))


@functools.cache
def _shared(pid: int) -> _Shared:
    return _Shared()


def adopt(client: Any) -> None:
    """Makes an asynchronous file system safe in forks, and in threads that outlive the main one."""
    _shared(os.getpid())
    _clients.add(client)


def start(work: Coroutine[Any, Any, _T]) -> Future[_T]:
    """Begins `work` in the background."""
    return asyncio.run_coroutine_threadsafe(work, get_loop())


def run(work: Coroutine[Any, Any, _T]) -> _T:
    """Waits for `work`, and stops it if the wait is interrupted."""
    future = start(work)
    try:
        return future.result()
    finally:
        future.cancel()


async def request(send: Callable[..., Awaitable[_T]], *arguments: Any) -> _T:
    """Sends a request in its turn, and again after failures that may pass."""
    # The slot is kept while waiting, so that a store in trouble gets fewer requests.
    async with _shared(os.getpid()).slots:
        back_off = BackOff()
        while True:
            try:
                return await send(*arguments)
            except Exception as error:
                await asyncio.sleep(back_off.after(error))


async def together(work: Iterable[Coroutine[Any, Any, _T]]) -> list[_T]:
    """All results. The first failure stops the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def in_thread(function: Callable[..., _T], *arguments: Any) -> _T:
    """Calls a function that blocks."""
    threads = _shared(os.getpid()).threads
    return await asyncio.get_running_loop().run_in_executor(threads, function, *arguments)


def buffer_slot() -> asyncio.Semaphore:
    """Bounds what has been fetched and waits for a disk, which may be slower than the network."""
    return _shared(os.getpid()).buffers


def lock_for(key: Hashable) -> asyncio.Lock:
    """The lock of all who work on `key` at this moment."""
    return _shared(os.getpid()).locks.setdefault(key, asyncio.Lock())


# A fork shares its parent's sockets and selector. If it closed the clients that it inherits, as
# they do when they are freed, the parent would never hear from those connections again.
_clients: weakref.WeakSet[Any] = weakref.WeakSet()
_inherited: list[list[Any]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _inherited.append(list(_clients)), after_in_parent=_inherited.pop
    )
    # Up to 2025.3.0, fsspec leaves a fork with its parent's loop, which no thread runs there.
    os.register_at_fork(after_in_child=reset_lock)
