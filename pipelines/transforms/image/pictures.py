"""The pictures of a column, one at a time, whether they are pixels or still their files."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ....features import FeatureConnector, Image
from ....features.columns.backends import NUMPY, may_call_python
from ....features.columns.types import Arrays, Column, Lists, dense
from ....features.media.codecs.jpeg import LEAST_REDUCED_SIDE, REDUCTIONS
from ..nesting import as_lists
from ..ops import Ops
from .placement import Placement


class Pictures:
    """A column of pictures, outside any list.

    Attributes:
        sizes: The height and width of each.
    """

    sizes: Any

    def __init__(self, ops: Ops) -> None:
        self._ops = ops

    @staticmethod
    def of(feature: FeatureConnector, column: Column, ops: Ops) -> Pictures:
        """The pictures in a column of `feature`."""
        if isinstance(feature, Image) and _holds_files(column):
            return _Files(feature, column, ops)
        return _Pixels(feature, column, ops)

    def smooth(self, row: Any, placement: Placement) -> Any:
        """What shows of one picture, filtered."""
        ops, scaled = self._ops, placement.scaled[row]
        reduction = self._reduction(row, scaled)
        start, size = placement.shown(row)
        steps = ops.cast(self.sizes[row], np.float64) / ops.cast(scaled * reduction, np.float64)
        starts = ops.cast(start, np.float64) * steps
        return ops.backend.resampled(self._pixels(row, reduction), starts, steps, size)

    def nearest(self, row: Any, placement: Placement) -> Any:
        """The same, where each pixel is a copy of the one under its centre."""
        ops, pixels = self._ops, self._pixels(row, 1)
        start, size = placement.shown(row)
        for axis in range(2):
            doubled_centres = 2 * (ops.arange(size[axis]) + start[axis]) + 1
            places = doubled_centres * self.sizes[row, axis] // (2 * placement.scaled[row, axis])
            pixels = ops.np.take(pixels, places, axis=axis)
        return pixels

    def _reduction(self, row: Any, scaled: Any) -> Any:
        """What to divide a picture's sides by while decoding, so that they still cover `scaled`."""
        return 1

    def _pixels(self, row: Any, reduction: Any) -> Any:
        raise NotImplementedError


def _holds_files(column: Column) -> bool:
    return not isinstance(column, Lists | Arrays) and len(dense(column).shape) == 1


class _Pixels(Pictures):
    def __init__(self, feature: FeatureConnector, column: Column, ops: Ops) -> None:
        super().__init__(ops)
        self._channels = (*feature.shape, 1)[2]
        if isinstance(column, Arrays):
            self._values, self.sizes = column.values, column.shapes[:, :2]
        else:
            rows = as_lists(column, ops)
            heights = ops.backend.lengths(rows.offsets)
            self._values = ops.reshape(rows.values, [-1])
            self.sizes = ops.backend.stack_sizes([heights, heights * 0 + feature.shape[1]])
        self._offsets = ops.offsets_of(ops.backend.products(self.sizes) * self._channels)

    def _pixels(self, row: Any, reduction: Any) -> Any:
        values = self._values[self._offsets[row] : self._offsets[row + 1]]
        return self._ops.reshape(values, [self.sizes[row, 0], self.sizes[row, 1], self._channels])


class _Files(Pictures):
    _decode: Callable[[Any, Any], Any]

    def __init__(self, image: Image, column: Column, ops: Ops) -> None:
        super().__init__(ops)
        self._files = files = dense(column)
        measure: Callable[[Any], Any]
        if ops.backend is NUMPY:
            self._decode, measure = image._reduced, image._measure
        else:
            decoder = replace(image._graph_decoder, uses_python=may_call_python())
            self._decode, measure = decoder.reduced, decoder.measure
        found = dense(
            ops._stack(lambda row: measure(files[row]), ops.length(files), (3,), np.int64)
        )
        self.sizes = found[:, :2]
        self._is_reducible = (found[:, 2] > 0) & ops.np.all(self.sizes >= LEAST_REDUCED_SIDE, 1)

    def _reduction(self, row: Any, scaled: Any) -> Any:
        ops = self._ops
        room = ops.np.min(self.sizes[row] // scaled) * ops.cast(self._is_reducible[row], np.int64)
        reductions = ops.constant(np.array(REDUCTIONS, np.int64))
        return ops.np.max(ops.where(reductions <= room, reductions, reductions[0]))

    def _pixels(self, row: Any, reduction: Any) -> Any:
        return self._decode(self._files[row], reduction)
