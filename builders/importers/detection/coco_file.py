"""Reading and checking COCO annotation files."""

from __future__ import annotations

import collections
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....records.errors import SourceError
from ...messages import brief
from ..json.column_type import LongNumber, parse_json
from ..json.documents import describe
from ..open_text import open_text
from .reader import Entry

_PEEK_CHARACTERS = 1 << 20
_STARTS_AS_COCO = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[')


def looks_like_coco(path: Path, encoding: str) -> bool:
    """Whether a JSON file is one object with COCO's lists, and not one object a line."""
    with open_text(path, encoding) as file:
        head = file.read(_PEEK_CHARACTERS).strip()
    is_rows = head.startswith("[") or re.match(r"\{[^\r\n]*\}[ \t]*[\r\n]\s*\{", head)
    return not is_rows and _STARTS_AS_COCO.search(head) is not None


def lists_images(path: Path, encoding: str) -> bool:
    """Whether a file that looks like COCO has more than categories, as YOLO folders may keep."""
    with open_text(path, encoding) as file:
        lists = _STARTS_AS_COCO.findall(file.read(_PEEK_CHARACTERS))
    return "images" in lists or "annotations" in lists


@dataclass
class Annotations:
    """What the files of one split say, by the id of each image.

    Attributes:
        origins: The file that lists each image.
        categories: By id. The splits of a dataset share it.
    """

    categories: dict[Any, Entry]
    images: dict[Any, Entry] = field(default_factory=dict)
    origins: dict[Any, Path] = field(default_factory=dict)
    objects: dict[Any, list[Entry]] = field(default_factory=lambda: collections.defaultdict(list))
    captions: dict[Any, list[Entry]] = field(default_factory=lambda: collections.defaultdict(list))
    header: Entry = field(default_factory=dict)

    def add(self, path: Path, encoding: str) -> None:
        """Reads one more file."""
        with open_text(path, encoding) as file:
            text = file.read()
        if not text.strip():
            raise SourceError(f"{path} is empty")
        content = parse_json(text, path)
        del text
        if not isinstance(content, dict) or "images" not in content:
            seems = f"; it is {describe(content)}" if isinstance(content, dict) else ""
            raise SourceError(f"{path} is not a COCO file: it has no list of 'images'{seems}")
        self.header = {key: content[key] for key in ("info", "licenses") if key in content}
        self._add_images(path, content)
        for where, entry in _entries(path, content, "categories"):
            _text(entry, "name", where)
            known = self.categories.setdefault(_id(entry, "id", where), entry)
            if known["name"] != entry["name"]:
                raise SourceError(
                    f"{where}: category {entry['id']} is both {known['name']!r} and "
                    f"{entry['name']!r}"
                )
        own = set()
        for where, entry in _entries(path, content, "annotations"):
            image = _id(entry, "image_id", where)
            if image not in self.images:
                raise SourceError(f"{where}: no entry of 'images' has the id {image!r}")
            del entry["image_id"]
            if entry.get("id") is not None:
                _id(entry, "id", where)
            if "caption" in entry and "bbox" not in entry:
                self.captions[image].append(entry)
            elif image in self.objects and image not in own:
                raise SourceError(
                    f"{where}: another file has already given objects to image {image!r}; "
                    "name one file of instances for each split"
                )
            else:
                own.add(image)
                self.objects[image].append(self._checked_object(entry, where))

    def _add_images(self, path: Path, content: Entry) -> None:
        listed = set()
        for where, entry in _entries(path, content, "images"):
            key, name = _id(entry, "id", where), _text(entry, "file_name", where)
            known = self.images.setdefault(key, entry)
            if key in listed or known["file_name"] != name:
                raise SourceError(f"{where}: {known['file_name']!r} already has the id {key!r}")
            for side in ("height", "width"):
                size = _number(entry.get(side), side, where)
                if size <= 0 or size != int(size):
                    raise SourceError(f"{where}: {side!r} must be a count of pixels, found {size}")
                entry[side] = int(size)
            known.update(entry | known)
            self.origins.setdefault(key, path)
            listed.add(key)

    def _checked_object(self, entry: Entry, where: str) -> Entry:
        if "segments_info" in entry:
            raise SourceError(f"{where} is panoptic; only instances and captions can be imported")
        if _id(entry, "category_id", where) not in self.categories:
            raise SourceError(
                f"{where}: no entry of 'categories' has the id {entry['category_id']!r}"
            )
        box = entry.get("bbox")
        if not isinstance(box, list) or len(box) != 4:
            raise SourceError(f"{where}: 'bbox' must be [x, y, width, height], found {brief(box)}")
        entry["bbox"] = [float(_number(value, "bbox", where)) for value in box]
        if min(entry["bbox"][2:]) < 0:
            raise SourceError(f"{where}: 'bbox' has a negative width or height: {box}")
        if entry.get("area") is not None:
            entry["area"] = float(_number(entry["area"], "area", where))
        if entry.get("iscrowd") not in (None, 0, 1):
            raise SourceError(f"{where}: 'iscrowd' must be 0 or 1, found {brief(entry['iscrowd'])}")
        return entry


def _entries(path: Path, content: Entry, key: str) -> Any:
    entries = content.get(key) or []
    if not isinstance(entries, list):
        raise SourceError(f"{path}: {key!r} must be a list, found {brief(entries)}")
    for at, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise SourceError(f"{path}, {key}[{at}]: expected an object, found {brief(entry)}")
        yield f"{path}, {key}[{at}]", entry


def _id(entry: Entry, key: str, where: str) -> int | str:
    """An id, which is also put back as an integer if it was written as 12.0."""
    value = entry.get(key)
    if type(value) is float and value.is_integer():
        value = entry[key] = int(value)
    if type(value) is not int and type(value) is not str:
        raise SourceError(f"{where}: {key!r} must be a whole number or text, found {brief(value)}")
    return value


def _text(entry: Entry, key: str, where: str) -> str:
    if type(value := entry.get(key)) is not str or not value:
        raise SourceError(f"{where}: {key!r} must be text, found {brief(value)}")
    return value


def _number(value: Any, key: str, where: str) -> float:
    if type(value) not in (int, float, LongNumber) or not math.isfinite(float(str(value))):
        raise SourceError(f"{where}: expected a finite number in {key!r}, found {brief(value)}")
    return float(value)
