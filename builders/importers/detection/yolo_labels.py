"""Reading and checking one YOLO label file."""

from __future__ import annotations

import re
from pathlib import Path

from ....records.errors import SourceError
from ...messages import brief
from ..open_text import first_bytes, numbered_lines
from .reader import Entry, number_in
from .yolo_settings import MOST_CLASSES, YoloSettings

_STARTS_AS_LABELS = re.compile(rb"\W*\w+([ \t,;]+-?[\d.]+(e[-+]?\d+)?){4,}[ \t]*(\r|\n|$)", re.I)
# Tools write points that lie a little outside the picture.
_MARGIN = 0.25
_VISIBLE = 2.0


def looks_like_labels(path: Path) -> bool:
    """Whether a text file starts with a class and four numbers or more."""
    return bool(_STARTS_AS_LABELS.match(first_bytes(path, 1 << 16)))


def read_labels(path: Path, settings: YoloSettings, encoding: str) -> list[Entry]:
    """The objects in a file, as COCO's entries in fractions of the picture's sides."""
    objects = []
    for where, line in numbered_lines(path, encoding):
        label, *words = line.split()
        numbers = [number_in(word, "a coordinate", where) for word in words]
        shape = _shape(numbers, settings, where, line)
        objects.append({"category_id": _class(label, settings, where)} | shape)
    return objects


def _class(word: str, settings: YoloSettings, where: str) -> int:
    count = MOST_CLASSES if settings.names is None else len(settings.names)
    index = number_in(word, "the class", where)
    if not index.is_integer() or not 0 <= index < count:
        named = "" if settings.names is None else f", as {settings.files[-1]} has {count}"
        raise SourceError(f"{where}: expected a class from 0 to {count - 1}{named}; found {word}")
    return int(index)


def _shape(numbers: list[float], settings: YoloSettings, where: str, line: str) -> Entry:
    if settings.keypoints:
        count, size = settings.keypoints
        if len(numbers) != 4 + count * size:
            raise SourceError(
                f"{where}: expected a class, a box and {count} keypoints of {size} numbers, as "
                f"'kpt_shape' says; found {len(numbers) + 1} values"
            )
        points = [[*numbers[at : at + size], _VISIBLE][:3] for at in range(4, len(numbers), size)]
        return _box(numbers[:4], where) | {"keypoints": [n for point in points for n in point]}
    if len(numbers) == 4:
        return _box(numbers, where)
    if len(numbers) < 6 or len(numbers) % 2:
        raise SourceError(
            f"{where}: expected a class and then a box of 4 numbers, or the x and y of 3 points or "
            f"more; found {len(numbers) + 1} values in {brief(line)}"
        )
    _require_fractions(numbers, where)
    xs, ys = numbers[::2], numbers[1::2]
    box = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    return {"bbox": box, "segmentation": [numbers]}


def _box(numbers: list[float], where: str) -> Entry:
    _require_fractions(numbers, where)
    x, y, width, height = numbers
    if min(width, height) < 0:
        raise SourceError(f"{where}: the box has a negative width or height: {numbers}")
    return {"bbox": [x - width / 2, y - height / 2, width, height]}


def _require_fractions(numbers: list[float], where: str) -> None:
    for number in numbers:
        if not -_MARGIN <= number <= 1 + _MARGIN:
            raise SourceError(
                f"{where}: coordinates are fractions of the image's sides, from 0 to 1; "
                f"found {number:g}"
            )
