"""COCO instances and captions, with their images."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....features import BBoxFeature, ClassLabel, FeaturesDict, Tensor
from ....features import Sequence as ListOf
from ....records.errors import UsageError
from ...result import counted
from ..importer import Importer
from ..json.column_type import JsonColumn
from ..source_rows import Rows, some
from .annotations import Annotations, Entry
from .pictures import CocoPictures

_IMAGES_PER_PART = 256
# Corners that are taken for a width and a height put a large share of the boxes over the edge.
_MOST_CLIPPED = 0.25


@dataclass(frozen=True)
class _Part:
    split: str
    ids: list[Any]
    files: Sequence[Path]


class CocoImporter(Importer):
    """Imports one example for each image, with its `objects`, its `captions`, or both.

    Args:
        files: For each split, its annotation files. They are read whole.
    """

    key = "image_id"
    takes_files = True

    def __init__(self, files: Mapping[str, Sequence[Path]], **options: Any) -> None:
        super().__init__(**options)
        self._files = files
        categories: dict[Any, Entry] = {}
        self._read = _Read({split: Annotations(categories) for split in files})
        splits = self._read.splits
        for split, paths in files.items():
            for path in paths:
                splits[split].add(path, self.options.encoding)
        ids = sorted(categories, key=lambda key: (isinstance(key, str), key))
        self._labels = {key: index for index, key in enumerate(ids)}
        times = collections.Counter(entry["name"] for entry in categories.values())
        self._names = [
            name if times[name := categories[key]["name"]] == 1 else f"{name} ({key})"
            for key in ids
        ]
        if repeated := [name for name, count in times.items() if count > 1]:
            self.notes.warn(
                f"several categories are called {some(repeated)}; each is a class of its own, "
                "with its id after the name"
            )
        self._check_box_types()
        self._has_objects = any(each.objects for each in splits.values())
        self._has_captions = any(each.captions for each in splits.values())
        header = next(iter(splits.values())).header
        self.metadata = {"coco": header | {"categories": [categories[key] for key in ids]}}

    def _check_box_types(self) -> None:
        for path, held in (("objects/bbox", "REL_YXYX"), ("objects/bbox_xywh", "XYWH")):
            given = self.given_types()
            wanted = given.get(path, given.get("objects"))
            while isinstance(wanted, ListOf | FeaturesDict):
                if isinstance(wanted, ListOf):
                    wanted = wanted.feature
                else:
                    wanted = dict(wanted.items()).get(path.removeprefix("objects/"))
            if (name := getattr(getattr(wanted, "bbox_format", None), "value", held)) != held:
                raise UsageError(
                    f"column {path!r} holds boxes as {held}, and its type says {name}; "
                    "'objects/bbox' is REL_YXYX, and 'objects/bbox_xywh' is XYWH"
                )

    def parts(self) -> Mapping[str, Sequence[Any]]:
        return self._split_parts

    @functools.cached_property
    def _split_parts(self) -> dict[str, list[_Part]]:
        parts = {}
        for split, each in self._read.splits.items():
            ids = list(each.images)
            parts[split] = [
                _Part(split, ids[at : at + _IMAGES_PER_PART], self._files[split])
                for at in range(0, len(ids), _IMAGES_PER_PART)
            ]
        return parts

    def column_types(self) -> Mapping[str, Any]:
        return {
            "image": "image",
            "objects/bbox": BBoxFeature(),
            "objects/bbox_xywh": Tensor(shape=(4,), dtype="float64"),
            "objects/polygons": ListOf(ListOf("float64")),
            "objects/label": ClassLabel(names=self._names),
        }

    def read(self, part: _Part) -> Iterator[Rows]:
        rows, place = self._rows(part), functools.partial(self._place, part)
        yield Rows(self._columns.to_table(rows, place), place)

    def _place(self, part: _Part, index: int) -> str:
        key = part.ids[index]
        return f"{self._read.splits[part.split].origins[key]}, image {key}"

    @functools.cached_property
    def _columns(self) -> JsonColumn:
        columns, fits = JsonColumn(), collections.Counter[str]()
        for part in (part for parts in self._split_parts.values() for part in parts):
            rows, place = self._rows(part), functools.partial(self._place, part)
            columns.observe(rows, place)
            for row in rows:
                fits.update(_fit(entry["bbox_xywh"], row) for entry in row.get("objects", ()))
        columns.explain(self.notes)
        self._explain_boxes(fits)
        return columns

    def _explain_boxes(self, fits: collections.Counter[str]) -> None:
        clipped = fits["over the edge"] + fits["outside"]
        expected = "check that the boxes are [x, y, width, height] in pixels"
        if clipped:
            self.notes.tell(
                f"'bbox' is cut at the image's edge for {counted(clipped, 'object')}; "
                "'bbox_xywh' is as in the source"
            )
        if fits.keys() == {"as fractions"}:
            self.notes.warn(
                f"no number of any box is above 1, as if all were fractions; {expected}"
            )
        elif fits["outside"] or clipped > max(fits.total() * _MOST_CLIPPED, 2):
            self.notes.warn(
                f"boxes past the image's edge: {clipped:,} of {fits.total():,}, and wholly outside "
                f"it: {fits['outside']:,}; {expected}"
            )

    def _rows(self, part: _Part) -> list[Entry]:
        known, pictures, rows = self._read.splits[part.split], self._pictures[part.split], []
        for key in part.ids:
            image = dict(known.images[key])
            row = {"image": pictures[key], "image_id": image.pop("id")}
            if self._has_objects:
                row["objects"] = [self._object(e, image) for e in known.objects.get(key, [])]
            if self._has_captions:
                row["captions"] = list(map(_caption, known.captions.get(key, [])))
            rows.append(_joined(row, image))
        return rows

    def _object(self, annotation: Entry, image: Entry) -> Entry:
        rest = dict(annotation)
        x, y, width, height = box = rest.pop("bbox")
        sides = (image["height"], image["width"]) * 2
        corners = zip((y, x, y + height, x + width), sides, strict=True)
        own = {
            "bbox": [min(max(pixels / side, 0.0), 1.0) for pixels, side in corners],
            "bbox_xywh": box,
            "label": self._labels[rest["category_id"]],
            "is_crowd": bool(rest.pop("iscrowd", False)),
        }
        if "segmentation" in rest:
            shape = rest.pop("segmentation")
            own["polygons"] = shape if isinstance(shape, list) else []
            if isinstance(shape, dict):
                # Run lengths come as a list, or packed into text.
                is_packed = isinstance(shape.get("counts"), str)
                own["packed_rle" if is_packed else "rle"] = shape
            elif not isinstance(shape, list | None):
                rest["segmentation"] = shape
        return _joined(own, rest)

    @functools.cached_property
    def _pictures(self) -> dict[str, dict[Any, str]]:
        wanted = self.given_types().get("image")
        return CocoPictures(self._read.splits, self.options, wanted, self.notes).files()


@dataclass(frozen=True)
class _Read:
    """The annotations of each split. They are large, so in digests their files stand for them."""

    splits: dict[str, Annotations]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, ((),)


def _caption(annotation: Entry) -> Entry:
    rest = dict(annotation)
    return _joined({"text": rest.pop("caption")}, rest)


def _joined(own: Entry, rest: Entry) -> Entry:
    """Our keys, then the source's, which give way where they have the same name."""
    return own | {f"source_{key}" if key in own else key: value for key, value in rest.items()}


def _fit(box: list[float], row: Entry) -> str:
    """Where a box lies in its image."""
    x, y, width, height = box
    right, below = row["width"] - x, row["height"] - y
    if min(x, y, right - width, below - height) >= -1e-6:
        return "as fractions" if max(box) <= 1 < min(row["width"], row["height"]) else "inside"
    return "outside" if min(x + width, y + height, right, below) <= 0 else "over the edge"
