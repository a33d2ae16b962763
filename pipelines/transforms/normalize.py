"""Numbers with a mean of 0 and a deviation of 1."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...features import FeatureConnector, Sequence
from ...features.columns.types import Arrays, Column, Lists, Masked, count_rows
from ...features.connectors.features_dict import did_you_mean
from ...features.elements import (
    AudioSignal,
    ChannelType,
    ElementType,
    ImageValue,
    RegressionValuesType,
)
from ...features.schema.dtypes import Shape
from ...records.arguments import require_kind
from ...records.errors import SchemaError, UsageError
from .nesting import Nesting
from .ops import Ops
from .requirements import Need
from .transform import Given, Like, Transform

# What these say of numbers stays true at another offset and scale.
_SCALE_FREE = (AudioSignal, ChannelType, RegressionValuesType)


class Normalize(Transform):
    """Subtracts a mean and divides by a standard deviation, for each entry of the last axis.

    Reads `values`, and makes `normalized`, with the same shape, lists and missing values. It is
    float32, or float64 if the input is. Where the deviation is 0, only the mean is subtracted.

    >>> Normalize({"action": {"mean": [0.5, 2.0], "std": [0.1, 4.0]}})
    Normalize(inputs={'values': 'action'})

    Args:
        stats: The result of `Dataset.stats`. If it describes one feature, that is the input. It
            may also be one dict with a "mean" and a "std". With None, each example is normalized
            by the mean and deviation of its own finite values.
        element: The output's element type. By default sounds, pixels, spectrograms, embeddings
            and regression targets keep theirs.
    """

    _width: int
    _working_dtype: type

    def __init__(
        self,
        stats: Mapping[str, Any] | None = None,
        *,
        element: ElementType | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs)
        require_kind("stats", stats, Mapping | None, "the result of stats(), or None")
        require_kind("element", element, ElementType | None, "an instance of an element type")
        self.element = element
        self._moments = None if stats is None else _moments_in(self._entry_of(stats))
        self.needs = {"values": Need(dtype=(np.integer, np.floating), optional=True)}
        self.makes = {"normalized": None}

    def _entry_of(self, stats: Mapping[str, Any]) -> Mapping[str, Any]:
        """What `stats` says of the input, which it names if nothing else has."""
        if not stats or not all(isinstance(entry, Mapping) for entry in stats.values()):
            return stats
        if len(stats) == 1 and not self.inputs:
            self.inputs = {"values": next(iter(stats))}
        if (path := self.inputs.get("values", "values")) not in stats:
            raise UsageError(
                f"stats describes {list(stats)}, and not {path!r}{did_you_mean(path, stats)}; "
                "choose a feature with inputs={'values': ...}, or pass one entry of stats"
            )
        entry: Mapping[str, Any] = stats[path]
        return entry

    def bind(self, given: Given) -> Transform:
        feature = given["values"]
        bound = copy.copy(self)
        bound._width = self._width_of(feature.shape)
        if bound._width > 1 and _has_missing_numbers(feature):
            raise SchemaError("expected whole rows along the last axis, found optional numbers")
        fits_float32 = np.can_cast(feature.dtype, np.float32) and self._moments is not None
        bound._working_dtype = np.float32 if fits_float32 else np.float64
        dtype = np.float64 if feature.dtype == np.float64 else np.float32
        element = self.element or _element_after(feature.element)
        bound.makes = {"normalized": Like("values", dtype=dtype, element=element)}
        return bound

    def _width_of(self, shape: Shape) -> int:
        """How many means there are."""
        if self._moments is None:
            if not shape:
                raise SchemaError("an example has one number, and so no deviation; pass stats")
            return (shape[-1] or 1) if shape[1:] else 1
        width = len(self._moments[0])
        if width != 1 and shape[-1:] != (width,):
            raise SchemaError(f"stats has {width} means, for the last axis of the shape {shape}")
        return width

    def apply(self, columns: Mapping[str, Column], ops: Ops) -> Mapping[str, Column]:
        column = columns["values"]

        def normalized(values: Any) -> Any:
            row_size = math.prod(values.shape[1:])
            count = ops.length(values)
            table = ops.reshape(values, [count * row_size // self._width, self._width])
            table = ops.cast(table, self._working_dtype)
            if self._moments is None:
                table = _by_example(table, _bounds(column, ops) * row_size // self._width, ops)
            else:
                mean, std = (ops.constant(m.astype(self._working_dtype)) for m in self._moments)
                table = (table - mean) / std
            table = ops.cast(table, self.makes["normalized"].dtype)
            return ops.reshape(table, [count, *values.shape[1:]])

        return {"normalized": ops.map(normalized, column)}


def _moments_in(entry: Mapping[str, Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The means, and what to divide by."""
    try:
        given = [np.atleast_1d(np.asarray(entry[name], np.float64)) for name in ("mean", "std")]
        mean, std = np.broadcast_arrays(*given)
    except (KeyError, TypeError, ValueError):
        raise UsageError(
            f"stats must have a 'mean' and a 'std', as numbers of one shape; found {entry!r:.200}"
        ) from None
    if mean.ndim > 1 or not mean.size or not np.isfinite([mean, std]).all() or (std < 0).any():
        raise UsageError(
            "stats must have a finite mean and a finite std from 0 up, as one number or one for "
            f"each entry of the last axis; found {entry['mean']!r:.200} and {entry['std']!r:.200}"
        )
    return mean.copy(), np.where(std == 0, 1.0, std)


def _has_missing_numbers(feature: FeatureConnector) -> bool:
    item = Nesting(feature, rank=1).item
    return isinstance(item, Sequence) and item.feature.optional


def _element_after(element: ElementType | None) -> ElementType | None:
    if isinstance(element, ImageValue):
        # Its subclasses may promise a range.
        return ImageValue()
    return element if isinstance(element, _SCALE_FREE) else None


def _bounds(column: Column, ops: Ops) -> Any:
    """Where each example starts in the flat array inside a column, and where the last one ends."""
    bounds = ops.arange(count_rows(column, ops.backend) + 1)
    while isinstance(column, Lists | Masked):
        offsets = column.offsets if isinstance(column, Lists) else ops.offsets_of(column.present)
        bounds, column = ops.take(offsets, bounds), column.values
    if isinstance(column, Arrays):
        return ops.take(ops.offsets_of(ops.backend.products(column.shapes)), bounds)
    return bounds


def _by_example(table: Any, bounds: Any, ops: Ops) -> Any:
    """Normalizes each column of a table, apart for each range of rows between two bounds."""
    examples, finite = ops.rows_of(bounds), ops.np.isfinite(table)
    zero, one = ops.constant(np.array(0.0)), ops.constant(np.array(1.0))
    counts = ops.maximum(ops.backend.sums(ops.cast(finite, np.float64), bounds), one)

    def mean_of(values: Any) -> Any:
        return ops.backend.sums(ops.where(finite, values, zero), bounds) / counts

    # The second pass takes out the first one's rounding, which would pass for a deviation.
    for _ in range(2):
        table = table - ops.take(mean_of(table), examples)
    std = ops.np.sqrt(mean_of(table * table))
    return table / ops.take(ops.where(std > 0, std, one), examples)
