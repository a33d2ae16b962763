"""Finds the picture that each box or mask belongs to."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....features.columns.types import Column, Lists, Masked, count_rows
from ..ops import Ops


def sizes_of_owners(sizes: Column, items: Column, paired: int, depth: int, ops: Ops) -> Any:
    """For each item inside some lists, the size of its picture, or zeros if it has none.

    Args:
        sizes: The pictures' sizes, inside the pictures' lists.
        paired: How many of the outermost lists pair up entry by entry. Pictures in any further
            list have one size.
        depth: How many lists are around an item.
    """
    # Owners are numbered from 1, so that 0 can stand for none.
    owners = ops.arange(count_rows(items, ops.backend)) + 1
    for level in range(depth + 1):
        if isinstance(items, Masked):
            owners, items = ops.compress(owners, items.present), items.values
        if level == depth:
            break
        assert isinstance(items, Lists)
        lengths, repeat = ops.backend.lengths(items.offsets), ops.backend.repeat
        if level < paired:
            if isinstance(sizes, Masked):
                owners, sizes = _first(sizes, owners, ops), sizes.values
            assert isinstance(sizes, Lists)
            is_paired = _rows_of(ops.backend.lengths(sizes.offsets), owners, ops) == lengths
            shifts = _first(sizes, owners, ops) - items.offsets[:-1]
            owners = ops.arange(items.offsets[-1]) + repeat(shifts, lengths)
            owners, sizes = owners * repeat(ops.cast(is_paired, np.int64), lengths), sizes.values
        else:
            owners = repeat(owners, lengths)
        items = items.values
    while isinstance(sizes, Lists | Masked):
        owners, sizes = _first(sizes, owners, ops), sizes.values
    return _rows_of(sizes, owners, ops)


def _first(column: Lists | Masked, owners: Any, ops: Ops) -> Any:
    """The first value inside each owner, as an owner."""
    offsets = column.offsets if isinstance(column, Lists) else ops.offsets_of(column.present)
    firsts = (offsets[:-1] + 1) * ops.cast(offsets[1:] > offsets[:-1], np.int64)
    return _rows_of(firsts, owners, ops)


def _rows_of(rows: Any, owners: Any, ops: Ops) -> Any:
    """Each owner's row, or zeros."""
    none = ops.constant(np.zeros((1, *rows.shape[1:]), np.int64))
    return ops.take(ops.concat([none, rows], 0), owners)
