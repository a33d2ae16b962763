"""Checking that pictures are those that were annotated."""

from __future__ import annotations

import collections
from typing import Any

from ....features.media import image_header
from ....records.errors import SourceError
from ...messages import counted, some
from ..columns.media import header_of
from ..options import option
from ..source_rows import Notes
from .reader import AnnotatedImage

# For a picture that cannot be read: so large that its boxes raise no doubt of their own.
_UNKNOWN_SIDE = 1 << 20


class PictureSizes:
    """Finds the size that each image's objects are measured in.

    Attributes:
        must_turn: Whether the format asks for some picture to be turned, and the user has not.

    Args:
        wanted: The type that the user gave the pictures, if any.
        is_upright: Whether the format's tools apply the EXIF orientation.
    """

    def __init__(self, wanted: Any, *, is_upright: bool) -> None:
        name = wanted if isinstance(wanted, str) else None
        self._are_skipped = name == "skip"
        self._turns_unasked = is_upright and (wanted is None or self._are_skipped)
        self._turns = self._turns_unasked or name == "upright" or getattr(wanted, "upright", False)
        self._is_in_doubt = wanted is None and not is_upright
        self._doubted: dict[str, list[str]] = collections.defaultdict(list)
        self.must_turn = False

    def size_of(self, image: AnnotatedImage) -> tuple[int, int]:
        """The width and height of the picture as it is read. Boxes are divided by them."""
        entry = image.entry
        stated = (entry["width"], entry["height"]) if "width" in entry else None
        if stated and self._are_skipped and not image.objects:
            return stated
        if not (header := header_of(image.file, image_header)):
            if not stated and self._are_skipped:
                raise SourceError(f"{image.where}: cannot read the size of {image.file}")
            # The write names the picture, or skips it.
            return stated or (_UNKNOWN_SIDE, _UNKNOWN_SIDE)
        self.must_turn |= self._turns_unasked and not self._are_skipped and header.orientation > 1
        stored = (header.width, header.height)
        upright = stored[::-1] if header.orientation > 4 else stored
        size, other = (upright, stored) if self._turns else (stored, upright)
        doubts, has_turned_objects = [], bool(image.objects) and header.orientation > 1
        if stated and stated != size:
            if stated == other and self._are_skipped:
                return stated
            doubts.append(self._correction(image, stated, size, is_turned=stated == other))
        elif has_turned_objects and self._is_in_doubt and (size == other or not stated):
            doubts.append(
                "the size does not show whether the objects were drawn before or after the EXIF "
                f"orientation was applied; pass {option('types', {'image': 'upright'})} if after, "
                f"or {option('types', {'image': 'image'})} to confirm the pixels as stored"
            )
        masks = (m for each in image.objects if isinstance(m := each.get("segmentation"), dict))
        if any(mask.get("size") not in (None, [size[1], size[0]]) for mask in masks):
            doubts.append("the 'size' of a run-length mask is not the image's [height, width]")
        for doubt in doubts:
            self._doubted[doubt].append(entry["file_name"])
        return size

    def _correction(
        self, image: AnnotatedImage, stated: tuple[int, int], size: tuple[int, int], is_turned: bool
    ) -> str:
        """What to say of a wrong size. It is an error if any object depends on it."""
        turn = option("types", {"image": "upright"})
        if not is_turned:
            fix = "use the images that were annotated, or correct 'width' and 'height'"
        elif self._turns:
            fix = f"they are for the pixels as stored, so leave out {turn}"
        else:
            fix = f"they are for it as its EXIF orientation turns it, so pass {turn}"
        if image.objects:
            raise SourceError(
                f"{image.where}: the annotations are for {stated[0]}x{stated[1]} pixels, but "
                f"{image.file} has {size[0]}x{size[1]}; {fix}"
            )
        return (
            "'width' and 'height' were not the image's, and are corrected, since no object "
            f"depends on them; {fix}"
        )

    def explain(self, notes: Notes) -> None:
        """Says what was corrected, and what is in doubt."""
        for doubt, names in self._doubted.items():
            notes.warn(f"{counted(len(names), 'image')} ({some(names, 3)}): {doubt}")
        if self.must_turn:
            notes.tell(
                "images are turned as their EXIF orientation says, since this format's tools "
                f"show them so; {option('types', {'image': 'image'})} keeps the pixels as stored"
            )
