"""Folders of images, audio or text, by split and by class."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....records.errors import SourceError
from ...messages import counted, some
from ..assign_splits import TRAIN
from ..importer import Importer
from ..open_text import open_text
from ..options import option
from ..source_rows import Rows
from ..table_batches import BATCH_BYTES
from .scan import Listing, as_split_name, in_splits, split_of_folder, train_first

# The key is also the name of the feature.
EXTENSIONS = {
    "image": (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff"),
    "audio": (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    "text": (".txt", ".md"),
}
FILE_NAME, LABEL = "file_name", "label"
_FILES_PER_PART = 256


def files_of_kind(listing: Listing, kind: str) -> list[Path]:
    """The images, the audio or the text in a folder."""
    return [path for path in listing.files if path.suffix.lower() in EXTENSIONS[kind]]


class FolderImporter(Importer):
    """Imports `[SPLIT/][CLASS/]FILE` as the features `file_name`, `label` and the file's content.

    Args:
        listing: The folder.
        kind: "image", "audio" or "text".
    """

    key = FILE_NAME
    takes_files = True

    def __init__(self, listing: Listing, kind: str, **options: Any) -> None:
        super().__init__(**options)
        root = self.options.media_root
        if root and listing.root.resolve() != super().folder_of(None).resolve():
            self.notes.warn(
                f"{option('media_root', str(root))} is for tables and COCO files, and the source "
                "is a folder that holds its own files; name the table to import"
            )
        self.listing, self.kind = listing, kind
        self.files = files_of_kind(listing, kind)
        if not self.files:
            raise SourceError(
                f"{listing.root} has no file that ends in {some(EXTENSIONS[kind], 9)}"
            )
        self._wrappers = self._find_wrappers()
        self._split_folders = self._find_split_folders()
        self._doubled = self._find_doubled()
        self.classes = {self.class_of(path) for path in self.files} - {None}

    def _steps(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.listing.root.parts) + len(self._wrappers) :]

    def _find_wrappers(self) -> tuple[str, ...]:
        """Folders that only hold all the others, as an unpacked archive or `images/` does."""
        start = len(self.listing.root.parts)
        folders = {path.parts[start:-1] for path in self.files}
        wrappers: list[str] = []
        while len(tops := {folder[:1] for folder in folders}) == 1 < min(map(len, folders)):
            if split_of_folder(top := tops.pop()[0]):
                break
            wrappers.append(top)
            folders = {folder[1:] for folder in folders}
        return tuple(wrappers)

    def _find_split_folders(self) -> dict[str, str]:
        tops = {steps[0] for steps in map(self._steps, self.files) if len(steps) > 1}
        named = {top: split_of_folder(top) for top in sorted(tops)}
        found = [split for split in named.values() if split]
        # One folder called "train" among others is a class, as it is among vehicles.
        if len(found) < min(2, len(tops)):
            return {}
        are_distinct = len(set(found)) == len(found)
        return {
            top: split if split and are_distinct else as_split_name(top)
            for top, split in named.items()
        }

    def _find_doubled(self) -> set[str]:
        """The folders of splits that hold only a folder of that name, as train.zip unpacks."""
        starts = {steps[:2] for steps in map(self._steps, self.files) if len(steps) > 1}
        return self._split_folders.keys() - {top for top, inner in starts if top != inner}

    def split_of(self, path: Path) -> str:
        """The split that a file is in."""
        if not self._split_folders:
            return TRAIN
        if len(steps := self._steps(path)) == 1:
            raise SourceError(
                f"{path} is beside the folders of the splits ({some(self._split_folders)}); "
                "move it into one of them, or away"
            )
        return self._split_folders[steps[0]]

    def is_at_top_of_split(self, path: Path) -> bool:
        """Whether a file of any kind lies in the folder of a split itself, or in the wrappers."""
        steps, start = self._steps(path), len(self.listing.root.parts)
        if not steps or path.parts[start:][: len(self._wrappers)] != self._wrappers:
            return False
        if not self._split_folders:
            return len(steps) == 1
        is_doubled = steps[0] in self._doubled and steps[1:-1] == steps[:1]
        return steps[0] in self._split_folders and (len(steps) == 2 or is_doubled)

    def class_of(self, path: Path) -> str | None:
        """The name of the folder that gives a file its class, if any does."""
        steps = self._steps(path)
        steps = steps[bool(self._split_folders) + (steps[0] in self._doubled) :]
        return steps[0] if len(steps) > 1 else None

    def _explain_layout(self) -> None:
        name_of = self.listing.name_of
        if self._wrappers:
            self.notes.tell(f"took splits and classes from inside {'/'.join(self._wrappers)!r}")
        if len(self.classes) == 1:
            self.notes.tell(
                f"{some(self.classes)} is the only class; {option('types', {LABEL: 'skip'})} "
                "leaves it out"
            )
        for paths in self.files_by_split.values():
            loose = [name_of(path) for path in paths if self.class_of(path) is None]
            if 0 < len(loose) < len(paths):
                self.notes.warn(
                    f"the label is missing for {counted(len(loose), 'file')} outside the folders "
                    f"of the classes: {some(loose)}"
                )
        folders = {self._steps(path)[1:-1] for path in self.files}
        inner = {split_of_folder(name) for folder in folders for name in folder} - {None}
        if len(inner) > 1 and not self._split_folders:
            self.notes.warn(
                f"folders such as {some(sorted(map(str, inner)))} are not at the top, so their "
                f"files are all in {TRAIN!r}; for splits, arrange them as SPLIT/CLASS/FILE"
            )

    def parts(self) -> Mapping[str, Sequence[Any]]:
        self.listing.note_skipped(self.files, self.notes)
        self._explain_layout()
        return {split: self.parts_of(paths) for split, paths in self.files_by_split.items()}

    def parts_of(self, paths: list[Path]) -> list[Any]:
        """The files of a split, a few at a time."""
        return [paths[at : at + _FILES_PER_PART] for at in range(0, len(paths), _FILES_PER_PART)]

    @functools.cached_property
    def files_by_split(self) -> dict[str, list[Path]]:
        """The files of each split."""
        return train_first(in_splits(self.files, map(self.split_of, self.files)))

    def column_types(self) -> Mapping[str, Any]:
        labels = {LABEL: "label"} if self.classes else {}
        return labels | ({} if self.kind == "text" else {self.kind: self.kind})

    def folder_of(self, part: Any) -> Path:
        return self.listing.root

    def read(self, part: Any) -> Iterator[Rows]:
        for run in self.runs_of(part):
            paths = part[run]
            yield Rows(pa.table(self.columns_for(paths)), functools.partial(_place, paths))

    def runs_of(self, paths: Sequence[Path]) -> Iterator[slice]:
        """Stretches of the files that may be held at once. Only text is read into the rows."""
        start = size = 0
        for at, path in enumerate(paths if self.kind == "text" else ()):
            if size > BATCH_BYTES:
                yield slice(start, at)
                start, size = at, 0
            with contextlib.suppress(OSError):  # Reading it says why.
                size += path.stat().st_size
        yield slice(start, len(paths))

    def columns_for(self, paths: Sequence[Path]) -> dict[str, Any]:
        """What the folder says of each of some files."""
        try:
            names = pa.array(map(self.listing.name_of, paths), pa.string())
        except UnicodeEncodeError as error:
            raise SourceError(
                f"the name {error.object!a} is not text in this locale; rename it, or use UTF-8"
            ) from None
        content = (
            pa.array(map(self._text, paths), pa.large_string()) if self.kind == "text" else names
        )
        labels = {LABEL: pa.array(map(self.class_of, paths), pa.string())} if self.classes else {}
        return {self.kind: content, **labels, FILE_NAME: names}

    def _text(self, path: Path) -> str:
        with open_text(path, self.options.encoding) as file:
            return file.read()


def _place(paths: Sequence[Path], index: int) -> str:
    return str(paths[index])
