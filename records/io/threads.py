"""Waiting for many files at once, in a way that survives forks and pickling."""

from __future__ import annotations

import collections
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")

# The requests that one process has under way.
MOST_REQUESTS = 64
_IDLE_SECONDS = 5.0


class Readers(ThreadPoolExecutor):
    """A pool of daemon threads, for work that may be abandoned.

    Python's own pool holds up the exit until a store has answered, and takes no work once the main
    thread has ended. It is the base class only because asyncio accepts no other.
    """

    def __init__(self, most_threads: int) -> None:
        self._room, self._idle, self._is_open, self._process = most_threads, 0, True, os.getpid()
        self._tasks: collections.deque[tuple[Future[Any], Callable[[], Any]]] = collections.deque()
        self._changed = threading.Condition()

    def submit(self, function: Callable[..., _R], /, *arguments: Any, **options: Any) -> Future[_R]:
        future: Future[_R] = Future()
        with self._changed:
            self._tasks.append((future, functools.partial(function, *arguments, **options)))
            self._changed.notify()
            if len(self._tasks) <= self._idle or not self._room:
                return future
            self._room -= 1
        threading.Thread(target=self._work, name="recordloom-read", daemon=True).start()
        return future

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = True) -> None:
        """Drops the work that has not begun, and never waits for the rest."""
        if os.getpid() == self._process:  # A fork may have inherited the lock, and no thread.
            with self._changed:
                self._is_open = False
                self._tasks.clear()
                self._changed.notify_all()

    def _work(self) -> None:
        while self._do_next():
            pass

    def _do_next(self) -> bool:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._tasks or not self._is_open, _IDLE_SECONDS)
            self._idle -= 1
            if not self._tasks:
                self._room += 1
                return False
            future, task = self._tasks.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(task())
            except BaseException as error:
                future.set_exception(error)
        return True


def concurrently(
    function: Callable[[_T], _R], items: Sequence[_T], threads: int = MOST_REQUESTS
) -> list[_R]:
    """The result for each item. The first item to fail, in their order, ends the work."""
    if min(len(items), threads) <= 1:
        return list(map(function, items))
    with Readers(threads) as readers:
        return list(readers.map(function, items))


class ProcessLock:
    """A lock that is free in a fork or a copy, where the thread that held it does not exist."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return ProcessLock, ()

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.Lock()).acquire()

    def __exit__(self, *failure: object) -> None:
        self._locks[os.getpid()].release()
