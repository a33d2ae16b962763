"""Where pictures go in a frame of a fixed size, and where that takes their boxes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ....features import BBoxFormat
from ....features.columns.types import Column, Masked
from ..ops import Ops

Fit = Literal["stretch", "crop", "pad"]


@dataclass(frozen=True)
class Placement:
    """Each picture is scaled to whole pixels and centred. The arrays have rows of (y, x).

    Attributes:
        frame: The size of the output.
        sizes: The size of each picture.
        scaled: Its size after scaling. What is larger than the frame is cropped.
        corners: Where its first pixel then is, from the frame's.
    """

    ops: Ops
    fit: Fit
    frame: Any
    sizes: Any
    scaled: Any
    corners: Any

    @classmethod
    def of(cls, sizes: Any, size: tuple[int, int], fit: Fit, ops: Ops) -> Placement:
        """Places pictures of `sizes` in a frame of `size`."""
        frame, swapped = ops.constant(np.array(size, np.int64)), _swapped(sizes, ops)
        # Each side as it is once the other fills the frame, rounded in integers to be exact.
        in_proportion = (2 * sizes * _swapped(frame, ops) + swapped) // (2 * swapped)
        if fit == "crop":
            scaled = ops.maximum(in_proportion, frame)
        elif fit == "pad":
            scaled = ops.clip(in_proportion, 1, frame)
        else:
            scaled = sizes * 0 + frame
        return cls(ops, fit, frame, sizes, scaled, (frame - scaled) // 2)

    def shown(self, row: Any) -> tuple[Any, Any]:
        """The start and the size of the part of one scaled picture that is in the frame."""
        start = self.ops.maximum(-self.corners[row], 0)
        return start, self.ops.backend.library.minimum(self.scaled[row], self.frame)

    def padded(self, pixels: Any, row: Any, filler: Any) -> Any:
        """That part, of shape (height, width, channels), in its frame."""
        if self.fit != "pad":
            return pixels
        before = self.corners[row]
        after = self.frame - self.scaled[row] - before
        margins = self.ops.backend.stack_sizes([before, after])
        margins = self.ops.concat([margins, margins[:1] * 0], 0)
        return self.ops.backend.library.pad(pixels, margins, constant_values=filler)

    def pixel_masks(self) -> Any:
        """For each frame, which of its pixels the picture covers."""
        covered = []
        for axis in range(2):
            places = self.ops.arange(self.frame[axis]) - self.corners[:, axis, None]
            covered.append((places >= 0) & (places < self.scaled[:, axis, None]))
        return covered[0][:, :, None] & covered[1][:, None, :]

    def boxes(self, boxes: Any, format: BBoxFormat) -> Column:
        """One box of each picture, in the frame. A box that is cropped away is missing."""
        ops, is_relative = self.ops, format.value.startswith("REL_")
        is_y_first = format.value.endswith("YXYX")
        frame, sizes, scaled, corners = (
            ops.cast(pairs if is_y_first else _swapped(pairs, ops), np.float64)
            for pairs in (self.frame, self.sizes, self.scaled, self.corners)
        )
        boxes = ops.cast(boxes, np.float64)
        ends = boxes[:, 2:] + boxes[:, :2] if format is BBoxFormat.XYWH else boxes[:, 2:]
        low, high = (
            point * scaled / (1 if is_relative else sizes) + corners
            for point in (boxes[:, :2], ends)
        )
        # A box with no area stays for as long as it is in the frame.
        outside = ((high <= 0) & (low < 0)) | ((low >= frame) & (high > frame))
        if self.fit == "crop":
            low, high = (ops.clip(point, frame * 0, frame) for point in (low, high))
        if is_relative:
            low, high = low / frame, high / frame
        moved = ops.concat([low, high - low if format is BBoxFormat.XYWH else high], 1)
        column: Column = ops.cast(moved, np.float32)
        if self.fit != "crop":
            return column
        present = ~(outside[:, 0] | outside[:, 1])
        return Masked(ops.compress(column, present), present)


def _swapped(pairs: Any, ops: Ops) -> Any:
    """(x, y) for (y, x). At a slice with a step of -1, TensorFlow's optimizer logs an error."""
    return ops.concat([pairs[..., 1:], pairs[..., :1]], -1)
