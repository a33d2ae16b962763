"""An ordered map whose threads work a little ahead of their reader."""

from __future__ import annotations

import atexit
import collections
import contextvars
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from .threads import ProcessLock

_T = TypeVar("_T")
_R = TypeVar("_R")

# No item is begun, beyond one for each thread, while the results that wait take this much.
AHEAD_BYTES = 256 << 20
# A thread that has had nothing to do for so long ends. The reader starts another when it returns.
_IDLE_SECONDS = 1.0
# Closing waits so long for the items under way. It may run in a finalizer, which must not hang.
_CLOSING_SECONDS = 2.0


@dataclass
class _Slot:
    """The place of one item in the order, and what came of it."""

    notices: list[Callable[[], None]] = field(default_factory=list)
    result: Any = None
    error: BaseException | None = None
    size: int = 0
    is_done: bool = False


_SLOT: contextvars.ContextVar[_Slot | None] = contextvars.ContextVar("slot", default=None)


def is_reading_ahead() -> bool:
    """Whether this is one of the threads of a `ReadAhead`."""
    return _SLOT.get() is not None


def on_arrival(notice: Callable[[], None]) -> None:
    """Calls `notice` now; or if this item is being read ahead, when its reader comes to it."""
    if (slot := _SLOT.get()) is None:
        notice()
    else:
        slot.notices.append(notice)


class ReadAhead(Generic[_T, _R]):
    """Gives what `map(function, items)` would, errors too, inside a `with` block.

    One thread at a time takes an item, and several call `function`. They see the context variables
    of the reader.

    Args:
        size_of: The bytes that a result holds.
    """

    def __init__(
        self,
        function: Callable[[_T], _R],
        items: Iterator[_T],
        threads: int,
        size_of: Callable[[_R], int],
    ) -> None:
        self._function, self._items, self._size_of = function, items, size_of
        self._most_threads = threads
        self._slots: collections.deque[_Slot] = collections.deque()
        self._threads: list[threading.Thread] = []
        self._working = 0
        self._changed = threading.Condition()
        self._is_taking = self._has_ended = self._is_paused = False

    def __enter__(self) -> ReadAhead[_T, _R]:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *failure: object) -> None:
        with self._changed:
            self._has_ended = True
            self._slots.clear()
        self._pause(_CLOSING_SECONDS)

    def __iter__(self) -> Iterator[_R]:
        return self

    def __next__(self) -> _R:
        slot = None
        while slot is None:
            with self._changed:
                self._changed.wait_for(self._needs_reader)
                if self._slots:
                    slot = self._slots.popleft()
                    self._changed.notify_all()
                elif self._has_ended:
                    raise StopIteration
            self._start()
        for notice in slot.notices:
            on_arrival(notice)
        if slot.error is not None:
            raise slot.error
        result: _R = slot.result
        return result

    def _needs_reader(self) -> bool:
        return self._slots[0].is_done if self._slots else not self._working

    def _start(self) -> None:
        if self._has_ended or self._working == self._most_threads:
            return
        with _REGISTERING:
            _RUNNING.add(self)
        with self._changed:
            self._is_paused = False
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            while self._working < self._most_threads:
                run = contextvars.copy_context().run
                thread = threading.Thread(None, run, "recordloom-ahead", [self._work], daemon=True)
                thread.start()
                self._threads.append(thread)
                self._working += 1

    def _pause(self, patience: float | None) -> None:
        """Ends the threads once they have finished the items that they have."""
        with self._changed:
            self._is_paused = True
            self._changed.notify_all()
        end = time.monotonic() + (patience or 0)
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(patience and max(end - time.monotonic(), 0))

    def _work(self) -> None:
        while slot := self._next_slot():
            _SLOT.set(slot)
            try:
                slot.result = self._function(self._take())
                slot.size = self._size_of(slot.result)
            except BaseException as error:
                slot.error = error
            with self._changed:
                slot.is_done = True
                self._has_ended |= slot.error is not None
                self._changed.notify_all()

    def _next_slot(self) -> _Slot | None:
        """A place for the next item, with the right to take it; or None if the thread is to end."""
        with self._changed:
            self._changed.wait_for(lambda: self._must_stop() or self._may_take(), _IDLE_SECONDS)
            if self._must_stop() or not self._may_take():
                self._working -= 1
                self._changed.notify_all()
                return None
            self._is_taking = True
            self._slots.append(slot := _Slot())
            return slot

    def _must_stop(self) -> bool:
        return self._has_ended or self._is_paused

    def _may_take(self) -> bool:
        count, threads = len(self._slots), self._most_threads
        is_small = sum(slot.size for slot in self._slots) < AHEAD_BYTES
        return not self._is_taking and count < (2 * threads if is_small else threads)

    def _take(self) -> _T:
        try:
            return next(self._items)
        except BaseException:
            self._has_ended = True
            raise
        finally:
            with self._changed:
                self._is_taking = False
                self._changed.notify_all()


_RUNNING: weakref.WeakSet[ReadAhead[Any, Any]] = weakref.WeakSet()
_REGISTERING = ProcessLock()


def _pause_all(patience: float | None = None) -> None:
    with _REGISTERING:
        running = list(_RUNNING)
    for each in running:
        each._pause(patience)


def _before_fork() -> None:
    """A child would inherit the locks that the threads hold, and items that nobody finishes."""
    if not is_reading_ahead():
        _pause_all()


# Python would end the threads wherever they are, which a decoder written in C may not survive.
atexit.register(_pause_all, _CLOSING_SECONDS)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
