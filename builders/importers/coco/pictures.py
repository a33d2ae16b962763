"""Finding the pictures of COCO files, and checking that they are those that were annotated."""

from __future__ import annotations

import collections
import os
from pathlib import Path
from typing import Any

from ....features.media import image_header
from ....records.errors import SourceError
from ...result import counted
from ..columns.bare_names import BareNames, bare_name
from ..columns.media import content_of
from ..options import ImportOptions, option
from ..source_rows import Notes, some
from .annotations import Annotations, Entry

_SAMPLE_IMAGES = 20


class CocoPictures:
    """The pictures of all splits.

    Args:
        wanted: The type that the user gave the pictures, if any.
    """

    def __init__(
        self, splits: dict[str, Annotations], options: ImportOptions, wanted: Any, notes: Notes
    ) -> None:
        self._splits, self._wanted, self._notes = splits, wanted, notes
        self._root = (
            Path(options.media_root).expanduser().absolute() if options.media_root else None
        )
        self._bare = BareNames(self._root or Path())
        name = wanted if isinstance(wanted, str) else None
        self._turns = name == "upright" or getattr(wanted, "upright", False)
        self._are_skipped = name == "skip"
        self._doubted: dict[str, list[str]] = collections.defaultdict(list)

    def files(self) -> dict[str, dict[Any, str]]:
        """By split and id, each image's file. Sizes that no object depends on are corrected."""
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
                self._check_size(image, known.objects.get(key, []), file, where)
        self._bare.explain(self._notes, are_all=count == sum(map(len, files.values())))
        for doubt, names in self._doubted.items():
            self._notes.warn(f"{counted(len(names), 'picture')} ({some(names, 3)}): {doubt}")
        return files

    def _find(self, origin: Path, images: list[Entry]) -> dict[Any, str]:
        here, split = origin.absolute().parent, origin.name.partition(".")[0].rpartition("_")[2]
        bases = [self._root] if self._root else [here, here.parent]
        names = ("", split, f"images/{split}", "images", "data")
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

    def _check_size(self, image: Entry, objects: list[Entry], file: str, where: str) -> None:
        """Boxes are divided by the stated size, so it must be that of the picture as it is read."""
        if self._are_skipped and not objects:
            return
        if not (header := image_header(content_of(file) or b"")):
            return  # The write names it, or skips it.
        stated, stored = (image["width"], image["height"]), (header.width, header.height)
        upright = stored[::-1] if header.orientation > 4 else stored
        size, other = (upright, stored) if self._turns else (stored, upright)
        turn = option("types", {"image": "upright"})
        if stated == other != size:
            if self._are_skipped:
                return
            fix = (
                f"they are for the pixels as stored, so leave out {turn}"
                if self._turns
                else f"they are for it as its EXIF orientation turns it, so pass {turn}"
            )
        else:
            fix = "use the pictures that were annotated, or correct 'width' and 'height'"
        if stated != size and objects:
            raise SourceError(
                f"{where}: the annotations are for {stated[0]}x{stated[1]} pixels, but {file} has "
                f"{size[0]}x{size[1]}; {fix}"
            )
        doubts = []
        if stated != size:
            image["width"], image["height"] = size
            doubts.append(
                "'width' and 'height' were not the picture's, and are corrected, since no object "
                f"depends on them; {fix}"
            )
        elif objects and header.orientation > 1 and size == other and self._wanted is None:
            doubts.append(
                "the size does not show whether the objects were drawn before or after the EXIF "
                f"orientation was applied; pass {turn} if after, or "
                f"{option('types', {'image': 'image'})} to confirm the pixels as stored"
            )
        masks = (shape for each in objects if isinstance(shape := each.get("segmentation"), dict))
        if any(mask.get("size") not in (None, [size[1], size[0]]) for mask in masks):
            doubts.append("the 'size' of a run-length mask is not the picture's [height, width]")
        for doubt in doubts:
            self._doubted[doubt].append(image["file_name"])


def _file_of(image: Entry) -> str:
    return str(image["file_name"]).replace("\\", "/")
