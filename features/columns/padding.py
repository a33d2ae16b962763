"""Ragged NumPy values copied into one dense array."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...records.core import kernels
from ...records.errors import UsageError
from ..schema.dtypes import is_text
from .allowance import Allowance

# From this many values in an array, a copy for each array is faster than placing each of its rows.
_LONG_ROW = 512
_T = TypeVar("_T")

# The sizes that an axis may be padded to, in rising order. With none, it takes its longest length.
Choices: TypeAlias = tuple[int, ...]
Side: TypeAlias = Literal["start", "end"]


@dataclass(frozen=True, slots=True)
class Padding:
    """How a batch is made dense. A path in `sizes` or `cuts` also stands for those under it.

    Attributes:
        sizes: By path, the choices for each variable axis, outermost first.
        cuts: By path, the side that is cut off a row which is longer than every choice.
        fills: For an array, the scalar that pads it, unless that is zero or the empty string.
    """

    sizes: Mapping[str, tuple[Choices, ...]] = field(default_factory=dict)
    cuts: Mapping[str, Side | None] = field(default_factory=dict)
    fills: Mapping[str, Any] = field(default_factory=dict)


def nearest(by_path: Mapping[str, _T], path: str) -> _T | None:
    """The entry for `path`, or else for the closest path above it. "" is above all."""
    while path and path not in by_path:
        path = path.rpartition("/")[0]
    return by_path.get(path)


def too_long(path: str, choices: Choices) -> str:
    """The start of the message about a row that fits no size. Its length follows."""
    place = f"feature {path!r}: " if path else ""
    return f"{place}cannot pad to {choices[-1]}: a row has length"


@dataclass(slots=True)
class Axis:
    """One ragged axis above flat values.

    Attributes:
        offsets: Where each row starts.
        length: The size of every row, if it is declared.
        shapes: The shape of each row, if each is one dense array.
    """

    offsets: Any
    length: int | None = None
    shapes: Any = None


def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array of the filler that stands under padding and masks: zero, or the empty string."""
    if dtype.kind == "O":
        return np.full(shape, "" if is_text(dtype) else b"", dtype)
    return np.zeros(shape, dtype)


def padded(
    values: NDArray[Any],
    axes: Sequence[Axis],
    sizes: Sequence[Choices],
    allowance: Allowance,
    path: str = "",
    fill: Any = None,
) -> NDArray[Any]:
    """`values` under `axes`, each of which takes the least of its `sizes` that holds its rows."""
    shape = [len(axes[0].offsets) - 1]
    for axis, choices, longest in zip(axes, sizes, _longest(axes), strict=True):
        if choices and longest > choices[-1]:
            raise UsageError(f"{too_long(path, choices)} {longest}")
        fitting = (size for size in choices if size >= longest)
        shape.append(next(fitting, max(longest, axis.length or 0)))
    shape += values.shape[1:]
    # An empty array counts by its other sizes, which must also be possible.
    allowance.spend(math.prod(filter(None, shape)) * values.itemsize, path)
    result = blank(tuple(shape), values.dtype)
    if fill is not None:
        result.fill(fill)
    if values.size:
        _fill(result, values, axes)
    return result


def _longest(axes: Sequence[Axis]) -> list[int]:
    found: list[int] = []
    for axis in axes:
        if (shapes := axis.shapes) is not None:
            # Their sizes are far fewer than their rows. An array has no rows inside an empty axis.
            for at in range(len(axes) - len(found)):
                found.append(int(shapes[:, at].max(initial=0)))
                shapes = shapes[shapes[:, at] > 0]
            break
        found.append(int((axis.offsets[1:] - axis.offsets[:-1]).max(initial=0)))
    return found


def _fill(result: NDArray[Any], values: NDArray[Any], axes: Sequence[Axis]) -> None:
    """Works inward, with `places` saying where in `result` each row of the axis at hand goes."""
    places = np.arange(len(result))
    for axis in axes:
        lengths = axis.offsets[1:] - axis.offsets[:-1]
        if axis.shapes is not None and values.size >= _LONG_ROW * len(places):
            _copy_blocks(result, values.reshape(-1), places.tolist(), axis.shapes.tolist())
            return
        if axis is axes[-1] and values.dtype.kind != "O":
            source, dense = (np.ravel(array).view(np.uint8) for array in (values, result))
            item_size = values.nbytes // len(values)
            kernels.spread_rows(source, axis.offsets, places * result.shape[1], item_size, dense)
            return
        starts = places * result.shape[1] - axis.offsets[:-1]
        places = np.repeat(starts, lengths) + np.arange(axis.offsets[-1])
        result = result.reshape(-1, *result.shape[2:])
    result[places] = values


def _copy_blocks(
    result: NDArray[Any], flat: NDArray[Any], places: list[int], shapes: list[list[int]]
) -> None:
    stop = 0
    for place, shape in zip(places, shapes, strict=True):
        start, stop = stop, stop + math.prod(shape)
        if stop > start:
            result[place][tuple(map(slice, shape))] = flat[start:stop].reshape(shape)
