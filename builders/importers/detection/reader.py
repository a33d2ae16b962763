"""What the readers of all detection formats give, and what they share."""

from __future__ import annotations

import abc
import collections
import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from ....records.errors import SourceError
from ...messages import brief, some
from ..folders.scan import train_first
from ..importer import FileImporter
from ..options import ImportOptions, option
from ..source_rows import Notes

Entry = dict[str, Any]

_IMAGES_PER_PART = 256
_T = TypeVar("_T")


@dataclass
class AnnotatedImage:
    """One picture and what is said of it, as entries of a COCO file.

    Attributes:
        file: The picture's path.
        where: What names the image in a message.
        entry: Its `file_name`, and its `id`, `width` and `height` if the source states them.
        objects: Each has a `category_id` and a `bbox` of x, y, width and height.
        in_fractions: Whether the objects are measured in sides of the picture, and not in pixels.
    """

    file: str
    where: str
    entry: Entry
    objects: list[Entry]
    captions: list[Entry] = field(default_factory=list)
    in_fractions: bool = False


class AnnotationReader(abc.ABC):
    """Reads one format of annotations. Making one checks the source, and finds its classes.

    Attributes:
        categories: By id, an entry with the `name` of each class.
        header: What the source says of itself.
        files: Those that were used, pictures included.
        tables: What reads the source, if that is tables.
        box_rule: What a box is in this format, for a message about boxes that seem wrong.
        has_ids: Whether images and objects come with their ids, and objects with their areas.
        is_upright: Whether the format's tools show pictures as their EXIF orientation turns them.
    """

    box_rule = "xmin, ymin, xmax and ymax in pixels"
    is_upright: ClassVar[bool] = False
    has_ids: ClassVar[bool] = False
    has_objects = True
    has_captions = False

    def __init__(self, options: ImportOptions) -> None:
        self.options = options
        self.notes = Notes()
        self.categories: dict[Any, Entry] = {}
        self.header: Entry = {}
        self.files: list[Path] = []
        self.tables: FileImporter | None = None

    @abc.abstractmethod
    def parts(self) -> Mapping[str, Sequence[Any]]:
        """For each split, its images, a few at a time. Parts name the files that they need."""

    @abc.abstractmethod
    def read(self, part: Any) -> Iterator[AnnotatedImage]:
        """The images of a part, the same ones at each call."""

    def __reduce__(self) -> tuple[Any, ...]:
        # A reader may be large, so in digests the files of its parts stand for it.
        return str, (type(self).__name__,)

    def _number_classes(self, names: set[str], source: object) -> dict[str, int]:
        """Gives ids from 1 to classes that have only names."""
        if not names:
            raise SourceError(
                f"{source} has no boxes; {option('format', 'image')} imports only the images"
            )
        times = collections.Counter(name.casefold() for name in names if len(name) > 1)
        if alike := sorted(name for name in names if times[name.casefold()] > 1):
            self.notes.warn(f"{some(alike)} look alike, but are separate classes")
        are_numbers = all(name.isascii() and name.isdecimal() for name in names)
        in_order = sorted(names, key=lambda name: (len(name) * are_numbers, name))
        self.categories = {key: {"id": key, "name": name} for key, name in enumerate(in_order, 1)}
        return {name: key for key, name in enumerate(in_order, 1)}


def in_parts(splits: Mapping[str, list[_T]]) -> dict[str, list[list[_T]]]:
    """The images of each split, a few at a time."""
    return {
        split: [items[at : at + _IMAGES_PER_PART] for at in range(0, len(items), _IMAGES_PER_PART)]
        for split, items in train_first(dict(splits)).items()
    }


def class_name(text: str) -> str:
    """One spelling for names that differ only in how accents and spaces are encoded."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def number_in(text: str, name: str, where: str) -> float:
    """The finite number that a cell, a word or an element holds."""
    try:
        if math.isfinite(number := float(text)) and "_" not in text:
            return number
    except ValueError:
        pass
    raise SourceError(f"{where}: expected a number such as 12.5 for {name}, found {brief(text)}")


def stated_size(width: float, height: float, where: str) -> Entry:
    """The size for an image's entry. Tools write 0 where they could not tell it."""
    if min(width, height) < 0 or not (width.is_integer() and height.is_integer()):
        raise SourceError(f"{where}: the size must be in whole pixels, found {width:g}x{height:g}")
    return {"height": int(height), "width": int(width)} if width and height else {}


def box_between(corners: Sequence[float], where: str) -> list[float]:
    """COCO's box for xmin, ymin, xmax and ymax.

    >>> box_between([1, 2, 4, 8], "")
    [1, 2, 3, 6]
    """
    xmin, ymin, xmax, ymax = corners
    if xmax < xmin or ymax < ymin:
        raise SourceError(
            f"{where}: the box ends before it starts: x runs from {xmin:g} to {xmax:g}, and y from "
            f"{ymin:g} to {ymax:g}"
        )
    return [xmin, ymin, xmax - xmin, ymax - ymin]
