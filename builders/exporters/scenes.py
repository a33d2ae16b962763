"""Finding the picture, the boxes and their classes among a dataset's features."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...features import BBoxFeature, FeatureConnector, FeaturesDict, Image, Sequence
from ...features.media import ImageHeader, image_header
from ...records.errors import UsageError
from ..coco_keys import CORNERS
from ..messages import counted
from .file_names import name_key
from .leaves import columns_of, flattened, shape_of

_LABEL_KEYS = ("label", "class/label", "category", "category_id", "class", "labels", "class/text")
_TEXT_KEY = "class/text"
# A picture's file says these.
_IMPLIED = ("height", "width", "image/height", "image/width", "image/format", "image/key/sha256")


@dataclass
class Scene:
    """One example as a picture with objects.

    Attributes:
        rest: The example's other values, by path.
        objects: Each has `bbox`, as x, y, width and height in pixels, its `label`, and the rest of
            its values.
    """

    content: bytes
    header: ImageHeader
    name: str | None
    rest: dict[str, Any]
    objects: list[dict[str, Any]]


class SceneLayout:
    """Knows the importers' features, TFDS's and the Object Detection API's, and any like them.

    Attributes:
        rest: By path, the connectors of an example's values that a `Scene` has as its `rest`.
        object_rest: The same for an object, by the path inside it.
        label: The connector of an object's class, if it has one.
        counts_from_one: Whether that is the Object Detection API's, whose 0 is the background.
    """

    def __init__(self, features: FeatureConnector, format: str) -> None:
        self.rest = dict(flattened(columns_of(features)))
        pictures = [p for p, f in self.rest.items() if isinstance(f, Image) and not f.use_colormap]
        self._picture = _only(pictures, ("image", "image/encoded"), "image", format)
        self._name = name_key({path: shape_of(each) for path, each in self.rest.items()})
        groups = {group.path: group for group in _groups(self.rest)}
        self._group = groups[_only(list(groups), ("objects",), "list of boxes", format)]
        for path in (self._picture, self._name, *self._group.members, *_IMPLIED):
            self.rest.pop(path or "", None)
        self.object_rest = dict(self._group.features)
        self._box = self.object_rest.pop(self._group.box, None) if self._group.box else None
        self._label = next((key for key in _LABEL_KEYS if key in self.object_rest), None)
        self.label = self.object_rest.pop(self._label) if self._label else None
        self.counts_from_one = self._label == "class/label"
        for key in (*self._group.corners, "bbox_xywh", _TEXT_KEY):
            self.object_rest.pop(key, None)

    def labels(self, row: dict[str, Any]) -> Iterator[tuple[Any, str | None]]:
        """The class of each object of a row, and the text that names it, if any does."""
        for each in self._group.objects(dict(flattened(row))):
            yield each.get(self._label or "", 0), each.get(_TEXT_KEY)

    def scene(self, row: dict[str, Any]) -> Scene:
        """The scene in a row. Raises `ValueError` if the row has none."""
        flat = dict(flattened(row))
        content = flat.get(self._picture)
        if content is None or (header := image_header(content)) is None:
            raise ValueError(f"{self._picture!r} holds no image")
        objects = [
            {"bbox": self._pixels(each, header), "label": each.get(self._label or "", 0)}
            | {key: each.get(key) for key in self.object_rest}
            for each in self._group.objects(flat)
        ]
        name = flat.get(self._name or "")
        return Scene(content, header, name, {key: flat.get(key) for key in self.rest}, objects)

    def _pixels(self, entry: dict[str, Any], header: ImageHeader) -> list[float]:
        sides = (header.width, header.height) * 2
        if isinstance(box := self._box, BBoxFeature):
            named = dict(zip(box.fields or (), entry[self._group.box or ""] or (), strict=False))
            is_relative = box.bbox_format is not None and box.bbox_format.value.startswith("REL_")
        else:
            named = dict(zip(CORNERS, map(entry.get, self._group.corners), strict=True))
            is_relative = True
        if len(named) < 4 or not all(n is not None and math.isfinite(n) for n in named.values()):
            raise ValueError(f"a box is missing, or is not finite: {named}")
        if "width" in named:
            return [named[key] for key in ("xmin", "ymin", "width", "height")]
        corners = [named[corner] for corner in CORNERS]
        if corners[2] < corners[0] or corners[3] < corners[1]:
            raise ValueError(f"a box ends before it starts: {named}")
        if is_relative:
            if max(corners) > 2:
                raise ValueError(f"a box must be in fractions of the image's sides: {named}")
            if (exact := entry.get("bbox_xywh")) and _agree(exact, corners, sides):
                return list(exact)
            corners = list(map(_in_pixels, corners, sides))
        x, y, right, bottom = corners
        return [x, y, round(right - x, 9), round(bottom - y, 9)]


def _in_pixels(fraction: float, side: int) -> float:
    """The shortest number of pixels that a float32 fraction stands for.

    >>> _in_pixels(float(np.float32(7 / 30)), 30)
    7.0
    """
    tries = (round(fraction * side, digits) for digits in (0, 2, 4))
    return next((n for n in tries if np.float32(n / side) == fraction), fraction * side)


def _agree(box: list[float], corners: list[float], sides: tuple[int, ...]) -> bool:
    """Whether a box in pixels is still the one in fractions, which a step may have changed."""
    x, y, width, height = box
    ends = zip((x, y, x + width, y + height), sides, corners, strict=True)
    return all(abs(min(max(end / side, 0), 1) - corner) < 1e-6 for end, side, corner in ends)


@dataclass
class _Group:
    """Features with a value for each object: one list of dicts, or lists side by side.

    Attributes:
        members: The paths of those lists in the example.
        features: By its path inside an object, the connector of each value.
        box: The path of the box inside an object, unless it has four `corners`.
    """

    path: str
    members: list[str]
    features: dict[str, Any]
    box: str | None
    corners: list[str]
    is_one_list: bool = False

    def objects(self, flat: dict[str, Any]) -> list[dict[str, Any]]:
        if self.is_one_list:
            return [dict(flattened(each)) for each in flat[self.path] or ()]
        lists = {
            key: self._as_list(flat.get(path), key)
            for path, key in zip(self.members, self.features, strict=True)
        }
        count = len(lists[self.box or self.corners[0]])
        # The API takes an empty list for one that was not given.
        if wrong := [key for key, values in lists.items() if len(values) not in (0, count)]:
            raise ValueError(
                f"it has {counted(count, 'box')}, but {len(lists[wrong[0]])} of {wrong[0]!r}"
            )
        return [{k: v[at] if v else None for k, v in lists.items()} for at in range(count)]

    def _as_list(self, value: Any, key: str) -> list[Any]:
        """Where every example has one object, its values are in no list."""
        if value is None or value == []:
            return []
        return value if isinstance(value[0] if key == self.box else value, list) else [value]


def _groups(features: dict[str, Any]) -> Iterator[_Group]:
    for path, feature in features.items():
        item = _item_of(feature)
        if isinstance(item, FeaturesDict):
            inside = dict(flattened(item))
            boxes = [key for key, each in inside.items() if _is_box(each)]
            if boxes:
                yield _Group(
                    path, [path], inside, "bbox" if "bbox" in boxes else boxes[0], [], True
                )
        elif _is_box(item) or path.endswith("/bbox/xmin"):
            inner = path.rpartition("/")[2] if _is_box(item) else "bbox/xmin"
            if group := _side_by_side(features, path.removesuffix(inner), inner):
                yield group


def _side_by_side(features: dict[str, Any], prefix: str, inner: str) -> _Group | None:
    corners = [f"bbox/{corner}" for corner in CORNERS] if inner == "bbox/xmin" else []
    if not all(prefix + corner in features for corner in corners):
        return None
    keys = [path.removeprefix(prefix) for path in features if path.startswith(prefix)]
    if not prefix.endswith(("object/", "objects/")):
        keys = [key for key in keys if key in (inner, *corners, *_LABEL_KEYS)]
    # An object has many of these, in the same flat list.
    keys = [key for key in keys if not key.startswith("keypoint/")]
    items = {key: _item_of(features[prefix + key]) for key in keys}
    return _Group(
        prefix + inner, [prefix + key for key in keys], items, None if corners else inner, corners
    )


def _item_of(feature: Any) -> Any:
    return feature.feature if isinstance(feature, Sequence) else feature


def _is_box(feature: Any) -> bool:
    return isinstance(feature, BBoxFeature) and feature.bbox_format is not None


def _only(paths: list[str], usual: tuple[str, ...], what: str, format: str) -> str:
    found = [path for path in paths if path in usual] or paths
    if len(found) != 1:
        has = f"has {', '.join(map(repr, found))}; select one" if found else "has none"
        raise UsageError(f"{format} needs one {what} in each example, and the dataset {has}")
    return found[0]
