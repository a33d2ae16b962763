"""The folder that Ultralytics trains on."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import Any

from ...features import FeatureConnector
from ...features.media import ImageHeader
from ...records.metadata.dataset_info import DatasetInfo
from ...records.optional_imports import import_extra
from .detection import DetectionExporter
from .exporter import Split, create_text
from .file_names import MediaFolder
from .scenes import Scene

SETTINGS_FILE = "data.yaml"
# What is held, follows from what is, or is counted where it is lost.
_NOT_LOST = {"image_id", "id", "area", "category_id", "is_crowd", "polygons"}
_STAND_INS = {
    "train": ("training",),
    "val": ("validation", "valid", "dev", "eval", "test", "train"),
}
# By EXIF orientation, whether x and y change places, and then whether each runs backwards.
_TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


class YoloExporter(DetectionExporter):
    """Writes `data.yaml`, `images/SPLIT/` and `labels/SPLIT/`."""

    format = "YOLO"

    def __init__(self, features: FeatureConnector, info: DatasetInfo | None) -> None:
        super().__init__(features, info)
        self._yaml = import_extra("yaml", "yolo")
        others = [*self.layout.rest, *self.layout.object_rest]
        self.leave_out([path for path in others if path not in _NOT_LOST])

    def write(self, splits: list[Split], folder: Path) -> None:
        self.find_categories(splits)
        self._indices = {label: index for index, label in enumerate(self.categories)}
        for split in splits:
            media = MediaFolder(folder / "images" / split.name, is_flat=True)
            for _, scene, name in self.scenes(split, media):
                path = folder / "labels" / split.name / f"{posixpath.splitext(name)[0]}.txt"
                with create_text(path) as file:
                    file.writelines(self._lines(scene))
        settings: dict[str, Any] = {split.name: f"images/{split.name}" for split in splits}
        # Ultralytics demands both keys.
        for key, others in _STAND_INS.items():
            if key not in settings:
                other = next((name for name in others if name in settings), splits[0].name)
                settings[key] = settings[other]
                self.notes.append(
                    f"there is no split {key!r}, so {SETTINGS_FILE} gives {other!r} for it"
                )
        settings["names"] = dict(enumerate(each["name"] for each in self.categories.values()))
        with create_text(folder / SETTINGS_FILE) as file:
            self._yaml.safe_dump(settings, file, allow_unicode=True, sort_keys=False)

    def _lines(self, scene: Scene) -> list[str]:
        # Ultralytics reads a whole file as polygons if any row is one.
        are_polygons = all(map(_is_one_outline, scene.objects))
        lines = []
        for each in scene.objects:
            x, y, width, height = each["bbox"]
            points = each["polygons"][0] if are_polygons else [x, y, x + width, y + height]
            numbers = self._fractions(points, scene.header)
            if not are_polygons:
                (left, right), (top, bottom) = sorted(numbers[::2]), sorted(numbers[1::2])
                numbers = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
                if each.get("polygons"):
                    self.losses[
                        "objects have a box in place of their polygons, since YOLO holds those "
                        "only where each object of an image has one, which fills its box"
                    ] += 1
            if each.get("is_crowd"):
                self.losses["crowds are plain objects"] += 1
            words = (f"{number:.13f}".rstrip("0").rstrip(".") for number in numbers)
            lines.append(f"{self._indices[each['label']]} {' '.join(words)}\n")
        return lines

    def _fractions(self, points: list[float], header: ImageHeader) -> list[float]:
        """Points in the picture as Ultralytics sees it, which is turned by its EXIF orientation."""
        xs = [x / header.width for x in points[::2]]
        ys = [y / header.height for y in points[1::2]]
        if not all(-1e-6 <= number <= 1 + 1e-6 for number in (*xs, *ys)):
            self.losses["objects are cut at the image's edge"] += 1
            xs, ys = ([min(max(number, 0), 1) for number in each] for each in (xs, ys))
        is_swapped, *are_reversed = _TURNS.get(header.orientation, (False, False, False))
        axes = zip((ys, xs) if is_swapped else (xs, ys), are_reversed, strict=True)
        xs, ys = ([1 - n if is_reversed else n for n in axis] for axis, is_reversed in axes)
        return [number for point in zip(xs, ys, strict=True) for number in point]


def _is_one_outline(entry: dict[str, Any]) -> bool:
    """Whether an object is one polygon, whose bounds are within a pixel of its box."""
    outlines = entry.get("polygons")
    if not isinstance(outlines, list) or len(outlines) != 1 or not isinstance(outlines[0], list):
        return False
    xs, ys = outlines[0][::2], outlines[0][1::2]
    if len(xs) != len(ys) or len(xs) < 3:
        return False
    bounds = (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
    return all(
        abs(bound - number) <= 1 for bound, number in zip(bounds, entry["bbox"], strict=True)
    )
