"""NeMo manifests: JSON Lines of `audio_filepath`, `duration`, and perhaps `offset` and `text`."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....features import Audio
from ....records.errors import SourceError
from ...messages import brief
from ..columns.stretches import STRETCH
from ..folders.importer import FILE_NAME
from ..json.reader import JsonImporter
from ..open_text import extension_of, open_text
from ..options import ImportOptions
from ..source_rows import PathsBySplit, Rows, one_array
from .utterances import AUDIO, TEXT, folder_with, seconds_in, stretch

PATH_KEYS = ("audio_filepath", "audio_filename")
_START_CHARACTERS, _SAMPLE_ENTRIES = 1 << 20, 100


def first_recordings(path: Path, encoding: str) -> list[str]:
    """The recordings that a file's first lines name. There are none unless it is a manifest."""
    if extension_of(path) not in JsonImporter.extensions or not path.is_file():
        return []
    entries = list(itertools.islice(_first_objects(path, encoding), _SAMPLE_ENTRIES))
    if not any("duration" in entry or "offset" in entry for entry in entries):
        return []
    names = (entry.get(key) for entry in entries for key in PATH_KEYS)
    return [name for name in names if isinstance(name, str)]


def _first_objects(path: Path, encoding: str) -> Iterator[dict[str, Any]]:
    """The objects at the start of JSON Lines or of an array. The import itself names any fault."""
    with contextlib.suppress(ValueError, RecursionError, SourceError):
        with open_text(path, encoding) as file:
            start, end = file.read(_START_CHARACTERS), 0
        while True:
            entry, end = json.JSONDecoder().raw_decode(start, start.index("{", end))
            yield entry


def folder_of_recordings(manifest: Path, options: ImportOptions) -> Path:
    """What a manifest's paths start from: as in NeMo, its own folder or the working one."""
    if root := options.media_folder:
        return root
    here = Path(os.path.abspath(manifest)).parent
    return folder_with(first_recordings(manifest, options.encoding), [here, Path(), here.parent])


def is_marked_as_audio(options: ImportOptions) -> str | None:
    """The key of the paths, if the user has said that they are sounds."""
    marks = ((key, options.types.get(key)) for key in PATH_KEYS)
    return next(
        (k for k, kind in marks if str(kind).lower() == AUDIO or isinstance(kind, Audio)), None
    )


class NemoImporter(JsonImporter):
    """Imports each line's keys, and as `audio` its stretch of the recording.

    If the user marks the column of paths as audio, that column holds the stretches instead.

    Args:
        root: The folder that was named, if one was. Rows then have a `file_name`, as any folder's.
    """

    takes_files = True

    def __init__(self, files: PathsBySplit, root: Path | None, **options: Any) -> None:
        super().__init__(files, **options)
        self._named_folder = root
        self.key = FILE_NAME if root else None

    @functools.cached_property
    def _audio_column(self) -> str:
        return is_marked_as_audio(self.options) or AUDIO

    def column_types(self) -> Mapping[str, Any]:
        return {self._audio_column: "audio"}

    def _is_one_value(self, path: Path, texts: list[str]) -> bool:
        """A manifest of one line is still JSON Lines, though its name ends in `.json`."""
        is_lines = self.options.field is None and texts[0].lstrip().startswith("{")
        return not is_lines and super()._is_one_value(path, texts)

    def folder_of(self, part: Path) -> Path:
        return folder_of_recordings(part, self.options)

    def read(self, part: Path) -> Iterator[Rows]:
        for rows in super().read(part):
            table, names = rows.table, rows.table.column_names
            keys = [key for key in (*PATH_KEYS, "offset", "duration") if key in names]
            entries = table.select(keys).to_pylist() if keys else [{}] * table.num_rows
            sounds = [self._stretch_of(each, rows.place(at)) for at, each in enumerate(entries)]
            if self._audio_column == AUDIO:
                table = table.add_column(0, AUDIO, pa.array(sounds, STRETCH))
            elif (name := self._audio_column) in names:
                table = table.set_column(names.index(name), name, pa.array(sounds, STRETCH))
            if TEXT not in names and (texts := self._other_texts(rows, part)) is not None:
                table = table.append_column(TEXT, texts)
            if self._named_folder and FILE_NAME not in names:
                table = table.append_column(FILE_NAME, self._file_names(sounds, part))
            yield Rows(table, rows.place)

    def _file_names(self, sounds: list[Any], manifest: Path) -> Any:
        folder, root = self.folder_of(manifest), self._named_folder
        names = [each and os.path.relpath(folder / each["recording"], root) for each in sounds]
        return pa.array([name and name.replace("\\", "/") for name in names], pa.string())

    def _as_hashed(self, rows: Rows) -> Rows:
        table, name = rows.table, self._audio_column
        if name == AUDIO:
            table = table.remove_column(0)
        elif name in table.column_names:
            paths = one_array(table[name]).flatten()[0]
            table = table.set_column(table.column_names.index(name), name, paths)
        return Rows(table, rows.place)

    def _other_texts(self, rows: Rows, manifest: Path) -> Any:
        """What NeMo falls back on where there is no `text`."""
        table = rows.table
        if "text_filepath" not in table.column_names:
            return table["normalized_text"] if "normalized_text" in table.column_names else None
        folder, texts = self.folder_of(manifest), list[str | None]()
        for name in table["text_filepath"].to_pylist():
            if name is None:
                texts.append(None)
                continue
            with open_text(folder / str(name), self.options.encoding) as file:
                texts.append(file.read().strip())
        return pa.array(texts, pa.large_string())

    def _stretch_of(self, entry: dict[str, Any], where: str) -> dict[str, Any] | None:
        name = next(filter(None, map(entry.get, PATH_KEYS)), None)
        if name is None and self._audio_column != AUDIO:
            return None  # As in any table's column of paths.
        if not isinstance(name, str):
            raise SourceError(f"{where}: expected a path in {PATH_KEYS[0]!r}, found {brief(name)}")
        offset, duration = (
            None if entry.get(key) is None else seconds_in(entry[key], key, where)
            for key in ("offset", "duration")
        )
        # To NeMo, a duration of 0 is all the rest.
        end = (offset or 0) + duration if duration else None
        return stretch(os.path.expanduser(name), offset, end)
