"""Pascal VOC folders: an XML file for each picture, and perhaps lists of the splits."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....features import Image, LabeledImage
from ....features.media import image_header
from ....features.media.codecs.run_lengths import runs_in
from ....records.errors import SourceError
from ...messages import brief, counted, some
from ..assign_splits import TRAIN
from ..columns.bare_names import bare_name
from ..columns.media import content_of
from ..folders.scan import Listing, as_split_name, in_splits, split_of_folder
from ..open_text import numbered_lines
from ..options import ImportOptions, option
from .picture_index import (
    NameIndex,
    note_bare,
    note_repeats,
    paired_parts,
    pictures_of,
    splits_by_path,
)
from .reader import AnnotatedImage, AnnotationReader, Entry
from .voc_file import read_voc, voc_files

_OBJECT_MASKS = "SegmentationObject"
_MASK_FOLDERS = {"SegmentationClass", _OBJECT_MASKS}
_OUTLINE = 255
# A line in the list of one class, which says whether the picture shows it.
_OF_A_CLASS = re.compile(r".*\s(-1|0|1)")


class VocReader(AnnotationReader):
    """Reads the VOC tree, and folders with each XML file beside its picture."""

    def __init__(self, listing: Listing, options: ImportOptions) -> None:
        super().__init__(options)
        self._listing = listing
        pictures = [p for p in pictures_of(listing, options) if _MASK_FOLDERS.isdisjoint(p.parts)]
        masks = [path for path in listing.files if not _MASK_FOLDERS.isdisjoint(path.parts)]
        read = {_OBJECT_MASKS} if options.masks else set()
        self._masks = NameIndex([path for path in masks if read.intersection(path.parts)])
        self.files += masks
        if unread := {part for path in masks for part in path.parts} & (_MASK_FOLDERS - read):
            self.notes.tell(f"left out the masks in {some(sorted(unread))}")
        self._index = NameIndex(pictures)
        self._annotations: dict[Path, Path] = {}
        self._read_annotations(voc_files(listing.files, {path.stem for path in pictures}))
        lists = self._split_lists()
        self._splits = self._as_listed(lists) if lists else self._by_folders(pictures)
        used = {path for paths in self._splits.values() for path in paths}
        if unlisted := [path for path in self._annotations if path not in used]:
            self.notes.warn(
                f"skipped {counted(len(unlisted), 'annotated image')} that no list of a split "
                f"names: {some(path.name for path in unlisted)}"
            )
        note_bare(sorted(used - self._annotations.keys()), "XML file", self.notes)
        self.files += [*used, *unlisted]
        self.files += [path for path in listing.files if lists and "ImageSets" in path.parts]

    def _read_annotations(self, files: list[Path]) -> None:
        if not files:
            raise SourceError(f"{self._listing.root} has no .xml files of annotations")
        names, left_out, found_any = set(), set(), False
        for path in files:
            content = read_voc(path, self.options.encoding)
            names |= {entry["name"] for entry in content.objects}
            left_out |= content.left_out
            picture = self._picture_of(path, content.file_name)
            found_any |= picture is not None
            # The write names an absent picture, or skips it.
            picture = picture or path.with_name(bare_name(content.file_name) or f"{path.stem}.jpg")
            if (other := self._annotations.setdefault(picture, path)) != path:
                raise SourceError(f"{other} and {path} both describe {picture}; keep one of them")
        if not found_any:
            raise SourceError(
                f"{files[0]}: cannot find its image, nor any of the others; name their folder "
                f"with {option('media_root', 'DIR')}"
            )
        self._ids = self._number_classes(names, self._listing.root)
        self.files += files
        if left_out:
            self.notes.tell(f"left out these tags inside <object>: {some(sorted(left_out))}")

    def _picture_of(self, path: Path, stated: str) -> Path | None:
        """Tools go by the XML file's own name, since <filename> goes stale when files move."""
        name = bare_name(stated)
        tries = [name, path.stem] if Path(name).stem == path.stem else [path.stem, stated]
        return next(filter(None, (self._index.find(t, path, str(path)) for t in tries if t)), None)

    def _split_lists(self) -> list[Path]:
        """The files in ImageSets/Main that list a split, and not a class or two splits."""
        texts = [path for path in self._listing.files if path.suffix == ".txt"]
        main = [path for path in texts if path.parent.match("ImageSets/Main")]
        lists = [
            path
            for path in main or [path for path in texts if path.parent.name == "ImageSets"]
            if any(
                "_" not in path.stem or not _OF_A_CLASS.fullmatch(t) for _, t in self._lines(path)
            )
        ]
        return [
            path
            for path in lists
            if path.stem != "trainval"
            or not {path.with_stem("train"), path.with_stem("val")}.issubset(lists)
        ]

    def _lines(self, path: Path) -> Iterator[tuple[str, str]]:
        return numbered_lines(path, self.options.encoding)

    def _as_listed(self, lists: list[Path]) -> dict[str, list[Path]]:
        pictures = {file: picture for picture, file in self._annotations.items()}
        files = NameIndex(pictures)
        splits: dict[str, list[Path]] = {}
        for path in lists:
            # CVAT calls the only split of a task "default".
            split = split_of_folder(path.stem) if path.stem.isalpha() else None
            split = TRAIN if path.stem == "default" else split or as_split_name(path.stem)
            for where, name in self._lines(path):
                if picture := self._listed(name, path, where, files, pictures):
                    splits.setdefault(split, []).append(picture)
                else:
                    raise SourceError(f"{where}: there is no image or XML file for {brief(name)}")
        note_repeats(splits, self.notes)
        return splits

    def _listed(
        self, name: str, near: Path, where: str, files: NameIndex, pictures: dict[Path, Path]
    ) -> Path | None:
        file = files.find(name, near, where)
        tree = near.parents[2 if near.parent.name == "Main" else 1]
        # A picture without annotations must not take those of a namesake in another tree.
        if file and file.is_relative_to(tree):
            return pictures[file]
        return self._index.find(name, near, where)

    def _by_folders(self, pictures: list[Path]) -> dict[str, list[Path]]:
        # Pictures in other folders than the annotated ones may be masks or previews.
        folders = {path.parent for path in self._annotations}
        every = sorted({*self._annotations, *(p for p in pictures if p.parent in folders)})
        root = self.options.media_folder or self._listing.root
        names = [self._telling_name(path, root) for path in every]
        return in_splits(every, splits_by_path(names, self.notes))

    def _telling_name(self, picture: Path, root: Path) -> str:
        """A path with the folders of a picture and those of its XML file, below the source's."""
        file = self._annotations.get(picture)
        own = picture.relative_to(root).as_posix() if picture.is_relative_to(root) else picture.name
        return (file.parent.relative_to(self._listing.root) / own).as_posix() if file else own

    def parts(self) -> Mapping[str, Sequence[Any]]:
        return paired_parts(self._splits, self._annotations)

    def read(self, part: Any) -> Iterator[AnnotatedImage]:
        for picture, name, file in part:
            entry, objects = {"file_name": name}, []
            if file:
                content = read_voc(file, self.options.encoding)
                entry |= content.size
                objects = [{"category_id": self._ids[e.pop("name")]} | e for e in content.objects]
            if objects and self.options.masks:
                self._add_masks(objects, file)
            yield AnnotatedImage(str(picture.absolute()), str(file or picture), entry, objects)

    def _add_masks(self, objects: list[Entry], file: Path) -> None:
        """In a picture of SegmentationObject, the pixels of the first object are 1, and so on."""
        if (path := self._masks.find(file.stem, file, str(file))) is None:
            return
        try:
            pixels = _object_numbers(path)
        except ValueError as error:
            raise SourceError(f"{file}: cannot read its masks: {error}") from None
        found = sorted(set(np.unique(pixels).tolist()) - {0, _OUTLINE})
        if found != list(range(1, len(objects) + 1)):
            raise SourceError(
                f"{path} marks the objects {some(found)}, but {file} has {len(objects)}"
            )
        for number, entry in zip(found, objects, strict=True):
            entry["segmentation"] = {"counts": runs_in(pixels == number), "size": [*pixels.shape]}


def _object_numbers(path: Path) -> NDArray[Any]:
    header = image_header(content := content_of(str(path)) or b"")
    if header is None or header.colour != "rgb":
        return LabeledImage(labels=None).to_array(content)[..., 0]
    # VOC's palette deals a number's bits out to red, green and blue, from their highest bits down.
    colours = Image().to_array(content)
    bits = [(colours[..., bit % 3] >> (7 - bit // 3) & 1) << bit for bit in range(8)]
    return np.asarray(np.bitwise_or.reduce(bits))
