"""Reading many remote files at once, within a bound on memory. Local ones are read one by one."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

from ..io.range_reader import AHEAD_BYTES
from ..io.threads import MOST_REQUESTS, Readers, concurrently
from ..record_batch import Records
from .file import RecordFile
from .scanner import FIRST_BLOCK_BYTES

_T = TypeVar("_T")

# What is fetched of files whose turn has not come.
_WAITING_BYTES = 2 * AHEAD_BYTES
_WAITING_FILES = 32


def any_remote(files: Sequence[RecordFile]) -> bool:
    """Whether some file is read over a network."""
    return not all(file.location.is_local for file in files)


def each_by_number(work: Callable[[int], _T], files: Sequence[RecordFile]) -> list[_T]:
    """`work(n)` for each `files[n]`, where it needs that file's index or else reads it through."""
    if not any_remote(files):
        return list(map(work, range(len(files))))
    concurrently(lambda file: file.load_index(), [*{f: f for f in files if not f.is_indexed}])
    scanned = [min(file.size, AHEAD_BYTES) for file in files if not file.is_indexed]
    threads = (_WAITING_BYTES + AHEAD_BYTES) // max([1, *scanned])
    return concurrently(work, range(len(files)), min(threads, MOST_REQUESTS))


def in_turn(
    files: Sequence[RecordFile], blocks_of: Callable[[int, int], Iterator[Records]]
) -> Generator[Iterator[Records], None, None]:
    """Yields the blocks of each file in order, while the first bytes of the next are fetched.

    A file's failure is raised by its own blocks, in their turn.

    Args:
        blocks_of: Gives the blocks of `files[n]` from `n`, and the bytes to fetch at once.
    """
    if not any_remote(files):
        for number in range(len(files)):
            yield blocks_of(number, FIRST_BLOCK_BYTES)
        return
    queue = _Queue(files, blocks_of)
    try:
        for number in range(len(files)):
            yield queue.blocks(number)
    finally:
        queue.close()


class _Queue:
    """Files that are begun before their turn. More are, the more the reader has shown to want."""

    def __init__(
        self, files: Sequence[RecordFile], blocks_of: Callable[[int, int], Iterator[Records]]
    ) -> None:
        self._files, self._blocks_of = files, blocks_of
        self._threads = Readers(_WAITING_FILES)
        self._waiting: collections.deque[tuple[Future[Iterator[Records]], int]]
        self._waiting = collections.deque()
        self._bytes_read = 0

    def blocks(self, number: int) -> Iterator[Records]:
        if self._waiting:
            begun = self._waiting.popleft()[0]
            self._begin_after(number)
            blocks = begun.result()
            del begun  # It holds the first block.
        else:
            blocks = self._blocks_of(number, FIRST_BLOCK_BYTES)
        for block in blocks:
            yield block
            self._bytes_read += len(block.data)
            self._begin_after(number)

    def _begin_after(self, current: int) -> None:
        room = min(32 * max(self._bytes_read, FIRST_BLOCK_BYTES), _WAITING_BYTES)
        room -= sum(size for _, size in self._waiting)
        first = current + 1 + len(self._waiting)
        for number in range(first, min(current + 1 + _WAITING_FILES, len(self._files))):
            # A file of unknown size gets as much as the one being read would.
            size = self._files[number].listed_size or self._files[current].listed_size
            if (room := room - (size := min(size or AHEAD_BYTES, AHEAD_BYTES))) < 0:
                return
            self._waiting.append((self._threads.submit(self._begin, number, size), size))

    def _begin(self, number: int, size: int) -> Iterator[Records]:
        blocks = self._blocks_of(number, size)
        return itertools.chain(iter(list(itertools.islice(blocks, 1))), blocks)

    def close(self) -> None:
        self._waiting.clear()
        self._threads.shutdown()
