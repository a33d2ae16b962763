"""Reading and checking one Pascal VOC annotation file."""

from __future__ import annotations

import codecs
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from ....records.errors import SourceError
from ...coco_keys import CORNERS
from ...messages import brief
from ..open_text import first_bytes, open_text
from ..options import option
from .reader import Entry, box_between, class_name, number_in, stated_size

_ROOT = "annotation"
_FLAGS = ("truncated", "difficult", "occluded")
_TRUTHS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_KNOWN = {"name", "bndbox", "pose", "polygon", "attributes", *_FLAGS}


def looks_like_voc(path: Path) -> bool:
    """Whether an XML file starts as VOC's do."""
    head = first_bytes(path, 1024)
    return b"<annotation>" in head or b"<annotation " in head


def has_no_objects(path: Path) -> bool:
    """Whether a VOC file is whole, and describes nothing in its image."""
    head = first_bytes(path, 1 << 16)
    return b"</annotation>" in head and not re.search(rb"(?i)<\w*(obj|box|xmin|poly)", head)


def voc_files(files: Iterable[Path], stems: Container[str]) -> list[Path]:
    """The XML files that are VOC's, or should be since they have the name of a picture."""
    return [
        path
        for path in files
        if path.suffix.lower() == ".xml" and (path.stem in stems or looks_like_voc(path))
    ]


@dataclass
class VocFile:
    """What one file says.

    Attributes:
        size: The `height` and `width`, if it states them.
        objects: COCO's entries, with a `name` in place of the `category_id`.
        left_out: The tags inside objects that are not imported.
    """

    file_name: str
    size: Entry
    objects: list[Entry]
    left_out: set[str]


def read_voc(path: Path, encoding: str) -> VocFile:
    """Reads a file. The parts of an object, such as a person's hands, are not objects."""
    root = _parse(path, encoding)
    if root.tag != _ROOT:
        raise SourceError(f"{_where(root)}: expected <{_ROOT}>, found <{root.tag}>")
    size: Entry = {}
    if (stated := root.find("size")) is not None and _text(stated, "width"):
        size = stated_size(_number(stated, "width"), _number(stated, "height"), _where(stated))
    objects = root.findall("object")
    for stray in (each for each in root if each.tag != "object"):
        if stray.find(".//bndbox") is not None:
            raise SourceError(f"{_where(stray)}: expected boxes in <object>, found <{stray.tag}>")
    left_out = {child.tag for each in objects for child in each} - _KNOWN
    return VocFile(_text(root, "filename"), size, list(map(_object, objects)), left_out)


def _parse(path: Path, encoding: str) -> ElementTree.Element:
    """The file's tree, in which the only attribute of each element says where it stands."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    before = f"{path}, line "
    parser.StartElementHandler = lambda tag, _: builder.start(
        tag, {"where": f"{before}{parser.CurrentLineNumber}"}
    )
    parser.EndElementHandler, parser.CharacterDataHandler = builder.end, builder.data
    content: str | bytes
    try:
        if codecs.lookup(encoding).name == "utf-8":
            content = path.read_bytes()  # XML may declare an encoding of its own.
        else:
            with open_text(path, encoding) as file:
                content = file.read()
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from error
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        reason = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        raise SourceError(
            f"{path}, line {parser.CurrentLineNumber}: this is not XML: {reason}; correct it, or "
            f"if it is not UTF-8, name its encoding, such as {option('encoding', 'cp1252')}"
        ) from None
    return builder.close()


def _object(element: ElementTree.Element) -> Entry:
    where, boxes = _where(element), element.findall("bndbox")
    if not (name := _text(element, "name")):
        raise SourceError(f"{where}: the object has no <name>")
    if len(boxes) != 1:
        raise SourceError(f"{where}: an object has one <bndbox>, found {len(boxes)}")
    entry: Entry = {
        "name": class_name(name),
        "bbox": box_between([_number(boxes[0], tag) for tag in CORNERS], _where(boxes[0])),
        "pose": _text(element, "pose") or "Unspecified",
    }
    for flag in _FLAGS:
        if (text := _text(element, flag)).lower() not in _TRUTHS:
            raise SourceError(f"{where}: <{flag}> must be 0 or 1, found {brief(text)}")
        entry[flag] = _TRUTHS[text.lower()]
    if (polygon := element.find("polygon")) is not None:
        tags = (f"{axis}{at + 1}" for at in range((len(polygon) + 1) // 2) for axis in "xy")
        entry["segmentation"] = [[_number(polygon, tag) for tag in tags]]
    if attributes := element.findall("attributes/attribute"):
        entry["attributes"] = {_text(each, "name"): _text(each, "value") for each in attributes}
    return entry


def _where(element: ElementTree.Element) -> str:
    return element.attrib["where"]


def _text(parent: ElementTree.Element, tag: str) -> str:
    return (parent.findtext(tag) or "").strip()


def _number(parent: ElementTree.Element, tag: str) -> float:
    if (element := parent.find(tag)) is None:
        raise SourceError(f"{_where(parent)}: <{parent.tag}> has no <{tag}>")
    return number_in((element.text or "").strip(), f"<{tag}>", _where(element))
