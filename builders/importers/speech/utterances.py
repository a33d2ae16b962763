"""What speech corpora share: lines that start with an id, times, and paths of recordings."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....records.errors import SourceError
from ...messages import brief
from ..array_columns import nested_lists
from ..columns.stretches import STRETCH
from ..importer import Importer
from ..open_text import open_text
from ..source_rows import Rows
from ..table_batches import BATCH_BYTES

AUDIO, TEXT, ID = "audio", "text", "id"
_MOST_ROWS = 256
_MOST_SECONDS = 1e9

# Where an utterance is in the source, and its value in each column.
Utterance = tuple[str, dict[str, Any]]


class SpeechImporter(Importer):
    """An importer of utterances, whose `audio` is a stretch of a recording.

    Args:
        parts: For each split, the files or folders that list its utterances.
    """

    key = ID
    takes_files = True

    def __init__(self, parts: Mapping[str, Sequence[Any]], **options: Any) -> None:
        super().__init__(**options)
        self._listed = parts

    def column_types(self) -> Mapping[str, Any]:
        return {AUDIO: "audio"}


def as_rows(utterances: Iterable[Utterance], columns: Mapping[str, Any]) -> Iterator[Rows]:
    """Utterances as tables of these columns, each with its Arrow type or `np.ndarray`."""
    remaining = iter(utterances)
    while True:
        places, rows, size = [], [], 0
        for place, row in remaining:
            places.append(place)
            rows.append(row)
            size += sum(getattr(value, "nbytes", 0) for value in row.values())
            if len(rows) == _MOST_ROWS or size > BATCH_BYTES:
                break
        if not rows:
            return
        arrays = {name: _array([r.get(name) for r in rows], kind) for name, kind in columns.items()}
        yield Rows(pa.table(arrays), places.__getitem__)


def _array(values: list[Any], kind: Any) -> Any:
    return nested_lists(values) if kind is np.ndarray else pa.array(values, kind)


def stretch(
    recording: str, start: float | None = None, end: float | None = None, channel: int | None = None
) -> dict[str, Any]:
    """One value of the type `STRETCH`."""
    values = (recording, start, end, channel)
    return {field.name: value for field, value in zip(STRETCH, values, strict=True)}


def seconds_in(value: Any, what: str, where: str) -> float:
    """A time that a source gives as a number or as its text."""
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value, bool) and 0 <= float(value) < _MOST_SECONDS:
            return float(value)
    raise SourceError(f"{where}: expected the {what} in seconds, such as 1.5, found {brief(value)}")


def keyed_lines(path: Path, encoding: str) -> Iterator[tuple[int, str, str]]:
    """The number of each line that is not blank, its first word, and the rest."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise SourceError(f"{path}, line {number}: this is not {encoding} text")
            # A byte-order mark stays in the middle of files that were joined.
            if words := line.removeprefix("\ufeff").strip().split(None, 1):
                yield number, words[0], "".join(words[1:])


def folder_with(names: Iterable[str], folders: Sequence[Path]) -> Path:
    """The first of some folders from which any of the paths leads to a file, or else the first."""
    pairs = ((folder, name.replace("\\", "/")) for name in names for folder in folders)
    return next((folder for folder, name in pairs if os.path.isfile(folder / name)), folders[0])
