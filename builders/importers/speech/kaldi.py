"""Kaldi data directories."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....features import Tensor
from ....records.errors import SourceError
from ...messages import brief, counted
from ..columns.stretches import STRETCH
from ..source_rows import Rows
from .kaldi_archives import archive_of, read_matrix
from .kaldi_tables import MATRICES, SEGMENTS, SOUNDS, KaldiTables, is_command
from .utterances import (
    AUDIO,
    ID,
    TEXT,
    SpeechImporter,
    Utterance,
    as_rows,
    folder_with,
    keyed_lines,
    seconds_in,
    stretch,
)

FEATURES = "features"
# By file, the column that it gives, and the column that holds the ids on its lines.
_TEXT_TABLES = {
    "text": (TEXT, ID),
    "utt2spk": ("speaker", ID),
    "spk2gender": ("gender", "speaker"),
    "utt2lang": ("language", ID),
}
_FILES = (SEGMENTS, SOUNDS, MATRICES, *_TEXT_TABLES)
_SAMPLE_LINES = 20


def is_kaldi_directory(folder: Path) -> bool:
    """Whether a folder lists sounds or features as Kaldi does."""
    return any(os.path.isfile(folder / name) for name in (SOUNDS, MATRICES))


class KaldiImporter(SpeechImporter):
    """Imports each utterance's `audio`, `text`, `id`, `features`, and what is known of its speaker.

    A part is a directory's files by their names, so that a change in any of them is noticed.
    """

    def parts(self) -> Mapping[str, Sequence[Any]]:
        return {split: list(map(_files_in, folders)) for split, folders in self._listed.items()}

    def column_types(self) -> Mapping[str, Any]:
        types = dict(super().column_types())
        for part in itertools.chain.from_iterable(self._parts.values()):
            for where, entry in self._first_entries(part, MATRICES) if self._wants_features else ():
                first = read_matrix(entry, self._folder_for(part, MATRICES), where)
                return types | {FEATURES: Tensor(shape=(None, *first.shape[1:]), dtype=first.dtype)}
        return types

    @functools.cached_property
    def _wants_features(self) -> bool:
        return self.given_types().get(FEATURES) != "skip"

    def folder_of(self, part: dict[str, Path]) -> Path:
        return self._folder_for(part, SOUNDS)

    def _folder_for(self, part: dict[str, Path], name: str) -> Path:
        """Kaldi's paths start from the recipe's folder, which is a few above the directory."""
        here = Path(os.path.abspath(next(iter(part.values())))).parent
        entries = (archive_of(entry) for _, entry in self._first_entries(part, name))
        near = [here, *here.parents[:3], Path()]
        if root := self.options.media_folder:
            return root if name == SOUNDS else folder_with(entries, [root, *near])
        return folder_with(entries, near)

    def _first_entries(self, part: dict[str, Path], name: str) -> list[tuple[str, str]]:
        """The first few entries of a file that are not commands, each with its place."""
        lines = keyed_lines(part[name], self.options.encoding) if name in part else ()
        plain = ((f"{part[name]}, line {n}", e) for n, _, e in lines if e and not is_command(e))
        return list(itertools.islice(plain, _SAMPLE_LINES))

    def read(self, part: dict[str, Path]) -> Iterator[Rows]:
        columns: dict[str, Any] = {AUDIO: STRETCH} if self._first_entries(part, SOUNDS) else {}
        columns |= {TEXT: pa.string()} if TEXT in part else {}
        columns |= {ID: pa.string()}
        columns |= {column: pa.string() for n, (column, _) in _TEXT_TABLES.items() if n in part}
        if SEGMENTS in part:
            columns |= {"recording": pa.string(), "start": pa.float64(), "end": pa.float64()}
        if self._first_entries(part, MATRICES):
            columns[FEATURES] = np.ndarray
        with contextlib.closing(KaldiTables(part, self.options.encoding)) as tables:
            self._explain(tables)
            yield from as_rows(self._utterances(tables), columns)

    def _explain(self, tables: KaldiTables) -> None:
        for name, column in ((SOUNDS, AUDIO), (MATRICES, FEATURES)):
            if commands := tables.commands[name]:
                self.notes.warn(
                    f"{tables.files[name]} has {counted(commands, 'command')}, and no command is "
                    f"ever run, so {column!r} is missing for them; save what they make as files, "
                    "and list those"
                )
        for name in (TEXT, MATRICES, "utt2spk"):
            if name in tables.files and (count := tables.count_lacking(name)):
                self.notes.warn(f"{tables.files[name]} lacks {counted(count, 'utterance')}")

    def _utterances(self, tables: KaldiTables) -> Iterator[Utterance]:
        archives = self._folder_for(tables.files, MATRICES)
        for where, key, rest in tables.lines(tables.leader):
            row: dict[str, Any] = {ID: key}
            if tables.leader == SEGMENTS:
                row |= _segment(rest, where)
            for name, (column, by) in _TEXT_TABLES.items():
                row[column] = tables.find(name, row[by])[1]
            _, sound = tables.find(SOUNDS, row.get("recording", key))
            if sound is None and SOUNDS in tables.files and tables.leader == SEGMENTS:
                raise SourceError(f"{where}: {SOUNDS} has no recording {brief(row['recording'])}")
            if sound and not is_command(sound):
                row[AUDIO] = stretch(sound, *map(row.get, ("start", "end", "channel")))
            place, matrix = tables.find(MATRICES, key)
            if matrix and self._wants_features and not is_command(matrix):
                row[FEATURES] = found = read_matrix(matrix, archives, place)
                if found.ndim != len(shape := self._declared[FEATURES].shape):
                    raise SourceError(f"{place}: expected shape {shape}, found {found.shape}")
            yield where, row


def _files_in(folder: Path) -> dict[str, Path]:
    if not is_kaldi_directory(folder):
        raise SourceError(f"{folder} has neither {SOUNDS} nor {MATRICES}")
    return {name: folder / name for name in _FILES if (folder / name).is_file()}


def _segment(text: str, where: str) -> dict[str, Any]:
    """What follows the id on a line of `segments`. An end of -1 is that of the recording."""
    words = text.split()
    if len(words) not in (3, 4) or not all(w.isdecimal() and len(w) < 6 for w in words[3:]):
        raise SourceError(
            f"{where}: expected UTTERANCE RECORDING START END, and perhaps a channel, found "
            f"{brief(text)} after the utterance"
        )
    start = seconds_in(words[1], "start", where)
    end = None if re.fullmatch(r"-1(\.0*)?", words[2]) else seconds_in(words[2], "end", where)
    if end is not None and end <= start:
        raise SourceError(f"{where}: the end, {words[2]}, is not after the start, {words[1]}")
    channel = int(words[3]) if words[3:] else None
    return {"recording": words[0], "start": start, "end": end, "channel": channel}
