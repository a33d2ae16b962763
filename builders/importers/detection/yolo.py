"""YOLO folders, as Ultralytics and Darknet lay them out: a text file for each picture."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ....records.errors import SourceError
from ...messages import brief, counted, some
from ..folders.importer import files_of_kind
from ..folders.scan import Listing, in_splits, split_of_folder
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
from .reader import AnnotatedImage, AnnotationReader, class_name
from .yolo_labels import looks_like_labels, read_labels
from .yolo_settings import settings_of


class YoloReader(AnnotationReader):
    """Reads boxes, polygons and keypoints.

    Args:
        settings_file: The YAML or `.data` file, if the user has named one.
    """

    box_rule = "the centre's x and y, the width and the height, as fractions"
    is_upright = True

    def __init__(
        self, listing: Listing, options: ImportOptions, settings_file: Path | None = None
    ) -> None:
        super().__init__(options)
        self._listing = listing
        self._settings = settings = settings_of(listing, settings_file, options.encoding)
        self._root = options.media_folder or listing.root
        self.files += settings.files
        splits = self._as_stated() if settings.splits else self._as_found()
        if not any(splits.values()):
            entries = [entry for each in settings.splits.values() for entry in each]
            stated = f" at {some(entries)}" if entries else ""
            raise SourceError(
                f"{settings.file or listing.root}: cannot find any images{stated}; correct the "
                f"paths, or name the folder that they start from with {option('media_root', 'DIR')}"
            )
        note_repeats(splits, self.notes)
        self._splits = splits
        self._pair_labels(list(dict.fromkeys(p for paths in splits.values() for p in paths)))
        self._name_classes()

    def _as_stated(self) -> dict[str, list[Path]]:
        settings = self._settings
        assert settings.file is not None
        here = settings.file.parent
        bases = [self._root] if self.options.media_root else [here]
        # `path` is often that of another machine, or starts from the tool's own folder.
        if settings.root and (root := _locate(settings.root, [here])):
            bases.append(root)
        splits: dict[str, list[Path]] = {}
        for split, entries in settings.splits.items():
            for entry in entries:
                if (path := _locate(entry, [*bases, here, self._listing.root])) is None:
                    self.notes.warn(f"{settings.file}: there is no {brief(entry)} for {split!r}")
                elif path.is_dir():
                    splits.setdefault(split, []).extend(files_of_kind(Listing.of(path), "image"))
                else:
                    splits.setdefault(split, []).extend(self._listed_in(path))
        return splits

    def _listed_in(self, file: Path) -> Iterator[Path]:
        self.files.append(file)
        index = None
        for where, line in numbered_lines(file, self.options.encoding):
            if (path := _locate(line, [file.parent, self._root])) is None:
                index = index or NameIndex(pictures_of(self._listing, self.options))
                path = index.find(line, file, where)
            if path is None:
                raise SourceError(
                    f"{where}: there is no image {brief(line)}; correct the path, or name the "
                    f"images' folder with {option('media_root', 'DIR')}"
                )
            yield path

    def _as_found(self) -> dict[str, list[Path]]:
        """The splits of a folder without settings, from lists at its top or else from folders."""
        top = [p for p in self._listing.files if p.parent == self._listing.root]
        pictures = pictures_of(self._listing, self.options)
        stems = {path.stem for path in pictures}
        lists = [p for p in top if p.suffix == ".txt" and split_of_folder(p.stem)]
        if lists := [path for path in lists if path.stem not in stems]:
            return {path.stem.lower(): list(self._listed_in(path)) for path in lists}
        names = [path.relative_to(self._root).as_posix() for path in pictures]
        return in_splits(pictures, splits_by_path(names, self.notes))

    def _pair_labels(self, pictures: list[Path]) -> None:
        self._labels = {p: file for p in pictures if (file := _labels_by_rule(p))}
        taken = {*self._labels.values(), *self.files}
        spare = [p for p in self._listing.files if p.suffix.lower() == ".txt" and p not in taken]
        # LabelImg saves into any folder. But where the rule holds, a namesake is another picture.
        index = NameIndex(() if self._labels else pictures)
        unpaired = []
        for file in spare:
            picture = index.find(file.stem, file, str(file))
            if picture and picture not in self._labels:
                self._labels[picture] = file
            elif looks_like_labels(file):
                unpaired.append(file)
        if not self._labels:
            raise SourceError(
                f"{self._listing.root} has no label file for any image, such as {pictures[0]}; "
                "each has the name of its image, and lies beside it or under labels/"
            )
        if unpaired:
            self.notes.warn(
                f"skipped the objects in {counted(len(unpaired), 'label file')} with no image in "
                f"any split: {some(map(self._listing.name_of, unpaired))}"
            )
        note_bare([path for path in pictures if path not in self._labels], "label file", self.notes)
        self.files += [*pictures, *self._labels.values(), *unpaired]

    def _name_classes(self) -> None:
        if (names := self._settings.names) is None:
            objects = (each for file in self._labels.values() for each in self._objects(file))
            count = max((each["category_id"] for each in objects), default=0) + 1
            names = list(map(str, range(count)))
            self.notes.warn(
                "the classes have numbers only; to name them, add a classes.txt, one a line"
            )
        self.categories = {
            key: {"id": key, "name": class_name(name)} for key, name in enumerate(names)
        }

    def _objects(self, file: Path | None) -> list[dict[str, Any]]:
        return read_labels(file, self._settings, self.options.encoding) if file else []

    def parts(self) -> Mapping[str, Sequence[Any]]:
        return paired_parts(self._splits, self._labels)

    def read(self, part: Any) -> Iterator[AnnotatedImage]:
        for picture, name, file in part:
            yield AnnotatedImage(
                str(picture.absolute()),
                str(file or picture),
                {"file_name": name},
                self._objects(file),
                in_fractions=True,
            )


def _locate(written: str, bases: Sequence[Path]) -> Path | None:
    """What a path names, from any of `bases`, once the folders that it has lost are dropped.

    Roboflow writes ../train/images for train/images, and CVAT puts data/ before every path. A
    split's own folder is never dropped, since what is left would be another split's.
    """
    parts = PurePosixPath(written.strip().replace("\\", "/")).parts
    last_split = max((at for at, part in enumerate(parts) if split_of_folder(part)), default=None)
    tails = [parts[at:] for at in range(len(parts) or 1) if at - 1 != last_split]
    # What lies inside the folder comes first, so that a copy never reads from its original.
    inside = [tail for tail in tails if ".." not in tail and not os.path.isabs(Path(*tail))]
    ranked = [*(t for t in inside if len(t) > 1), parts, *(t for t in inside if len(t) <= 1)]
    for tail in ranked:
        for base in bases:
            if os.path.exists(path := base.joinpath(*tail)):
                return path
    return None


def _labels_by_rule(picture: Path) -> Path | None:
    """The label file where Ultralytics looks for it, or else where Darknet does."""
    beside = picture.with_suffix(".txt")
    places = [at for at, part in enumerate(beside.parts[:-1]) if part in ("images", "JPEGImages")]
    moved = [Path(*beside.parts[:at], "labels", *beside.parts[at + 1 :]) for at in places[-1:]]
    paths = (path.with_suffix(suffix) for path in (*moved, beside) for suffix in (".txt", ".TXT"))
    return next(filter(os.path.isfile, paths), None)
