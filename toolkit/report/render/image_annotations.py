"""Which boxes, labels and masks belong on which image, and where on it they lie.

In COCO's run-length masks, runs go down the columns and start with one outside the mask.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import features as F
from ...builders.coco_keys import CORNERS
from ...features.media.codecs.run_lengths import unpacked_runs
from ..stats.fields import Field, Kind
from .thumbnails import centres

_MASK_WORDS = {"mask", "masks", "segmentation", "segmentations"}
_RUN_WORDS = {"rle", *_MASK_WORDS}
_NAME_WORDS = ("text", "name", "label", "labels", "category", "class")
_LEAST_SIDE = 8
# Of each kind. Finding the picture of one takes a search through all features.
_MOST_PLACED = 50


@dataclass
class BoxSource:
    """Where some boxes are.

    Attributes:
        fields: One `BBoxFeature`, or a feature for each of `CORNERS` as in the TensorFlow Object
            Detection API.
        labels: The features that may name each box, the likeliest first.
    """

    fields: list[Field]
    labels: list[Field]


@dataclass
class Canvas:
    """A feature of pictures, and what is drawn on them."""

    image: Field
    boxes: list[BoxSource] = field(default_factory=list)
    masks: list[Field] = field(default_factory=list)
    polygons: list[Field] = field(default_factory=list)
    run_lengths: list[Field] = field(default_factory=list)


def canvases_of(fields: list[Field]) -> list[Canvas]:
    """Every feature of pictures. What might belong on several is drawn on none."""
    masks = dict.fromkeys(filter(is_mask, fields))
    canvases = [Canvas(field) for field in fields if _is_picture(field) and field not in masks]
    for source in box_sources(fields):
        if canvas := _canvas_for(source.fields[0], canvases):
            canvas.boxes.append(source)
    for polygons in list(filter(_is_polygons, fields))[:_MOST_PLACED]:
        if canvas := _canvas_for(polygons, canvases):
            canvas.polygons.append(polygons)
    for runs in list(filter(_is_run_lengths, fields))[:_MOST_PLACED]:
        if canvas := _canvas_for(runs, canvases):
            canvas.run_lengths.append(runs)
    alone = []
    for number, mask in enumerate(masks):
        if number < _MOST_PLACED and (canvas := _canvas_for(mask, canvases)):
            canvas.masks.append(mask)
        elif mask.kind is Kind.IMAGE:
            alone.append(Canvas(mask))
    return canvases + alone


def is_mask(field: Field) -> bool:
    """Whether a feature's pixels are classes, by its declaration or by its name."""
    if isinstance(field.feature, F.Image) and field.feature.use_colormap:
        return True
    if _MASK_WORDS.isdisjoint(field.words):
        return False
    if field.kind is not Kind.NUMBER:
        return field.kind is Kind.IMAGE
    shape = field.feature.shape
    return field.feature.dtype.kind in "biu" and _is_plane(shape) and shape[2:] in ((), (1,))


def _is_polygons(field: Field) -> bool:
    """COCO's outlines: for each object, lists of x, y, x, y... in pixels."""
    is_named = field.steps[-1] in ("polygons", "segmentation")
    return (
        is_named
        and field.kind is Kind.NUMBER
        and field.shape[-3:] == (None, None, None)
        and not is_mask(field)
    )


def _is_run_lengths(field: Field) -> bool:
    """COCO's masks: for each object, a list of runs or a text that packs them."""
    if field.steps[-1] != "counts" or _RUN_WORDS.isdisjoint(field.words):
        return False
    if field.kind is Kind.NUMBER:
        return field.feature.dtype.kind in "iu" and field.shape[-1:] == (None,)
    return field.kind in (Kind.TEXT, Kind.BYTES) and not field.feature.shape


def _is_picture(field: Field) -> bool:
    if field.kind is not Kind.NUMBER:
        return field.kind in (Kind.IMAGE, Kind.VIDEO)
    shape = field.feature.shape
    if "image" in field.words[-1:] and field.feature.dtype.kind != "c":
        return _is_plane(shape) and shape[2:] in ((), (1,), (3,), (4,))
    return field.dtype == "uint8" and _is_plane(shape) and shape[2:] in ((1,), (3,), (4,))


def _is_plane(shape: tuple[int | None, ...]) -> bool:
    return len(shape) >= 2 and all(size is None or size >= _LEAST_SIDE for size in shape[:2])


def box_sources(fields: list[Field]) -> list[BoxSource]:
    """Every feature of boxes, and every four features of their corners."""
    groups = [[f] for f in fields if f.kind is Kind.BOX and f.feature.bbox_format is not None]
    corners: defaultdict[tuple[str, ...], dict[str, Field]] = defaultdict(dict)
    for each in fields:
        if each.kind is Kind.NUMBER and each.steps[-1] in CORNERS:
            corners[tuple(each.steps[:-1])][each.steps[-1]] = each
    groups += [[found[name] for name in CORNERS] for found in corners.values() if len(found) == 4]
    return [BoxSource(group, _labels_for(group[0], fields)) for group in groups[:_MOST_PLACED]]


def _labels_for(box: Field, fields: list[Field]) -> list[Field]:
    """Labels in the box's own list; or, where lists only run in parallel, under its parent."""
    own_list = box.list_paths[-1:] if box.list_paths[-1:] != [box.path] else []
    parent = box.steps[: -1 if box.kind is Kind.BOX else -2]

    def rank(label: Field) -> int | None:
        if label.list_paths[-1:] != own_list if own_list else label.steps[: len(parent)] != parent:
            return None
        if not own_list and box.kind is Kind.BOX and len(label.lists) != len(box.lists):
            return None
        if label.kind is Kind.LABEL:
            return -1
        is_named = label.kind in (Kind.TEXT, Kind.NUMBER) and label.steps[-1] in _NAME_WORDS
        return _NAME_WORDS.index(label.steps[-1]) if is_named else None

    ranks = {label: at for label in fields if (at := rank(label)) is not None}
    return sorted(ranks, key=lambda label: (-_closeness(label, box)[0], ranks[label]))


def _canvas_for(drawn: Field, canvases: list[Canvas]) -> Canvas | None:
    def can_hold(image: Field) -> bool:
        # A picture in a list takes only what lies in the same item of that list.
        is_inside = drawn.list_paths[: len(image.lists)] == image.list_paths
        return is_inside and image.kind is not Kind.VIDEO

    def score(canvas: Canvas) -> tuple[int, int, int, bool]:
        image = canvas.image
        # A picture in the same list as a single box is a crop, if the example has one of its own.
        is_crop = bool(image.lists) and drawn.kind is Kind.BOX and image.lists == drawn.lists
        return (-is_crop, *_closeness(image, drawn), image.steps[-1] in ("image", "encoded"))

    ranked = sorted((c for c in canvases if can_hold(c.image)), key=score, reverse=True)
    is_tied = len(ranked) > 1 and score(ranked[0]) == score(ranked[1])
    return ranked[0] if ranked and not is_tied else None


def _closeness(one: Field, other: Field) -> tuple[int, int]:
    """How many steps two paths share from their start, and then how many words."""
    pairs = zip(one.steps, other.steps, strict=False)
    shared = next((at for at, (a, b) in enumerate(pairs) if a != b), len(one.steps))
    return shared, len(set(one.words) & set(other.words))


def corners_of(feature: F.BBoxFeature, values: Any) -> tuple[NDArray[np.float64], bool]:
    """Rows of xmin, ymin, xmax and ymax, and whether they are fractions of the image.

    >>> corners_of(F.BBoxFeature(bbox_format="XYWH"), [[10, 20, 5, 5]])
    (array([[10., 20., 15., 25.]]), False)
    """
    assert feature.fields is not None and feature.bbox_format is not None
    named = dict(zip(feature.fields, np.asarray(values, np.float64).reshape(-1, 4).T, strict=True))
    if "width" in named:
        with np.errstate(invalid="ignore"):
            named["xmax"] = named["xmin"] + named["width"]
            named["ymax"] = named["ymin"] + named["height"]
    corners = np.stack([named[corner] for corner in CORNERS], axis=1)
    return corners, feature.bbox_format.value.startswith("REL_")


def runs_of(value: Any) -> list[int]:
    """The runs in a packed text, an array or one number."""
    if isinstance(value, str | bytes):
        return unpacked_runs(value.encode() if isinstance(value, str) else value)
    return list(np.ravel(value).tolist())


def mask_of(
    runs: Sequence[int], height: int, width: int, size: tuple[int, int]
) -> NDArray[Any] | None:
    """The mask at the width and height `size`, or None if the runs are not those of the picture.

    >>> mask_of([1, 2, 3], 2, 3, (3, 2)).astype(int).tolist()
    [[0, 1, 0], [1, 0, 0]]
    """
    if sum(runs) != height * width or min(runs) < 0:
        return None
    positions = centres(width, size[0]) * height + centres(height, size[1])[:, None]
    inside: NDArray[Any] = np.searchsorted(np.cumsum(runs), positions, side="right") % 2 == 1
    return inside
