"""Transforms of whole values, such as sounds and pictures, that may stand inside lists."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ...features import FeatureConnector, Sequence
from ...features.columns.error_paths import among_present, inside_lists
from ...features.columns.types import Arrays, Column, Lists, Masked, column_of, dense
from .ops import Ops


class Nesting:
    """The lists and missing values around the items of a feature.

    Args:
        rank: The fewest axes that an item has. Lists of anything smaller are axes of the item.

    Attributes:
        lists: The `Sequence`s around an item, outermost first.
        item: The connector of one item.
    """

    def __init__(self, feature: FeatureConnector, rank: int) -> None:
        self.lists: list[Sequence] = []
        while isinstance(feature, Sequence) and len(feature.feature.shape) >= rank:
            self.lists.append(feature)
            feature = feature.feature
        self.item = feature

    def around(self, item: FeatureConnector) -> FeatureConnector:
        """The connector of other items in the same places."""
        made = item.replace(optional=True) if self.item.optional else item
        for level in reversed(self.lists):
            axes = (level.axes[0], *made.axes) if level.axes and made.axes else None
            made = Sequence(made, level.length, optional=level.optional, axes=axes)
        return made

    def map(self, function: Callable[[Column], Column], column: Column, ops: Ops) -> Column:
        """Applies a function to the column of all items, and keeps what is around them."""

        def inside(column: Column, depth: int) -> Column:
            if isinstance(column, Masked):
                with among_present(column.present):
                    values = inside(column.values, depth)
                if isinstance(values, Masked):
                    present = ops.backend.spread(values.present, column.present)
                    return Masked(values.values, present)
                return Masked(values, column.present)
            if not depth:
                return function(column)
            lists = as_lists(column, ops)
            with inside_lists(lists.offsets):
                return replace(lists, values=inside(lists.values, depth - 1))

        return inside(column, len(self.lists))


def as_lists(column: Column, ops: Ops) -> Lists:
    """Each value of a column as the list of what lies along its first axis."""
    if isinstance(column, Lists):
        return column
    if isinstance(column, Arrays):
        lengths = column.shapes[:, 0]
        shapes = ops.backend.repeat(column.shapes[:, 1:], lengths)
        items = column_of(column.values, shapes, column.shape[1:], ops.backend)
        return Lists(items, ops.offsets_of(lengths), column.shape[0])
    count, (length, *rest) = ops.length(column), dense(column).shape[1:]
    items = ops.reshape(column, [count * length, *rest])
    return Lists(items, ops.arange(count + 1) * length, length)
