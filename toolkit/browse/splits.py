"""A split's records by their true numbers, in which a damaged record keeps its place."""

from __future__ import annotations

import contextlib
import functools
import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..records.errors import Error, RecordError
from ..records.io.storage_failures import raise_if_storage_failed
from ..records.record_batch import UNKNOWN, Records
from ..records.tfrecord.file import Damage, RecordFile
from .frames import FramePlaces, needs_frames
from .scratch import PlainCopy, Scratch, numbers_of, offsets_in_file


class Lost(NamedTuple):
    """Records `start` to `stop` of a file, which cannot be read."""

    start: int
    stop: int
    offset: int | None
    reason: str


@dataclass(frozen=True)
class Stored:
    """One record of a split: its place, and either its bytes or what is wrong with it."""

    index: int
    file: str
    number: int
    offset: int | None
    record: Records | None
    fault: str = ""


class NumberedFile:
    """A file in which every number up to `count` is a record or is `Lost`."""

    def __init__(self, file: RecordFile, scratch: Scratch) -> None:
        self.name, self._file = str(file.location), file
        self._scratch = scratch
        self._total = file.known_count
        self._seen = 0
        self._lost: set[Lost] = set()
        self._has_lost_its_frames = False

    @property
    def is_counted(self) -> bool:
        """Whether `count` is final."""
        return self._total is not None

    @property
    def count(self) -> int:
        """The number of records, or of those seen so far."""
        return self._seen if self._total is None else self._total

    @property
    def faults(self) -> list[str]:
        """The damage that has been met so far."""
        lost = sorted(self._lost.copy(), key=lambda each: each.start)
        return [str(Damage(self.name, each.start, each.offset, 0, each.reason)) for each in lost]

    def counting(self) -> Iterator[None]:
        """Counts the records, with a pause after each step."""
        with self._noting_damage():
            if not self.is_counted and self._file.location.is_local and self._can_seek:
                self._total = len(self._file)
        if not self.is_counted:
            yield from (None for _ in self.read())

    def read(self) -> Iterator[Records | Lost]:
        """Everything in order."""
        for item in self._read():
            if isinstance(item, Lost):
                self._lost.add(item)
            elif not self._can_seek:
                self._passed.add(item)
            self._seen = max(self._seen, _numbers(item).stop)
            yield item
        self._total = self.count

    def take(self, numbers: list[int]) -> dict[int, Records | Lost]:
        """Each of some records by itself."""
        with self._noting_damage():
            if self._can_seek:
                return self._take_by_seeking(numbers)
        found: dict[int, Records | Lost] = {**self._passed.get(numbers)}
        found |= {n: lost for n in set(numbers) - found.keys() if (lost := self._lost_at(n))}
        if wanted := sorted(set(numbers) - found.keys()):
            for item in self.read():
                held = _numbers(item)
                for n in wanted[bisect_left(wanted, held.start) : bisect_left(wanted, held.stop)]:
                    found[n] = item if isinstance(item, Lost) else item.take([n - held[0]]).copy()
                if held.stop > wanted[-1]:
                    break
        return found

    @functools.cached_property
    def needs_frames(self) -> bool:
        """Whether its records are better found by `FramePlaces` than by the file's own index."""
        with self._noting_damage():
            return needs_frames(self._file)
        return False

    @functools.cached_property
    def _passed(self) -> FramePlaces | PlainCopy:
        """Finds the records that `read` has passed."""
        return FramePlaces(self._file) if self.needs_frames else PlainCopy(self.name, self._scratch)

    @property
    def _can_seek(self) -> bool:
        """Whether the file itself is asked for records by their numbers."""
        return not (self.needs_frames or self._has_lost_its_frames) and self._file.seekable

    @contextlib.contextmanager
    def _noting_damage(self) -> Iterator[None]:
        """After an error the file is read in order, which tells what is lost."""
        try:
            yield
        except Error as error:
            raise_if_storage_failed(error)
            self._has_lost_its_frames = True

    def _take_by_seeking(self, numbers: list[int]) -> dict[int, Records | Lost]:
        try:
            records = self._file.take(numbers)
        except RecordError as error:
            if (bad := error.record) is None or bad not in numbers or not self._file.is_indexed:
                raise
            lost = Lost(bad, bad + 1, error.offset, error.reason)
            return self._take_by_seeking([n for n in numbers if n != bad]) | {bad: lost}
        return {number: records[at : at + 1] for at, number in enumerate(numbers)}

    def _lost_at(self, number: int) -> Lost | None:
        return next((lost for lost in self._lost.copy() if number in _numbers(lost)), None)

    def _read(self) -> Iterator[Records | Lost]:
        at, faults = 0, list[Damage]()
        try:
            for block in self._file.blocks(on_damage=faults.append):
                first = _numbers(block).start
                # What a file holds beyond its stated count has no index.
                if self._total is not None and first >= self._total:
                    break
                yield from _lost(at, first, faults)
                faults.clear()
                yield (block := block[: self._total and self._total - first])
                at = first + len(block)
        except Error as error:
            raise_if_storage_failed(error)
            reason = error.reason if isinstance(error, RecordError) else str(error)
            faults.append(Damage(self.name, at, getattr(error, "offset", None), 0, reason))
        last = max((fault.record + 1 for fault in faults), default=at)
        yield from _lost(at, last if self._total is None else self._total, faults)


def _numbers(item: Records | Lost) -> range:
    if isinstance(item, Lost):
        return range(item.start, item.stop)
    first = int(numbers_of(item)[0])
    return range(first, first + len(item))


def _lost(start: int, stop: int, faults: list[Damage]) -> Iterator[Lost]:
    """The numbers between two intact records, each with the last damage at or before it."""
    bounds = [start, *(min(max(fault.record, start), stop) for fault in faults[1:]), stop]
    for fault, (low, high) in zip(faults, itertools.pairwise(bounds), strict=False):
        if low < high:
            yield Lost(low, high, fault.offset, fault.reason)


class Split:
    """Files end to end. Each one that is counted gives the next its first index."""

    def __init__(self, name: str, files: Sequence[RecordFile], scratch: Scratch) -> None:
        self.name = name
        self.files = [NumberedFile(file, scratch) for file in files]

    @property
    def is_counted(self) -> bool:
        """Whether `count` is final."""
        return all(file.is_counted for file in self.files)

    @property
    def count(self) -> int:
        """The number of records that have an index so far."""
        return self._bounds()[-1]

    def _bounds(self) -> list[int]:
        bounds = [0]
        for file in self.files:
            is_last = not file.is_counted
            bounds.append(bounds[-1] + file.count)
            if is_last:
                break
        return bounds

    def take(self, indices: Sequence[int]) -> list[Stored]:
        """The records with these indices, which are below `count`."""
        bounds = self._bounds()
        owners = (np.searchsorted(bounds, indices, side="right") - 1).tolist()
        numbers = defaultdict[int, list[int]](list)
        for index, owner in zip(indices, owners, strict=True):
            numbers[owner].append(index - bounds[owner])
        found = {owner: self.files[owner].take(own) for owner, own in numbers.items()}
        stored = []
        for index, owner in zip(indices, owners, strict=True):
            name, number = self.files[owner].name, index - bounds[owner]
            if isinstance(item := found[owner][number], Lost):
                offset = item.offset if number == item.start else None
                stored.append(Stored(index, name, number, offset, None, item.reason))
            else:
                offset = int(offsets_in_file(item)[0])
                stored.append(
                    Stored(index, name, number, None if offset == UNKNOWN else offset, item)
                )
        return stored
