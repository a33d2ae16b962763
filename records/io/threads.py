"""Waiting for many files at once, in a way that survives forks and pickling."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")

# The requests that one process has under way.
MOST_REQUESTS = 64


def concurrently(
    function: Callable[[_T], _R], items: Sequence[_T], threads: int = MOST_REQUESTS
) -> list[_R]:
    """The result for each item. The first item to fail, in their order, ends the work."""
    if min(len(items), threads) <= 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(threads, "recordloom-read")
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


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
