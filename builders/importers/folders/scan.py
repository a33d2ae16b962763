"""What a folder holds, and what its names say about splits."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ....records.errors import SourceError
from ....records.metadata.directory import INFO_FILE
from ....records.metadata.manifest import OWN_FOLDER
from ...messages import counted, some
from ..assign_splits import TRAIN
from ..source_rows import Notes

_T = TypeVar("_T")
_SPLIT = r"(train|training|test|testing|val|valid|validation|dev|eval)"
_SPLIT_FOLDER = re.compile(rf"{_SPLIT}(\d*|[-_](set|data|images))", re.IGNORECASE)
_SPLIT_WORD = re.compile(rf"(?<![a-z]){_SPLIT}(?![a-z])")
_NOT_DATA = re.compile(
    r"\..*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini|_SUCCESS|~\$.*|.*~"
    r"|(README|LICEN[CS]E|COPYING|CITATION)(\.(txt|md))?",
    re.IGNORECASE | re.DOTALL,
)


@dataclass
class Listing:
    """The files under a folder, in the order of their names.

    Attributes:
        strays: Hidden files, what systems leave behind, and folders that hold datasets.
    """

    root: Path
    files: list[Path] = field(default_factory=list)
    strays: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, root: Path) -> Listing:
        """Lists a folder. Links are followed, except those that lead back up."""
        listing = cls(root)
        try:
            listing.files += listing._walk(root, {root.resolve()})
        except OSError as error:
            raise SourceError(f"cannot list {error.filename}: {error.strerror}") from error
        return listing

    def _walk(self, folder: Path, above: set[Path]) -> Iterator[Path]:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        for entry in entries:
            path = folder / entry.name
            if _NOT_DATA.fullmatch(entry.name):
                self.strays.append(path)
            elif entry.is_dir():
                if path.resolve() in above or is_dataset(path):
                    self.strays.append(path)
                else:
                    yield from self._walk(path, above | {path.resolve()})
            elif entry.is_file() or not os.path.exists(path):  # A broken link is a bad example.
                yield path
            else:
                self.strays.append(path)

    def name_of(self, path: Path) -> str:
        """A file's path inside the folder, with forward slashes."""
        return path.relative_to(self.root).as_posix()

    def by_split(self, files: Sequence[Path]) -> dict[str, list[Path]]:
        """Some of its files, by the splits that their paths inside the folder give."""
        return by_split(files, list(map(self.name_of, files)))

    def note_skipped(self, used: Sequence[Path], notes: Notes) -> None:
        """Counts all that was not used."""
        taken = set(used)
        if self.strays:
            names = some(map(self.name_of, self.strays))
            notes.tell(f"skipped {counted(len(self.strays), 'stray file')}: {names}")
        if others := [self.name_of(path) for path in self.files if path not in taken]:
            notes.warn(f"skipped {counted(len(others), 'file')} of another kind: {some(others)}")


def is_dataset(folder: Path) -> bool:
    """Whether a folder holds a dataset's shards, or a write's unfinished work."""
    has_shards = (folder / INFO_FILE).exists() and any(folder.glob("*.tfrecord*"))
    return has_shards or (folder / OWN_FOLDER).exists()


def split_of_folder(name: str) -> str | None:
    """The split that a folder's name stands for.

    >>> split_of_folder("Train"), split_of_folder("val2017"), split_of_folder("trains")
    ('train', 'val', None)
    """
    match = _SPLIT_FOLDER.fullmatch(name)
    return match[1].lower() if match else None


def split_of_file(name: str) -> str | None:
    """The split that a word in a file's path names.

    >>> split_of_file("data/test-00000-of-00002.parquet"), split_of_file("latest.csv")
    ('test', None)
    """
    words = _SPLIT_WORD.findall(name.lower())
    return words[-1] if words else None


def by_split(files: Sequence[Path], names: Sequence[str]) -> dict[str, list[Path]]:
    """Several files by the splits that their names give. Either all name one, or none does."""
    splits = list(map(split_of_file, names))
    if any(splits) and not all(splits):
        others = [name for name, split in zip(names, splits, strict=True) if not split]
        raise SourceError(
            f"some files name a split, but not {some(others)}; name the files to import, "
            "and not their folder"
        )
    return train_first(in_splits(files, (split or TRAIN for split in splits)))


def in_splits(items: Iterable[_T], splits: Iterable[str]) -> dict[str, list[_T]]:
    """Items by split, given the split of each."""
    grouped: dict[str, list[_T]] = {}
    for item, split in zip(items, splits, strict=True):
        grouped.setdefault(split, []).append(item)
    return grouped


def as_split_name(name: str) -> str:
    """A folder's or a file's name, with only the characters that a split's may have."""
    return re.sub(r"[^\w-]+", "_", name)


def train_first(splits: dict[str, _T]) -> dict[str, _T]:
    """The splits with the one for training at the front."""
    return dict(sorted(splits.items(), key=lambda entry: not entry[0].startswith(TRAIN)))
