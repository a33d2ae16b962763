"""Decoding a stream of records on several threads, with the results of one."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from ..features.columns.types import Column, count_bytes
from ..records.cores import own_cores
from ..records.errors import Error
from ..records.io.read_ahead import ReadAhead, is_reading_ahead
from ..records.record_batch import Records
from .order.read_plan import Plan
from .steps.head_start import HeadStart
from .steps.view import View, up_to_the_fault

_T = TypeVar("_T")

# Beyond so many threads, the share of the work that holds the GIL leaves little to gain.
_MOST_THREADS = 16
# Very large batches get fewer threads, but at least two.
_MOST_BYTES_UNDER_WAY = 1 << 30
# Smaller examples give up the GIL so briefly that handing it over costs more than threads save.
_LEAST_EXAMPLE_BYTES = 16 << 10


class _Decoded(NamedTuple, Generic[_T]):
    """What a group gave up to its first error, and the bytes of that."""

    results: Iterator[_T]
    size: int
    error: Exception | None = None

    def delivered(self) -> Iterator[_T]:
        yield from self.results
        if self.error is not None:
            raise self.error


def decoded(
    view: View,
    plan: Plan,
    windows: Iterator[Records],
    finish: Callable[[Records, Column], _T],
    threads: int | None,
) -> Iterator[_T]:
    """What `finish` makes of each group of a plan's windows, and of the view's column of it.

    Groups are whole batches, and an error comes after all batches before its own.

    Args:
        threads: By default large examples get several, and users' code stays on the calling thread.
    """
    multiple = plan.batch_size
    groups = (group for window in windows for group in view.groups(window, multiple))
    decoder = _Decoder(view, finish, multiple)
    if threads is None and plan.is_thread_safe:
        return decoder.on_threads_if_large(groups, plan.source.store.is_remote)
    if threads is None or threads == 1:
        return decoder.alone(groups)
    if not view.is_thread_safe:
        # A user's function may take long, however small its examples are.
        groups = (part for group in groups for part in _divided(group, threads, multiple))
    return decoder.on_threads(groups, threads)


def scanned(view: View, blocks: Iterator[Records]) -> Iterator[tuple[int, Column]]:
    """The size and the column of each group of some records, on the default threads."""
    groups = (group for block in blocks for group in view.groups(block))
    decoder = _Decoder(view, lambda records, column: (len(records), column), 1)
    return decoder.on_threads_if_large(groups, is_remote=False)


class _Decoder(Generic[_T]):
    def __init__(self, view: View, finish: Callable[[Records, Column], _T], multiple: int) -> None:
        self._view, self._finish, self._multiple = view, finish, multiple

    def alone(self, groups: Iterator[Records]) -> Iterator[_T]:
        """Does all the work on the calling thread."""
        for group in groups:
            yield from self._results(group, None)

    def on_threads(self, groups: Iterator[Records], threads: int) -> Iterator[_T]:
        """Does all the work on threads."""
        with ReadAhead(self._whole, groups, threads, lambda done: done.size) as ahead:
            for done in ahead:
                yield from done.delivered()

    def on_threads_if_large(self, groups: Iterator[Records], is_remote: bool) -> Iterator[_T]:
        """Decodes alone, so that the first batch waits for no other, until examples are large."""
        cores = 1 if is_reading_ahead() else min(own_cores(), _MOST_THREADS)
        if cores == 1:
            yield from self.alone(groups)
            return
        work = self._whole if self._view.is_thread_safe else self._up_to_users_code
        for group in groups:
            done = work(group)
            is_large = done.size > _LEAST_EXAMPLE_BYTES * len(group)
            if is_large or is_remote:
                break
            yield from done.delivered()
        else:
            return
        # One thread keeps up with a network, if it has only to copy what arrives.
        pays = is_large and not (is_remote and done.size <= 2 * group.nbytes)
        threads = min(cores, max(_MOST_BYTES_UNDER_WAY // done.size, 2)) if pays else 1
        del group
        with ReadAhead(work, groups, threads, lambda done: done.size) as ahead:
            yield from done.delivered()
            for done in ahead:
                yield from done.delivered()

    def _results(self, group: Records, start: HeadStart | None) -> Iterator[_T]:
        for records, column in self._columns(group, start):
            yield self._finish(records, column)

    def _columns(self, group: Records, start: HeadStart | None) -> Iterator[tuple[Records, Column]]:
        def decode(records: Records) -> tuple[Records, Column]:
            if start is not None and records is group:
                return records, start.finished()
            return records, self._view.columns(records)

        return (pair for _, pair in up_to_the_fault(decode, group, self._multiple))

    def _whole(self, group: Records) -> _Decoded[_T]:
        results, size = [], int(group.lengths.sum())
        try:
            for records, column in self._columns(group, None):
                size += count_bytes(column)
                results.append(self._finish(records, column))
        except Exception as error:
            return _Decoded(iter(results), size, error)
        return _Decoded(iter(results), size)

    def _up_to_users_code(self, group: Records) -> _Decoded[_T]:
        """Leaves the rest to the thread that takes the results."""
        start = None
        # That thread then begins anew, and meets the error where one thread alone would.
        with contextlib.suppress(Error):
            start = (
                HeadStart(self._view, group) if self._view.narrow_parser.is_thread_safe else None
            )
        size = int(group.lengths.sum()) + (count_bytes(start.column) if start else 0)
        return _Decoded(self._results(group, start), size)


def _divided(group: Records, parts: int, multiple: int) -> Iterator[Records]:
    size = max(-(-len(group) // (parts * multiple)), 1) * multiple
    return (group[start : start + size] for start in range(0, len(group) or 1, size))
