"""Rows sorted by split into a temporary file, so that many splits need only one more reading."""

from __future__ import annotations

import collections
import functools
import itertools
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import pyarrow as pa

from .assign_splits import Part, Splitter
from .source_rows import Place, Rows

Read = Callable[[], Iterable[Rows]]
_POSITIONS = "recordloom.positions"


class SortedRows:
    """Sorts each part when a split first asks for it."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        # By part and split, the number of a block of the source, and where its rows were put.
        self._pieces: dict[Part, dict[str, list[tuple[int, int]]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SortedRows, ()

    def select(self, split: str, part: Part, splitter: Splitter, read: Read) -> Iterator[Rows]:
        """The rows of a part that go to `split`."""
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        if part not in self._pieces:
            self._pieces[part] = _sort(splitter.divide(part, read()), self._file)
        for block, start in self._pieces[part].get(split, ()):
            self._file.seek(start)
            table = pa.ipc.open_stream(self._file).read_all()
            places = functools.cache(functools.partial(_places, read, block))
            yield Rows(table.remove_column(0), functools.partial(_place, places, table[0]))


def _sort(
    blocks: Iterable[tuple[Rows, dict[str, Any]]], file: IO[bytes]
) -> dict[str, list[tuple[int, int]]]:
    pieces = collections.defaultdict(list)
    for block, (rows, chosen) in enumerate(blocks):
        for split, positions in chosen.items():
            table = rows.table.take(positions).add_column(0, _POSITIONS, pa.array(positions))
            pieces[split].append((block, file.seek(0, os.SEEK_END)))
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write(table)
    return pieces


def _places(read: Read, block: int) -> Place:
    """Only a message needs them, so the source is read again."""
    return next(itertools.islice(read(), block, None)).place


def _place(places: Callable[[], Place], positions: Any, index: int) -> str:
    return places()(positions[index].as_py())
