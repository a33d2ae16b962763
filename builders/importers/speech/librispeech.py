"""LibriSpeech's folders: `[SUBSET/]SPEAKER/CHAPTER/` with FLAC files and one `.trans.txt`."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....records.errors import SourceError
from ...messages import brief, counted, some
from ..assign_splits import TRAIN
from ..columns.stretches import STRETCH
from ..folders.importer import EXTENSIONS, FILE_NAME, LABEL
from ..folders.scan import as_split_name, split_of_file, train_first
from ..options import option
from ..source_rows import Rows
from .utterances import AUDIO, ID, TEXT, SpeechImporter, Utterance, as_rows, keyed_lines, stretch

_SUFFIX = ".trans.txt"
_COLUMNS = {AUDIO: STRETCH} | dict.fromkeys(
    (TEXT, ID, "speaker", "chapter", FILE_NAME), pa.string()
)


def _folders(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Each folder under `root` with the names of its folders and files, less the hidden ones."""
    for parent, folders, files in os.walk(root, followlinks=True):
        real = Path(parent).resolve()
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__")) and not real.is_relative_to((real / name).resolve())
        )
        yield Path(parent), folders, sorted(name for name in files if not name.startswith("."))


def is_librispeech(root: Path) -> bool:
    """Whether the first chapter under a folder has transcripts."""
    ends = (files for _, folders, files in _folders(root) if files and not folders)
    return any(name.endswith(_SUFFIX) for name in next(ends, ()))


def _sounds_among(names: Sequence[str]) -> dict[str, str]:
    """By utterance, the name of its file. FLAC wins over a converted copy."""
    sounds = (name for name in names if Path(name).suffix.lower() in EXTENSIONS["audio"])
    return {Path(name).stem: name for name in sorted(sounds, key=lambda n: n.endswith(".flac"))}


class LibriSpeechImporter(SpeechImporter):
    """Imports `audio`, `text`, `id`, `speaker`, `chapter` and `file_name`. Each subset is a split.

    A part is a file of transcripts, with the folder that it was found in.
    """

    key = FILE_NAME

    def parts(self) -> Mapping[str, Sequence[Any]]:
        if root := self.options.media_root:
            self.notes.warn(
                f"{option('media_root', str(root))} has no effect: the sounds lie beside their "
                "transcripts"
            )
        parts: dict[str, list[tuple[str, Path]]] = {}
        strays, count = list[str](), 0
        for split, root in (
            (split, root) for split, roots in self._listed.items() for root in roots
        ):
            found = False
            for folder, _, names in _folders(root):
                sounds = _sounds_among(names)
                for path in (folder / name for name in names if name.endswith(_SUFFIX)):
                    subset = _subset_of(path, root) if len(self._listed) == 1 else None
                    name = subset if subset and split == TRAIN else split
                    parts.setdefault(name, []).append((str(root), path))
                    for _, key, _ in keyed_lines(path, self.options.encoding):
                        sounds.pop(key, None)
                    found = True
                strays, count = [*strays, *sounds.values()][:3], count + len(sounds)
            if not found:
                raise SourceError(f"{root} has no file that ends in {_SUFFIX}")
        if count:
            self.notes.warn(
                f"skipped {counted(count, 'sound')} with no transcript, such as {some(strays)}"
            )
        return train_first(parts)

    @functools.cached_property
    def _has_label(self) -> bool:
        """Within one subset, the speakers' folders are classes, as in any folder of sounds."""
        if self.appends_to is not None:
            return LABEL in dict(self.appends_to.walk())
        speakers = {path.parent.parent for each in self._parts.values() for _, path in each}
        return len(speakers) > 1 and len({folder.parent for folder in speakers}) == 1

    def column_types(self) -> Mapping[str, Any]:
        return {**super().column_types(), **({LABEL: "label"} if self._has_label else {})}

    def folder_of(self, part: tuple[str, Path]) -> Path:
        return Path(part[0])

    def read(self, part: tuple[str, Path]) -> Iterator[Rows]:
        label = {LABEL: pa.string()} if self._has_label else {}
        return as_rows(self._utterances(*part), _COLUMNS | label)

    def _utterances(self, root: str, path: Path) -> Iterator[Utterance]:
        prefix, sounds = path.name.removesuffix(_SUFFIX), _sounds_among(os.listdir(path.parent))
        speaker, _, chapter = prefix.partition("-")
        lines: dict[str, int] = {}
        for number, key, text in keyed_lines(path, self.options.encoding):
            where = f"{path}, line {number}"
            if key not in sounds and not re.fullmatch(rf"{re.escape(prefix)}-\w+", key):
                raise SourceError(
                    f"{where}: expected an id such as {prefix}-0000, found {brief(key)}"
                )
            if lines.setdefault(key, number) != number:
                raise SourceError(f"{where}: {key!r} is also on line {lines[key]}")
            name = path.with_name(sounds.get(key, f"{key}.flac")).relative_to(root).as_posix()
            row = {AUDIO: stretch(name), TEXT: text, ID: key, FILE_NAME: name}
            yield where, row | {"speaker": speaker, "chapter": chapter, LABEL: speaker}


def _subset_of(transcripts: Path, root: Path) -> str | None:
    """The name of the folder above the speaker's, if it is inside `root` and names a split."""
    above = transcripts.relative_to(root).parts[-4:-3]
    return as_split_name(above[0]) if above and split_of_file(above[0]) else None
