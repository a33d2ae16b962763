"""Iterators that outlive an error."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

_T = TypeVar("_T")
_Item = TypeVar("_Item", covariant=True)


class _Group(Protocol[_Item]):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_Item]: ...


class Resuming(Iterator[_T]):
    """Tries again after an error, where a generator would end as if it had given everything.

    Args:
        read_from: Gives the items from a position on.
        size_of: The number of positions that an item takes.

    Attributes:
        position: Where the next item begins.
    """

    def __init__(
        self, read_from: Callable[[int], Iterator[_T]], size_of: Callable[[_T], int]
    ) -> None:
        self._read_from, self._size_of = read_from, size_of
        self._items: Iterator[_T] | None = None
        self._lock = threading.Lock()
        self.position = 0

    def __next__(self) -> _T:
        with self._lock:
            try:
                if self._items is None:
                    self._items = self._read_from(self.position)
                item = next(self._items)
                self.position += self._size_of(item)
            except StopIteration:
                raise
            except BaseException:
                self._items = None
                raise
            return item


class Flattened(Iterator[_T]):
    """The same for items that are read in groups. `itertools.chain` would end after an error."""

    def __init__(self, read_from: Callable[[int], Iterator[_Group[_T]]]) -> None:
        self._groups = Resuming(read_from, len)
        self._items: Iterator[_T] = iter(())

    def __next__(self) -> _T:
        while True:
            for item in self._items:
                return item
            self._items = iter(next(self._groups))
