"""The records that the TensorFlow Object Detection API and Model Garden read."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator
from typing import Any

from ....features import FeatureConnector, Image, detection_features
from ....features.label_map import LABEL_KEY, LARGEST_ID, classes_of
from ....features.media.codecs.image_file import sniff_image
from ....features.media.file_input import SourceFile
from ....records.errors import SchemaError, SourceError, UsageError
from ...engine.input_batches import Batch
from ...messages import some
from ..options import option
from ..source_rows import Rows
from .importer import DetectionImporter
from .masks import mask_of
from .reader import AnnotationReader, Entry

_KEPT = {"image", "image_id", "file_name", "height", "width", "objects"} | {
    f"objects/{name}"
    for name in ("bbox", "bbox_xywh", "label", "category_id", "id", "area", "is_crowd", "difficult")
}
_OUTLINES = {"objects/polygons", "objects/rle", "objects/packed_rle"}
_YXYX = ("ymin", "xmin", "ymax", "xmax")


class TfOdImporter(DetectionImporter):
    """Imports as its base does, with every option, and then lays each example out anew."""

    def __init__(self, reader: AnnotationReader, **options: Any) -> None:
        super().__init__(reader, **options)
        layout = option("layout", "tf-od")
        if not reader.has_objects:
            raise UsageError(f"{layout} is for images with boxes, and the source has no boxes")
        for path, wanted in self.given_types().items():
            is_picture = wanted in ("image", "rgb", "upright") or isinstance(wanted, Image)
            if path != "image" or not is_picture:
                raise UsageError(
                    f"{layout} has features of its own, so {option('types', {path: wanted})} "
                    "cannot apply"
                )
        # By the source's id, the `source_id` of each image, where the ids are text.
        self._numbers: dict[str, int] = {}

    def read(self, part: Any) -> Iterator[Rows]:
        for rows in super().read(part):
            for key in rows.table["image_id"].to_pylist():
                if isinstance(key, str):
                    self._numbers.setdefault(key, len(self._numbers) + 1)
            yield rows

    @functools.cached_property
    def features(self) -> FeatureConnector:
        source: Any = super().features
        self._picture_feature = source["image"]
        self._features = detection_features(self._classes(), masks=self.options.masks)
        columns = [*source, *(f"objects/{name}" for name in source["objects"].feature)]
        kept = {*_KEPT, *_OUTLINES} if self.options.masks else _KEPT
        if lost := [path for path in columns if path not in kept]:
            hint = f"; {option('masks', True)} draws masks" if _OUTLINES.intersection(lost) else ""
            self.notes.tell(f"the layout has no place for {some(lost, 20)}{hint}")
        if not all(key.isascii() and key.isdecimal() and len(key) < 19 for key in self._numbers):
            self.notes.tell("the images' ids are not all numbers, so 'source_id' counts from 1")
        else:
            self._numbers.clear()
        return self._features

    def _classes(self) -> dict[int, str]:
        """By id. A source's own ids are kept where they can be, since its evaluation uses them."""
        names = self._names
        stored = dict(self.appends_to.walk()).get(LABEL_KEY) if self.appends_to else None
        if stored is not None and (classes := classes_of(getattr(stored, "feature", stored))):
            new = [name for name in names if name not in classes.values()]
            if new and not self.adds_classes:
                raise SchemaError(
                    f"cannot append: the dataset has no class {some(new)}; import the old and the "
                    "new images together"
                )
            return classes | dict(enumerate(new, max(classes) + 1))
        ids = list(self._labels)
        if not all(type(key) is int and 0 < key <= LARGEST_ID for key in ids):
            ids = list(range(1, len(ids) + 1))
            self.notes.tell("the classes are numbered from 1, since 0 is the background")
        return dict(zip(ids, names, strict=True))

    def examples(self, item: Any) -> Iterator[Any]:
        for batch in super().examples(item):
            for at, row in enumerate(_rows_of(batch)):
                source_id = self._numbers.get(row["image_id"]) or int(row["image_id"])
                key = source_id if batch.keys is None else batch.keys[at]
                example = {"image/source_id": str(source_id)} | self._picture(row) | _objects(row)
                names = [self._names[each["label"]] for each in row["objects"]]
                example |= {LABEL_KEY: names, "image/object/class/text": names}
                if self.options.masks:
                    example["image/object/mask"] = list(self._masks(row))
                yield key, example

    def _picture(self, row: Entry) -> Entry:
        """The file as it will be stored, since its format and checksum are stored with it."""
        content, encoded = b"", row["image"]
        try:
            for feature in (self._picture_feature, self._features["image/encoded"]):
                encoded = feature.encode_example(encoded)
            content = encoded
        except ValueError as error:
            encoded = SourceFile(problem=str(error))  # The write names the example, or skips it.
        return {
            "image/encoded": encoded,
            "image/format": sniff_image(content) or "",
            "image/key/sha256": hashlib.sha256(content).hexdigest(),
            "image/filename": row["file_name"],
            "image/height": row["height"],
            "image/width": row["width"],
        }

    def _masks(self, row: Entry) -> Iterator[bytes]:
        feature: Any = self._features["image/object/mask"]
        for number, entry in enumerate(row["objects"], 1):
            try:
                mask = mask_of(entry, row["height"], row["width"])
            except ValueError as error:
                raise SourceError(
                    f"{row['file_name']}, object {number}: cannot draw its mask, since {error}; "
                    f"correct it, or leave out {option('masks', True)}"
                ) from None
            yield feature.feature.encode_example(mask)


def _rows_of(batch: Batch) -> list[Entry]:
    if not isinstance(columns := batch.columns, dict):
        return list(columns.to_pylist())
    lists = (each if isinstance(each, list) else each.to_pylist() for each in columns.values())
    return [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]


def _objects(row: Entry) -> Entry:
    objects = row["objects"]
    lists = {
        f"bbox/{corner}": [each["bbox"][at] for each in objects] for at, corner in enumerate(_YXYX)
    }
    for flag in ("is_crowd", "difficult"):
        lists[flag] = [int(each.get(flag) in (1, "1")) for each in objects]
    lists["area"] = [
        each["bbox_xywh"][2] * each["bbox_xywh"][3] if each.get("area") is None else each["area"]
        for each in objects
    ]
    return {f"image/object/{name}": values for name, values in lists.items()}
