"""Checking `pad=` against the shapes of an example."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...records.errors import UsageError
from ..schema.layout import join_key
from .to_batch import Pad, pad_sizes


def checked_pad(pad: Any, shapes: Any) -> Pad:
    """Refuses sizes that are not numbers, or that no variable axis of `shapes` would take."""
    if isinstance(pad, bool | np.bool_):
        return bool(pad)
    sizes = [pad]
    if isinstance(pad, Mapping):
        variable, sizes = dict(_variable_axes(shapes, "")), []
        for path in pad:
            if not path or path not in variable:
                raise UsageError(f"pad: there is no feature {path!r}")
            if len(given := pad_sizes(pad, path)) > variable[path]:
                raise UsageError(f"pad gives {path!r} more sizes than it has axes that vary")
            sizes += (size for size in given if size is not None)
    for size in sizes:
        if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 1:
            raise UsageError(f"pad is True, False or sizes from 1, found {size!r}")
    checked: Pad = pad
    return checked


def _variable_axes(shape: Any, path: str) -> Iterator[tuple[str, int]]:
    """For each path, the most axes that vary in a feature on or under it."""
    if not isinstance(shape, dict):
        yield path, shape.count(None)
        return
    below = [n for key, inner in shape.items() for n in _variable_axes(inner, join_key(path, key))]
    yield from below
    yield path, max((count for _, count in below), default=0)
