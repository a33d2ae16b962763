"""COCO instances and captions, and the folder of their pictures."""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ....records.errors import SourceError
from ..columns.bare_names import BareNames, bare_name
from ..options import ImportOptions, option
from ..source_rows import PathsBySplit
from .coco_file import Annotations
from .reader import AnnotatedImage, AnnotationReader, Entry, in_parts

_SAMPLE_IMAGES = 20


class CocoReader(AnnotationReader):
    """Reads COCO files, each of them whole.

    Args:
        files: For each split, its annotation files.
    """

    box_rule = "[x, y, width, height] in pixels"
    has_ids = True

    def __init__(self, files: PathsBySplit, options: ImportOptions) -> None:
        super().__init__(options)
        self._files = files
        self._splits = {split: Annotations(self.categories) for split in files}
        for split, paths in files.items():
            for path in paths:
                self._splits[split].add(path, options.encoding)
        self.has_objects = any(each.objects for each in self._splits.values())
        self.has_captions = any(each.captions for each in self._splits.values())
        self.header = next(iter(self._splits.values())).header
        self._root = options.media_folder and options.media_folder.absolute()
        self._bare = BareNames(self._root or Path())

    def parts(self) -> Mapping[str, Sequence[Any]]:
        ids = in_parts({split: list(known.images) for split, known in self._splits.items()})
        return {s: [(s, keys, self._files[s]) for keys in ids[s]] for s in self._splits}

    def read(self, part: Any) -> Iterator[AnnotatedImage]:
        split, keys, _ = part
        known = self._splits[split]
        for key in keys:
            yield AnnotatedImage(
                self._pictures[split][key],
                f"{known.origins[key]}, image {key}",
                known.images[key],
                known.objects.get(key, []),
                known.captions.get(key, []),
            )

    @functools.cached_property
    def _pictures(self) -> dict[str, dict[Any, str]]:
        """By split and id, each image's file."""
        images = collections.defaultdict(list)
        for split, known in self._splits.items():
            for key, origin in known.origins.items():
                images[split, origin].append(known.images[key])
        files: dict[str, dict[Any, str]] = {split: {} for split in self._splits}
        for (split, origin), entries in images.items():
            files[split] |= self._find(origin, entries)
        count = 0
        for split, known in self._splits.items():
            for key, file in files[split].items():
                image, where = known.images[key], f"{known.origins[key]}, image {key}"
                if file in self._bare.taken:  # Another image may have it under its right path.
                    self._bare.take(file, _file_of(image), where)
                    count += 1
        self._bare.explain(self.notes, are_all=count == sum(map(len, files.values())))
        return files

    def _find(self, origin: Path, images: list[Entry]) -> dict[Any, str]:
        here, split = origin.absolute().parent, origin.name.partition(".")[0].rpartition("_")[2]
        whole = origin.stem.partition("_")[2]  # The name of a split may have a "_" too.
        bases = [self._root] if self._root else [here, here.parent]
        names = ("", split, f"images/{split}", f"images/{whole}", "images", "data")
        sample = list(map(_file_of, images[:_SAMPLE_IMAGES]))
        folders = (base / name for base in bases for name in names)
        folder = next((f for f in folders if any(os.path.isfile(f / n) for n in sample)), None)
        files, found_any = {}, folder is not None
        for image in images:
            written, where = _file_of(image), f"{origin}, image {image['id']}"
            file = (folder or bases[0]) / written
            if self._root and not os.path.isfile(file):
                # Where the paths are right, a namesake in another folder is another picture.
                other = folder / bare_name(written) if folder else self._bare.search(written, where)
                if other and os.path.isfile(other):
                    file, found_any = other, True
                    self._bare.take(str(file), written, where)
            files[image["id"]] = str(file)
        if not found_any:
            raise SourceError(
                f"{origin}: cannot find its images, such as {images[0]['file_name']!r}, in or near "
                f"{bases[0]}; name their folder with {option('media_root', 'DIR')}"
            )
        return files


def _file_of(image: Entry) -> str:
    return str(image["file_name"]).replace("\\", "/")
