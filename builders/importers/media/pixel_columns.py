"""Keeping the columns that count pixels true when their pictures shrink."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from ....features import BBoxFeature, FeatureConnector, Tensor
from ....features.inputs.arrow import is_list, list_offsets, null_mask
from ....features.media.codecs.run_lengths import runs_in, unpacked_runs
from ....features.schema.replace_leaves import with_leaves
from ....records.errors import SourceError, UsageError
from ....records.optional_imports import import_extra
from ...messages import some
from ..options import option
from ..source_rows import Rows, one_array
from .shrink import fitted, nearest

# The column that marks a source of objects. These are its columns in pixels, each with the powers
# of the horizontal and the vertical scale by which its numbers are multiplied in turn.
OBJECT_BOXES = "objects/bbox_xywh"
_X, _Y, _NEITHER, _BOTH = (1, 0), (0, 1), (0, 0), (1, 1)
_POWERS = {
    "bbox_xywh": [_X, _Y],
    "polygons": [_X, _Y],
    "keypoints": [_X, _Y, _NEITHER],
    "area": [_BOTH],
}
_MASKS = ("rle", "packed_rle")
_SCALED = frozenset({"height", "width", *(f"objects/{name}" for name in (*_POWERS, *_MASKS))})

_PIXEL_NAME = re.compile(
    r"(?<![a-z])(width|height|[xy](min|max)?|b?box(es)?|bndbox|polygons?|segmentation"
    r"|(key)?points|landmarks?)(?![a-z])"
)


def with_scaled_objects(rows: Rows, max_side: int) -> Rows:
    """Rows of `height`, `width` and `objects`, as they are for the shrunken pictures."""
    table = rows.table
    old = np.array([table[name].to_pylist() for name in ("height", "width")], np.int64).T
    new = np.array([fitted(height, width, max_side) for height, width in old.tolist()], np.int64)
    old, new = old.reshape(-1, 2), new.reshape(-1, 2)
    changed = {"height": pa.array(new[:, 0]), "width": pa.array(new[:, 1])}
    if "objects" in table.column_names:
        objects = one_array(table["objects"])
        offsets, items = list_offsets(objects), objects.flatten()
        if pa.types.is_struct(items.type):
            owners = np.repeat(np.arange(len(objects)), np.diff(offsets))
            try:
                items = _scaled_objects(items, old[owners], new[owners])
            except (ValueError, TypeError, KeyError, pa.ArrowException) as error:
                raise SourceError(
                    f"from {rows.place(0)} on, the objects cannot be scaled for "
                    f"{option('max_side', max_side)}: {error}"
                ) from error
        changed["objects"] = pa.LargeListArray.from_arrays(offsets, items, mask=null_mask(objects))
    for name, column in changed.items():
        table = table.set_column(table.column_names.index(name), name, column)
    return Rows(table, rows.place)


def _scaled_objects(objects: Any, old: Any, new: Any) -> Any:
    scales, arrays, fields = (new / old)[:, None, ::-1], [], []
    for field, array in zip(objects.type, objects.flatten(), strict=True):
        if field.name in _POWERS:
            array = _multiplied(array, (scales ** np.array(_POWERS[field.name])).prod(axis=2))
        elif field.name in _MASKS:
            masks = map(_resized, array.to_pylist(), old.tolist(), new.tolist())
            array = pa.array(list(masks), array.type)
        arrays.append(array)
        fields.append(field.with_type(array.type))
    return pa.StructArray.from_arrays(arrays, fields=fields, mask=null_mask(objects))


def _multiplied(array: Any, factors: Any) -> Any:
    """Numbers or lists of them, each value times its row of `factors`, used in turn."""
    if pa.types.is_null(array.type):
        return array
    if not is_list(array.type):
        numbers = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return pa.array(numbers * factors[:, 0], mask=np.isnan(numbers))
    offsets, items = list_offsets(array), array.flatten()
    owners = np.repeat(np.arange(len(array)), np.diff(offsets))
    if is_list(items.type):
        factors = factors[owners]
    else:
        turns = (np.arange(len(items)) - offsets[owners]) % factors.shape[1]
        factors = factors[owners, turns, None]
    items = _multiplied(items, factors)
    return pa.LargeListArray.from_arrays(offsets, items, mask=null_mask(array))


def _resized(mask: dict[str, Any] | None, old: list[int], new: list[int]) -> dict[str, Any] | None:
    """A run-length mask at another size, in the form that it had."""
    if mask is None or old == new:
        return mask
    is_packed = isinstance(mask["counts"], str)
    counts = unpacked_runs(mask["counts"].encode()) if is_packed else mask["counts"]
    if mask["size"] != old or sum(counts) != old[0] * old[1]:
        raise ValueError(f"a run-length mask does not cover its image of {old[1]}x{old[0]} pixels")
    inside = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(old, order="F")
    runs = {"size": new, "counts": runs_in(nearest(inside, *new))}
    if is_packed:
        packed = import_extra("pycocotools.mask", "coco").frPyObjects(runs, *new)
        runs["counts"] = packed["counts"].decode()
    return mask | runs


def refuse_stale_pixels(
    features: FeatureConnector, given: Collection[str], side: int, has_objects: bool
) -> None:
    """Stops where a column seems to count pixels, and nothing says how it would be scaled.

    Args:
        given: The columns that the user has given a type.
        has_objects: Whether the rows went through `with_scaled_objects`.
    """
    stale: dict[str, str] = {}

    def look_at(path: str, leaf: FeatureConnector) -> FeatureConnector:
        if isinstance(leaf, BBoxFeature):
            is_suspect = bool(leaf.bbox_format and not leaf.bbox_format.value.startswith("REL_"))
        else:
            is_number = isinstance(leaf, Tensor) and leaf.dtype.kind in "iuf"
            is_named = _PIXEL_NAME.search(path.lower()) is not None
            is_suspect = is_number and is_named and not _is_among(path, given)
        if is_suspect and not (has_objects and _is_among(path, _SCALED)):
            stale[path] = leaf.dtype.name
        return leaf

    with_leaves(features, look_at)
    if stale:
        few = dict(list(stale.items())[:8])
        raise UsageError(
            f"{option('max_side', side)} shrinks images, and {some(stale)} may count their "
            f"pixels; leave them out with {option('types', dict.fromkeys(few, 'skip'))}, or keep "
            f"them as they are by naming their types, as in {option('types', few)}"
        )


def _is_among(path: str, columns: Collection[str]) -> bool:
    return any(f"{path}/".startswith(f"{column}/") for column in columns)
