"""COCO's instances and captions."""

from __future__ import annotations

import contextlib
import itertools
import json
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

from ...features import FeatureConnector, FeaturesDict, Image, Sequence
from ...features.media.codecs.run_lengths import runs_in
from ...records.metadata.dataset_info import DatasetInfo
from ..coco_keys import with_source_keys
from .detection import DetectionExporter
from .exporter import Split, create_text
from .file_names import MediaFolder, SetOnDisk
from .json_values import to_json
from .leaves import Convert, converter
from .manifest import Manifest

_ID_KEYS = ("image_id", "image/id", "image/source_id", "id")
_MASK = "mask"


class _Ids:
    """Gives each entry of a list its own id if that is free, and otherwise the next that is."""

    def __init__(self) -> None:
        self._taken, self._numbers, self.changed = SetOnDisk(), itertools.count(1), 0

    def give(self, wanted: Any) -> int | str:
        if isinstance(wanted, int | str) and self._taken.take(repr(wanted)):
            return wanted
        self.changed += wanted is not None
        return next(number for number in self._numbers if self._taken.take(repr(number)))


class _Entries:
    """A JSON list that waits in a temporary file, since a COCO file has its lists one by one."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._separator, self.ids = file, "\n", _Ids()

    def add(self, entry: dict[str, Any]) -> Any:
        """Adds an entry, without its missing values. Returns the id that it got."""
        entry["id"] = self.ids.give(entry.get("id"))
        self._file.write(
            self._separator + json.dumps({k: v for k, v in entry.items() if v is not None})
        )
        self._separator = ",\n"
        return entry["id"]

    def copy_to(self, file: IO[str]) -> None:
        self._file.seek(0)
        shutil.copyfileobj(self._file, file)


class CocoExporter(DetectionExporter):
    """Writes `annotations/instances_SPLIT.json` and `images/SPLIT/`. Other features become keys."""

    format = "COCO"

    def __init__(self, features: FeatureConnector, info: DatasetInfo | None) -> None:
        super().__init__(features, info)
        rest, inner = self.layout.rest, dict(self.layout.object_rest)
        self._mask = inner.pop(_MASK) if isinstance(inner.get(_MASK), Image) else None
        self.leave_out([path for path, each in (rest | inner).items() if each.has_media])
        self._id_key = next((key for key in _ID_KEYS if key in rest), None)
        captions = rest.get("captions")
        item = captions.feature if isinstance(captions, Sequence) else None
        self._has_captions = isinstance(item, FeaturesDict) and "text" in item
        self._of_image, self._of_object = _converters(rest), _converters(inner)

    def write(self, splits: list[Split], folder: Path) -> None:
        self.find_categories(splits)
        files = {split.name: self._write_split(split, folder) for split in splits}
        Manifest("coco", files).save(folder)

    def _write_split(self, split: Split, folder: Path) -> list[str]:
        with contextlib.ExitStack() as stack:
            images, objects, captions = lists = [
                _Entries(
                    stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", dir=folder))
                )
                for _ in range(3)
            ]
            media = MediaFolder(folder / "images" / split.name)
            for number, scene, name in self.scenes(split, media):
                rest = {key: convert(scene.rest[key]) for key, convert in self._of_image.items()}
                texts = rest.pop("captions") if self._has_captions else None
                own = {"id": self._image_id(rest), "file_name": name}
                own |= {"height": scene.header.height, "width": scene.header.width}
                key = images.add(with_source_keys(own, rest))
                for each in scene.objects:
                    try:
                        objects.add(self._annotation(each, key))
                    except ValueError as error:
                        raise split.refusal(number, error) from error
                for each in texts or ():
                    own = {"image_id": key, "caption": each.pop("text"), "id": each.pop("id", None)}
                    captions.add(with_source_keys(own, each))
            if changed := sum(each.ids.changed for each in lists):
                self.losses["ids that were repeated are replaced"] += changed
            kinds = {"instances": objects} | ({"captions": captions} if self._has_captions else {})
            names = [f"annotations/{kind}_{split.name}.json" for kind in kinds]
            for name, entries in zip(names, kinds.values(), strict=True):
                self._assemble(folder / name, images, entries)
        return names

    def _image_id(self, rest: dict[str, Any]) -> Any:
        """Takes the id out of an image's values. The API's is a number only by custom."""
        if self._id_key != "image/source_id":
            return rest.pop(self._id_key, None) if self._id_key else None
        text = str(rest[self._id_key])
        return int(text) if text.isascii() and text.isdecimal() and len(text) < 19 else None

    def _annotation(self, entry: dict[str, Any], image: Any) -> dict[str, Any]:
        rest = {key: convert(entry[key]) for key, convert in self._of_object.items()}
        rest.pop("category_id", None)
        box, area = entry["bbox"], rest.pop("area", None)
        shapes = [rest.pop(key, None) for key in ("rle", "packed_rle", "polygons")]
        if self._mask is not None and entry[_MASK]:
            pixels = self._mask.to_array(entry[_MASK]).any(axis=2)
            shapes.insert(0, {"counts": runs_in(pixels), "size": list(pixels.shape)})
        own = {
            "id": rest.pop("id", None),
            "image_id": image,
            "category_id": self.categories[entry["label"]]["id"],
            "bbox": box,
            "area": box[2] * box[3] if area is None else area,
            "iscrowd": int(bool(rest.pop("is_crowd", False))),
        }
        if (shape := next((each for each in shapes if each is not None), None)) is not None:
            own["segmentation"] = shape
        return with_source_keys(own, rest)

    def _assemble(self, path: Path, images: _Entries, annotations: _Entries) -> None:
        head = {key: self.source.get(key, empty) for key, empty in (("info", {}), ("licenses", []))}
        head["categories"] = list(self.categories.values())
        with create_text(path) as file:
            file.write(json.dumps(head).removesuffix("}"))
            for key, entries in (("images", images), ("annotations", annotations)):
                file.write(f',\n"{key}": [')
                entries.copy_to(file)
                file.write("]")
            file.write("}\n")


def _converters(features: dict[str, FeatureConnector]) -> dict[str, Convert]:
    return {
        key: converter(feature, to_json) or (lambda value: value)
        for key, feature in features.items()
        if not feature.has_media
    }
