"""Statistics of every value of some features, as plain data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..features import FeatureConnector, FeaturesDict, Sequence
from ..features.columns.types import Column, Masked
from .moments import Moments

Statistics: TypeAlias = dict[str, dict[str, Any]]


def statistics(features: FeatureConnector, columns: Iterable[Column]) -> Statistics:
    """By path, the statistics of each feature that has none inside it. See `Dataset.stats`."""
    leaves = list(_for_each_leaf(features, (), None))
    for column in columns:
        for leaf in leaves:
            leaf.add(column)
    return {"/".join(leaf.keys): leaf.result() for leaf in leaves}


def _for_each_leaf(
    feature: Any, keys: tuple[str, ...], length: int | None
) -> Iterator[_RunningStatistics]:
    """`length` is that of the innermost list around the feature, if it is fixed."""
    # Lists whose items may be missing make no vectors.
    length = None if feature.optional else length
    if isinstance(feature, FeaturesDict):
        for name, child in feature.items():
            yield from _for_each_leaf(child, (*keys, name), length)
    elif isinstance(feature, Sequence):
        yield from _for_each_leaf(feature.feature, keys, feature.length)
    elif isinstance(feature.shape, dict) or (
        hasattr(feature, "storage") and not feature.changes_when_read
    ):
        yield from _for_each_leaf(feature.storage, keys, length)
    else:
        yield _RunningStatistics(keys, feature.dtype, (length, *feature.shape)[-1])


class _RunningStatistics:
    """The statistics of one feature so far. With a `width`, its numbers make vectors."""

    def __init__(self, keys: tuple[str, ...], dtype: np.dtype[Any], width: int | None) -> None:
        self.keys = keys
        self._count = self._missing = 0
        self._is_real = dtype.kind not in "Oc"
        self._width = width if self._is_real else None
        self._moments = Moments(self._width or 1)

    def add(self, column: Any) -> None:
        names = iter(self.keys)
        while not isinstance(column, np.ndarray):
            if isinstance(column, Masked):
                self._missing += len(column.present) - int(np.count_nonzero(column.present))
            column = column[next(names)] if isinstance(column, dict) else column.values
        self._count += column.size // (self._width or 1)
        if self._is_real:
            self._moments.add(column)

    def result(self) -> dict[str, Any]:
        moments = self._moments
        has_values = moments.count > 0
        finite = {"min": moments.low, "max": moments.high, "mean": moments.mean, "std": moments.std}
        if not has_values.all():
            finite = {name: np.where(has_values, each, np.nan) for name, each in finite.items()}
        left_out = {"nan": moments.nans, "infinite": moments.infinities}
        return (
            {"count": self._count, "missing": self._missing}
            | {name: self._plain(v) if has_values.any() else None for name, v in finite.items()}
            | {name: self._plain(v) if self._is_real else None for name, v in left_out.items()}
        )

    def _plain(self, values: NDArray[Any]) -> Any:
        return values.copy() if self._width else values.item()
