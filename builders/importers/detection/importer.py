"""One example for each picture, with its objects and captions, from any detection format."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....features import BBoxFeature, ClassLabel, FeaturesDict, Tensor
from ....features import Sequence as ListOf
from ....records.errors import UsageError
from ...coco_keys import with_source_keys
from ...messages import counted, some
from ..importer import Importer
from ..json.column_type import JsonColumn
from ..source_rows import Rows
from .geometry import area_of, fit_of, scaled
from .picture_sizes import PictureSizes
from .reader import AnnotatedImage, AnnotationReader, Entry

# Corners that are taken for a width and a height put a large share of the boxes over the edge.
_MOST_CLIPPED = 0.25


@dataclass(frozen=True)
class _Part:
    """One of the reader's parts, with what the first reading found out about it.

    Attributes:
        sizes: The width and height of each image.
        images_before: How many images the parts before it have; `objects_before` likewise.
    """

    source: Any
    sizes: Any
    images_before: int
    objects_before: int


class DetectionImporter(Importer):
    """Imports one example for each image, with its `objects`, its `captions`, or both."""

    takes_files = True

    def __init__(self, reader: AnnotationReader, **options: Any) -> None:
        super().__init__(**options)
        self.reader, self.notes = reader, reader.notes
        # An id that is made up here moves when other images come or go.
        self.key = "image_id" if reader.has_ids else "file_name"
        categories = reader.categories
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
        self.metadata = {"coco": reader.header | {"categories": [categories[key] for key in ids]}}
        self._sizes = PictureSizes(self.given_types().get("image"), is_upright=reader.is_upright)
        self._columns = JsonColumn()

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
        return self._surveyed

    @functools.cached_property
    def _surveyed(self) -> dict[str, list[_Part]]:
        """The parts, once a first reading has found the pictures' sizes and the columns' types."""
        parts: dict[str, list[_Part]] = {}
        fits, image_count, object_count = collections.Counter[str](), 0, 0
        for split, sources in self.reader.parts().items():
            parts[split] = []
            for source in sources:
                images = list(self.reader.read(source))
                sizes = np.array(list(map(self._sizes.size_of, images)), np.int64)
                parts[split].append(part := _Part(source, sizes, image_count, object_count))
                rows = self._rows(part, images)
                self._columns.observe(rows, [image.where for image in images].__getitem__)
                for row in rows:
                    boxes = (entry["bbox_xywh"] for entry in row.get("objects", ()))
                    fits.update(fit_of(box, row["width"], row["height"]) for box in boxes)
                image_count, object_count = image_count + len(rows), fits.total()
        self._sizes.explain(self.notes)
        self._columns.explain(self.notes)
        self._explain_boxes(fits)
        if self.appends_to is not None and not self.reader.has_ids:
            self.notes.tell(
                "the source has no ids, so those of the new examples start from 1 again"
            )
        return parts

    def column_types(self) -> Mapping[str, Any]:
        self._surveyed  # noqa: B018 - it shows whether pictures must be turned
        return {
            "image": "upright" if self._sizes.must_turn else "image",
            "objects/bbox": BBoxFeature(),
            "objects/bbox_xywh": Tensor(shape=(4,), dtype="float64"),
            "objects/polygons": ListOf(ListOf("float64")),
            "objects/label": ClassLabel(names=self._names),
        }

    def read(self, part: _Part) -> Iterator[Rows]:
        images = list(self.reader.read(part.source))
        place = [image.where for image in images].__getitem__
        yield Rows(self._columns.to_table(self._rows(part, images), place), place)

    def _explain_boxes(self, fits: collections.Counter[str]) -> None:
        clipped = fits["over the edge"] + fits["outside"]
        expected = f"check that the boxes are {self.reader.box_rule}"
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

    def _rows(self, part: _Part, images: list[AnnotatedImage]) -> list[Entry]:
        rows: list[Entry] = []
        count = part.objects_before
        for image, (width, height) in zip(images, part.sizes.tolist(), strict=True):
            entry, objects = image.entry | {"height": height, "width": width}, image.objects
            if image.in_fractions:
                objects = [scaled(each, width, height) for each in objects]
            if not self.reader.has_ids:
                entry["id"] = part.images_before + len(rows) + 1
                numbered = enumerate(objects, count + 1)
                objects = [{"id": key, "area": area_of(each)} | each for key, each in numbered]
                count += len(objects)
            row = {"image": image.file, "image_id": entry.pop("id")}
            if self.reader.has_objects:
                row["objects"] = [self._object(each, width, height) for each in objects]
            if self.reader.has_captions:
                row["captions"] = list(map(_caption, image.captions))
            rows.append(with_source_keys(row, entry))
        return rows

    def _object(self, annotation: Entry, image_width: int, image_height: int) -> Entry:
        rest = dict(annotation)
        x, y, width, height = box = rest.pop("bbox")
        sides = (image_height, image_width) * 2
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
        return with_source_keys(own, rest)


def _caption(annotation: Entry) -> Entry:
    rest = dict(annotation)
    return with_source_keys({"text": rest.pop("caption")}, rest)
