"""Overlapping changes to an object store. Unlike reads, none may outlast a write that fails."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def overlapped(
    function: Callable[[T], R],
    items: Sequence[T],
    threads: int,
    stop: threading.Event | None = None,
) -> Generator[R, None, None]:
    """The result for each item, in order. No call is still running once this has ended.

    Args:
        stop: Is set when no more results are wanted, so that long calls can give up.
    """
    if threads == 1 or len(items) < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(function, items)
    finally:
        if stop is not None:
            stop.set()
        pool.shutdown(cancel_futures=True)
