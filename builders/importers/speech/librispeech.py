"""LibriSpeech's folders: `[SUBSET/]SPEAKER/CHAPTER/` with FLAC files and one `.trans.txt`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....records.errors import SourceError
from ...result import counted
from ..assign_splits import TRAIN
from ..columns.stretches import STRETCH
from ..folders.importer import EXTENSIONS
from ..folders.scan import split_of_file, train_first
from ..options import option
from ..source_rows import Rows, brief, some
from .utterances import AUDIO, ID, TEXT, SpeechImporter, Utterance, as_rows, keyed_lines, stretch

_SUFFIX = ".trans.txt"
_COLUMNS = {AUDIO: STRETCH} | dict.fromkeys((TEXT, ID, "speaker", "chapter"), pa.string())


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
    """Imports `audio`, `text`, `id`, `speaker` and `chapter`. Each subset is a split."""

    def parts(self) -> Mapping[str, Sequence[Any]]:
        if root := self.options.media_root:
            self.notes.warn(
                f"{option('media_root', str(root))} has no effect: the sounds lie beside their "
                "transcripts"
            )
        parts: dict[str, list[Path]] = {}
        strays, count = list[str](), 0
        for split, root in (
            (split, root) for split, roots in self._listed.items() for root in roots
        ):
            found = False
            for folder, _, names in _folders(root):
                sounds = _sounds_among(names)
                for path in (folder / name for name in names if name.endswith(_SUFFIX)):
                    subset = _subset_of(path, root) if len(self._listed) == 1 else None
                    parts.setdefault(subset if subset and split == TRAIN else split, []).append(
                        path
                    )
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

    def folder_of(self, part: Path) -> Path:
        return part.parent

    def read(self, part: Path) -> Iterator[Rows]:
        return as_rows(self._utterances(part), _COLUMNS)

    def _utterances(self, path: Path) -> Iterator[Utterance]:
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
            audio = stretch(sounds.get(key, f"{key}.flac"))
            yield where, {AUDIO: audio, TEXT: text, ID: key, "speaker": speaker, "chapter": chapter}


def _subset_of(transcripts: Path, root: Path) -> str | None:
    """The name of the folder above the speaker's, if it is inside `root` and names a split."""
    above = transcripts.relative_to(root).parts[-4:-3]
    return re.sub(r"[^\w-]+", "_", above[0]) if above and split_of_file(above[0]) else None
