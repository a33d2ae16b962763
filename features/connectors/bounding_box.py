"""Rectangles on an image."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from ...records.errors import ExampleError, SchemaError
from ..columns.error_paths import map_values
from ..connector import FeatureConnector
from ..connector_options import CommonOptions
from ..elements import BoxCoordinates, ElementType
from ..inputs.tensors import flat_arrays
from ..inputs.values import Values, as_list
from ..registry import register
from .tensor import Tensor


class BBox(NamedTuple):
    """A box in the default format: fractions of the image's height and width."""

    ymin: float
    xmin: float
    ymax: float
    xmax: float


class BBoxFormat(enum.Enum):
    """The order of a box's numbers. `REL_` formats are fractions, and the others pixels."""

    REL_YXYX = "REL_YXYX"
    REL_XYXY = "REL_XYXY"
    YXYX = "YXYX"
    XYXY = "XYXY"
    XYWH = "XYWH"


_FIELDS = {
    "YXYX": ("ymin", "xmin", "ymax", "xmax"),
    "XYXY": ("xmin", "ymin", "xmax", "ymax"),
    "XYWH": ("xmin", "ymin", "width", "height"),
}


@register
class BBoxFeature(FeatureConnector):
    """A box, stored and read as four float32 values.

    Takes a `BBox`, any four numbers, or a dict with the format's `fields` as keys. Four numbers
    are never reordered, a `BBox` included, as in TFDS.

    Args:
        bbox_format: What the four numbers are. None checks only that they are finite.
        clip: Move coordinates outside the image onto its edge, and shrink an inverted box to an
            empty one. Without it, both are errors. In pixels, only the edge at 0 is known.
    """

    storage = Tensor(shape=(4,), dtype=np.float32)
    _takes_its_shape = True

    def __init__(
        self,
        *,
        bbox_format: str | BBoxFormat | None = BBoxFormat.REL_YXYX,
        clip: bool = False,
        **common: Unpack[CommonOptions],
    ) -> None:
        name = getattr(bbox_format, "value", bbox_format)
        if name is not None and str(name).upper() not in BBoxFormat.__members__:
            formats = ", ".join(BBoxFormat.__members__)
            raise SchemaError(f"bbox_format must be one of {formats} or None, not {bbox_format!r}")
        if not isinstance(clip, bool | np.bool_):
            raise SchemaError(f"clip must be True or False, not {clip!r}")
        if clip and name is None:
            raise SchemaError("a box without a bbox_format cannot be clipped")
        self.bbox_format = None if name is None else BBoxFormat[str(name).upper()]
        self.clip = bool(clip)
        super().__init__(**common)

    @property
    def fields(self) -> tuple[str, ...] | None:
        """The name of each of the four numbers."""
        if self.bbox_format is None:
            return None
        return _FIELDS[self.bbox_format.value.removeprefix("REL_")]

    def _implied_element(self) -> ElementType | None:
        return None if self.fields is None else BoxCoordinates(self.fields)

    def encode_column(self, values: Values) -> Values:
        values = super().encode_column(values)
        try:
            flat = flat_arrays(values, self.shape, self.dtype)
        except ExampleError:
            flat = flat_arrays(map_values(self._in_order, as_list(values)), self.shape, self.dtype)
        boxes: NDArray[Any] = flat.values.reshape(-1, 4)
        relative = self.bbox_format is not None and self.bbox_format.value.startswith("REL_")
        # Two passes show what is nearly always so. NaN fails both comparisons.
        least, most = boxes.min(initial=0), boxes.max(initial=0)
        is_in_range = least >= 0 and (most <= 1 if relative else most < np.inf)
        if not is_in_range:
            self._refuse(boxes, ~np.isfinite(boxes), "must be finite")
        if self.bbox_format is None:
            return boxes
        if self.clip:
            return self._clipped(boxes, relative)
        if relative and not is_in_range:
            outside = ~((boxes >= 0) & (boxes <= 1))
            self._refuse(boxes, outside, "must lie in [0, 1], unless clip=True", by_tfds_too=True)
        elif not is_in_range:
            self._refuse(boxes, boxes < 0, "must not be negative, unless clip=True")
        if self.bbox_format is not BBoxFormat.XYWH:
            # NumPy is slow along an axis of two.
            inverted = (boxes[:, 2] < boxes[:, 0]) | (boxes[:, 3] < boxes[:, 1])
            rule = "must have each minimum at or below its maximum"
            by_tfds_too = self.bbox_format.value.endswith("YXYX")
            self._refuse(boxes, inverted[:, None], rule, by_tfds_too=by_tfds_too)
        return boxes

    def _in_order(self, box: Any) -> Any:
        if not isinstance(box, dict):
            return box
        if set(box) != set(self.fields or ()):
            raise ExampleError(
                f"expected four numbers or the keys {self.fields}, found {list(box)}"
            )
        return [box[field] for field in self.fields or ()]

    def _clipped(self, boxes: NDArray[Any], relative: bool) -> NDArray[Any]:
        clipped: NDArray[Any] = np.clip(boxes, 0, 1 if relative else None)
        if self.bbox_format is BBoxFormat.XYWH:
            clipped[:, 2:] = np.maximum(boxes[:, 2:] + np.minimum(boxes[:, :2], 0), 0)
        else:
            clipped[:, 2:] = np.maximum(clipped[:, 2:], clipped[:, :2])
        return clipped

    def _refuse(
        self, boxes: NDArray[Any], wrong: NDArray[np.bool_], rule: str, by_tfds_too: bool = False
    ) -> None:
        if wrong.any():
            row = int(wrong.any(axis=1).argmax())
            names = f" ({', '.join(self.fields)})" if self.fields else ""
            error = ExampleError(
                f"a box{names} {rule}; found ({', '.join(map(str, boxes[row]))})", row
            )
            if by_tfds_too:
                raise error
            self._object_to(error, f"a box{names} that is inverted, negative or not finite")
