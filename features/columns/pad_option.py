"""Checking `pad=` against the shapes of an example."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...records.arguments import as_count
from ...records.errors import Error, UsageError
from ..schema.layout import join_key
from .to_batch import Pad, pad_sizes


def _no_such_feature(path: Any, known: Iterable[str]) -> Error:
    return UsageError(f"pad: there is no feature {path!r}")


def checked_pad(
    pad: Any, features: Any, unknown: Callable[[Any, Iterable[str]], Error] = _no_such_feature
) -> Pad:
    """Refuses sizes that are not numbers, or that no variable axis of `features` would take.

    Args:
        unknown: Gives the error for a path that is not among the known ones.
    """
    if isinstance(pad, bool | np.bool_):
        return bool(pad)
    if not isinstance(pad, Mapping):
        return as_count("pad, unless it is True, False or a dict,", pad, 1)
    shapes = dict(_shapes_under(features.shape, ""))
    for path in pad:
        if path not in shapes:
            raise unknown(path, shapes)
        sizes = pad_sizes(pad, path)
        for size in sizes:
            if size is not None:
                as_count(f"the size to pad {path!r} to", size, 1)
        if len(sizes) > _variable_axes(shapes[path]):
            raise UsageError(
                f"pad gives {path!r} the sizes {list(sizes)}, but only a None in its shape "
                f"{shapes[path]} takes one"
            )
    return pad


def _shapes_under(shape: Any, path: str) -> Iterator[tuple[str, Any]]:
    for key, inner in shape.items() if isinstance(shape, dict) else ():
        yield join_key(path, key), inner
        yield from _shapes_under(inner, join_key(path, key))


def _variable_axes(shape: Any) -> int:
    if isinstance(shape, dict):
        return max(map(_variable_axes, shape.values()), default=0)
    return int(shape.count(None))
