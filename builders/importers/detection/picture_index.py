"""Pairing annotations with pictures by name, since the paths in them are another machine's."""

from __future__ import annotations

import collections
import itertools
import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from ....records.errors import SourceError
from ...messages import brief, counted, some
from ..assign_splits import TRAIN
from ..folders.importer import EXTENSIONS, files_of_kind
from ..folders.scan import Listing, split_of_file
from ..options import ImportOptions, option
from ..source_rows import Notes
from .reader import in_parts

# A picture, its `file_name`, and the file of its annotations if it has one.
Pair = tuple[Path, str, Path | None]


def pictures_of(listing: Listing, options: ImportOptions) -> list[Path]:
    """The pictures of a folder, or those under `media_root` if that is given."""
    root = options.media_folder
    return files_of_kind(Listing.of(root) if root else listing, "image")


class NameIndex:
    """Files by their names without the extension."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._files: dict[str, list[Path]] = {}
        for path in files:
            self._files.setdefault(_composed(path.stem), []).append(path)

    def find(self, written: str, near: Path, where: str) -> Path | None:
        """The file of that name. Among several, that whose path is most like `written` and `near`.

        A name that is no picture's whole name takes any extension, as a.png does in a.png.jpg.
        """
        wanted = PurePosixPath(_composed(written.strip().replace("\\", "/")))
        suffix = wanted.suffix.lower()
        whole = self._files.get(wanted.stem, []) if suffix in EXTENSIONS["image"] else []
        found = [p for p in whole if p.suffix.lower() == suffix] or self._files.get(wanted.name, [])
        if len(found) < 2:
            return found[0] if found else None

        def likeness(path: Path) -> tuple[int, int, int]:
            folders = path.parent.parts
            as_written = _shared(folders[::-1], wanted.parent.parts[::-1])
            return as_written, _shared(folders, near.parts), len(set(folders) & set(near.parts))

        best = max(map(likeness, found))
        if len(found := [path for path in found if likeness(path) == best]) > 1:
            raise SourceError(
                f"{where}: {brief(written)} may be any of {some(map(str, found))}; keep one of them"
            )
        return found[0]


def splits_by_path(names: Sequence[str], notes: Notes) -> list[str]:
    """The split that the folders in each of some paths name."""
    splits = [split_of_file(os.path.dirname(name)) for name in names]
    if any(splits) and not all(splits):
        loose = [name for name, split in zip(names, splits, strict=True) if not split]
        notes.warn(
            f"{TRAIN!r} also has {counted(len(loose), 'image')} outside the folders of the "
            f"splits: {some(loose)}"
        )
    return [split or TRAIN for split in splits]


def shared_folder(pictures: Sequence[Path]) -> Path | None:
    """What the `file_name`s of a split start from. None if the bare names tell them apart."""
    if len({path.name for path in pictures}) == len(set(pictures)):
        return None
    return Path(os.path.commonpath([path.absolute() for path in pictures]))


def file_name_of(picture: Path, folder: Path | None) -> str:
    """A picture's `file_name`, given the `shared_folder` of its split."""
    return picture.absolute().relative_to(folder).as_posix() if folder else picture.name


def paired_parts(
    splits: Mapping[str, list[Path]], annotations: Mapping[Path, Path]
) -> dict[str, list[list[Pair]]]:
    """The parts of a format that has a file of annotations for each picture."""
    folders = {split: shared_folder(paths) for split, paths in splits.items()}
    return in_parts(
        {
            split: [(p, file_name_of(p, folders[split]), annotations.get(p)) for p in paths]
            for split, paths in splits.items()
        }
    )


def note_repeats(splits: dict[str, list[Path]], notes: Notes) -> None:
    """Warns of pictures that a source lists more than once."""
    times = collections.Counter(itertools.chain.from_iterable(splits.values()))
    if repeated := [path.name for path, count in times.items() if count > 1]:
        notes.warn(
            f"the splits list {counted(len(repeated), 'image')} more than once, and each time "
            f"makes an example: {some(repeated)}"
        )


def note_bare(pictures: Sequence[Path], lacking: str, notes: Notes) -> None:
    """Warns of pictures that are imported though nothing is said of them."""
    if pictures:
        notes.warn(
            f"there is no {lacking} for {counted(len(pictures), 'image')}, so each is an example "
            f"with no objects: {some(path.name for path in pictures)}"
        )


def note_unused(listing: Listing, used: Sequence[Path], notes: Notes) -> None:
    """Counts what a folder has besides its annotations and their pictures."""
    taken = set(used)
    if pictures := [path for path in files_of_kind(listing, "image") if path not in taken]:
        notes.warn(
            f"skipped {counted(len(pictures), 'image')} that the annotations do not cover: "
            f"{some(map(listing.name_of, pictures))}; {option('format', 'image')} imports a "
            "folder's images without their boxes"
        )
    listing.note_skipped([*used, *pictures], notes)


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(itertools.takewhile(bool, map(str.__eq__, one, other)))


def _composed(name: str) -> str:
    # macOS writes the accents in a file's name as separate characters.
    return unicodedata.normalize("NFC", name)
