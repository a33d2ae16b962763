"""Cutting rows that are longer than the size that they are padded to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .backends import NUMPY, Backend
from .padding import Axis, Side


def truncated(
    values: Any, axes: Sequence[Axis], limits: Sequence[int | None], side: Side, backend: Backend
) -> tuple[Any, Sequence[Axis]]:
    """`values` under `axes`, where no row is longer than its axis's limit. `side` is cut off."""
    if not _may_be_too_long(axes, limits, backend):
        return values, axes
    kept: list[Axis] = []
    starts, stops = axes[0].offsets[:-1], axes[0].offsets[1:]
    for at, (axis, limit) in enumerate(zip(axes, limits, strict=True)):
        lengths = stops - starts
        if limit is not None:
            lengths = backend.library.minimum(lengths, limit)
            starts = stops - lengths if side == "start" else starts
        kept.append(Axis(backend.offsets(lengths), axis.length))
        if at + 1 < len(axes):
            inner = axes[at + 1].offsets
            starts, stops = (backend.runs(each, starts, lengths) for each in (inner, inner[1:]))
    return backend.runs(values, starts, lengths), kept


def _may_be_too_long(axes: Sequence[Axis], limits: Sequence[int | None], backend: Backend) -> bool:
    return any(
        backend is not NUMPY or backend.lengths(axis.offsets).max(initial=0) > limit
        for axis, limit in zip(axes, limits, strict=True)
        if limit is not None
    )
