"""Passes through a split that run beside the pages: counting it, and choosing and sorting."""

from __future__ import annotations

import enum
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ..records.errors import Error, RecordError
from ..records.record_batch import Records
from ..sql.query import Query
from .scratch import IndexList, numbers_of
from .splits import Lost, Split

_SCANS_KEPT = 16
# A page that shows a running scan asks about it several times a second.
_SECONDS_UNWATCHED = 2


class State(enum.StrEnum):
    """How far a scan is."""

    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"
    FAILED = "failed"


class Scan:
    """Counts a split, and so lists all of it. What it has found can be read while it runs.

    Attributes:
        error: Why it failed.
        paths: The features that it reads.
        left_out: How many records were passed over because they cannot be read.
        watched: When a page last asked about it.
    """

    def __init__(self, split: Split) -> None:
        self.split, self.state, self.error = split, State.RUNNING, ""
        self.paths: Collection[str] = ()
        self.left_out = self._files_done = 0
        self.watched = time.monotonic()
        self._is_cancelled = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    @property
    def count(self) -> int:
        """The number of examples found so far."""
        return self.split.count

    @property
    def read(self) -> int:
        """The number of records passed so far."""
        return self.split.count

    @property
    def progress(self) -> float | None:
        """The share that is done, if that can be told."""
        if self.split.is_counted:
            return self.read / max(self.split.count, 1)
        return self._files_done / len(self.split.files) or None

    def indices(self, start: int, stop: int) -> Sequence[int]:
        """The indices in the split of the examples found at these positions."""
        return range(start, min(stop, self.count))

    def start(self) -> None:
        """Begins, on a thread of its own."""
        self._thread.start()

    def wait(self, seconds: float | None) -> None:
        """Returns when it has ended, or after so long."""
        self._thread.join(seconds)

    def cancel(self) -> None:
        """Asks it to stop. What it has found stays."""
        self._is_cancelled = True

    def _run(self) -> None:
        state = State.FAILED
        try:
            for _ in self._steps():
                if self._is_cancelled:
                    break
            else:
                state = State.DONE
        except (Error, OSError) as error:
            self.error = "" if self._is_cancelled else str(error)
        finally:
            self.state = State.CANCELLED if self._is_cancelled and state != State.DONE else state

    def _steps(self) -> Iterator[None]:
        for file in self.split.files:
            yield from file.counting()
            self._files_done += 1
            yield


class QueryScan(Scan):
    """Lists the examples that a query chooses, in its order."""

    def __init__(self, split: Split, query: Query) -> None:
        super().__init__(split)
        self._query, self._found, self._read = query, IndexList(), 0
        self.paths = {reference.path for reference in query.columns.used}

    @property
    def count(self) -> int:
        return len(self._found)

    @property
    def read(self) -> int:
        return self._read

    def indices(self, start: int, stop: int) -> Sequence[int]:
        return self._found.between(start, stop)

    def cancel(self) -> None:
        super().cancel()
        self._query.interrupt()

    def _steps(self) -> Iterator[None]:
        with self._query as query:
            for file in self.split.files:
                first = self._read
                for start, count, columns in self._parts(file.read()):
                    if columns is None:
                        self.left_out += count
                    else:
                        self._found.extend(query.matches(columns, first + start + np.arange(count)))
                    self._read = first + start + count
                    yield
                self._read = first + file.count
                self._files_done += 1
            for indices in query.sorted():
                self._found.extend(indices)
                yield

    def _parts(self, items: Iterator[Records | Lost]) -> Iterator[tuple[int, int, Any]]:
        """Runs of records: the first number, how many, and their columns or None."""
        for item in items:
            if isinstance(item, Lost):
                yield self._unreadable(item.start, item.stop - item.start, item.reason)
            else:
                for group in self._query.columns.view.groups(item):
                    yield from self._decoded(group)

    def _decoded(self, records: Records) -> Iterator[tuple[int, int, Any]]:
        first, half = int(numbers_of(records)[0]), len(records) // 2
        try:
            yield first, len(records), self._query.columns.read(records)
            return
        except RecordError as error:
            reason = reason_of(error)
        if half:
            yield from self._decoded(records[:half])
            yield from self._decoded(records[half:])
        else:
            yield self._unreadable(first, 1, reason)

    def _unreadable(self, first: int, count: int, reason: str) -> tuple[int, int, Any]:
        is_asked_for = self._query.columns.names_damage
        return first, count, self._query.damaged(reason, count) if is_asked_for else None


def reason_of(error: RecordError) -> str:
    """What is wrong with a record, without its place."""
    return f"feature {error.feature!r}: {error.reason}" if error.path else error.reason


class Scans:
    """The latest scans, by a key."""

    def __init__(self) -> None:
        self._scans: dict[Any, Scan] = {}
        self._lock = threading.Lock()

    def get(self, key: Any, make: Callable[[], Scan]) -> Scan:
        """The scan for a key. A new one ends those that no page waits for."""
        with self._lock:
            if (scan := self._scans.pop(key, None)) is None:
                scan = make()
                self._make_room()
                scan.start()
            self._scans[key], scan.watched = scan, time.monotonic()
            return scan

    def forget(self, key: Any) -> None:
        """Makes the next `get` start anew."""
        with self._lock:
            if scan := self._scans.pop(key, None):
                scan.cancel()

    def close(self) -> None:
        """Ends them all."""
        with self._lock:
            for scan in self._scans.values():
                scan.cancel()
            for scan in self._scans.values():
                scan.wait(_SECONDS_UNWATCHED)

    def _make_room(self) -> None:
        for age, (key, scan) in enumerate(reversed(list(self._scans.items())), 1):
            is_unwatched = time.monotonic() - scan.watched > _SECONDS_UNWATCHED
            is_in_the_way = isinstance(scan, QueryScan) and scan.state is State.RUNNING
            if age >= _SCANS_KEPT or (is_in_the_way and is_unwatched):
                self._scans.pop(key).cancel()
