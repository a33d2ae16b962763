"""What SQL can ask of a picture, a sound or a box, as in `image.width`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ..builders.coco_keys import CORNERS
from ..report.render import audio_preview, thumbnails
from ..report.render.image_annotations import corners_of
from ..report.stats.feature_stats import fingerprint
from ..report.stats.fields import Field, Kind

# Takes an Arrow array of a feature's values, and gives one with a number for each.
Measure = Callable[[Any], Any]


def measures_of(field: Field) -> dict[str, Measure]:
    """By name, the measures that a feature has. Bytes may hold anything."""
    measures: dict[str, Measure] = {}
    if field.kind is Kind.BOX and field.feature.bbox_format is not None:
        for name in (*CORNERS, "width", "height"):
            measures[name] = functools.partial(_of_boxes, field, name)
    if field.kind in (Kind.IMAGE, Kind.VIDEO, Kind.BYTES):
        measures |= {"width": _each(_side, 0), "height": _each(_side, 1)}
    if field.kind in (Kind.AUDIO, Kind.BYTES):
        for name in ("seconds", "samples", "sample_rate"):
            rate = getattr(field.feature, "sample_rate", None)
            measures[name] = _each(_of_sound, name, rate, kind=pa.float64())
    if field.dtype == "string" and field.kind is not Kind.VIDEO:
        measures["hash"] = _each(fingerprint)
    return measures


def depth_of(field: Field) -> int:
    """How many levels of lists lie around the values that a measure takes."""
    is_whole = field.kind is Kind.BOX or (
        field.kind is Kind.AUDIO and field.feature.dtype != object
    )
    return len(field.lists) if is_whole else len(field.shape)


def _each(function: Callable[..., Any], *arguments: Any, kind: Any = None) -> Measure:
    def measure(array: Any) -> Any:
        # Samples stay in Arrow, since only their number matters.
        values = [v.values for v in array] if pa.types.is_nested(array.type) else array.to_pylist()
        found = [None if value is None else function(value, *arguments) for value in values]
        return pa.array(found, kind or pa.int64())

    return measure


def _side(image: bytes, axis: int) -> int | None:
    size = thumbnails.size_of(image)
    return size[axis] if size else None


def _of_sound(clip: Any, name: str, declared_rate: int | None) -> float | None:
    if (length := audio_preview.length_of(clip, declared_rate)) is None:
        return None
    samples, rate = length
    return {"samples": samples, "sample_rate": rate, "seconds": rate and samples / rate}[name]


def _of_boxes(field: Field, name: str, array: Any) -> Any:
    corners, _ = corners_of(field.feature, array.flatten().to_numpy())
    with np.errstate(invalid="ignore"):
        table = np.column_stack([corners, corners[:, 2:] - corners[:, :2]])
    present = array.is_valid().to_numpy(zero_copy_only=False)
    numbers = np.zeros(len(array))
    numbers[present] = table[:, (*CORNERS, "width", "height").index(name)]
    return pa.array(numbers, mask=~present)
