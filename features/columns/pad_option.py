"""Checking `pad`, `truncate` and `pad_value` against the arrays of an example."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ...records.arguments import as_count
from ...records.errors import Error, ExampleError, UsageError
from ..inputs.scalars import to_numbers
from ..schema.dtypes import Shape, is_text
from ..schema.layout import join_key
from .padding import Choices, Padding, Side, nearest

PadSizes: TypeAlias = int | Sequence[int | Sequence[int] | None] | None
Pad: TypeAlias = bool | int | Sequence[int] | Mapping[str, PadSizes]
Cut: TypeAlias = bool | Literal["start", "end"]
Truncate: TypeAlias = Cut | Mapping[str, Cut]
Unknown: TypeAlias = Callable[[Any, Iterable[str]], Error]


class ArraySpec(NamedTuple):
    """The shape and dtype of one array in an example."""

    shape: Shape
    dtype: np.dtype[Any]


def array_specs(shape: Any, dtype: Any, path: str = "") -> dict[str, ArraySpec]:
    """Each array by its path, from a connector's nested `shape` and `dtype`."""
    if not isinstance(shape, dict):
        return {path: ArraySpec(shape, dtype)}
    specs: dict[str, ArraySpec] = {}
    for key in shape:
        specs |= array_specs(shape[key], dtype[key], join_key(path, key))
    return specs


def _no_such_feature(path: Any, known: Iterable[str]) -> Error:
    return UsageError(f"there is no feature {path!r}")


def specs_under(
    option: str, path: Any, specs: Mapping[str, ArraySpec], unknown: Unknown
) -> dict[str, ArraySpec]:
    """The arrays that `path` names in `option`: one, or all those in a dict."""
    found = {at: spec for at, spec in specs.items() if f"{at}/".startswith(f"{path}/")}
    if not found or not isinstance(path, str):
        known = {at.rsplit("/", up)[0] for at in specs for up in range(at.count("/") + 1)}
        error = unknown(path, sorted(known))
        raise type(error)(f"{option}: {error}")
    return found


def checked_padding(
    specs: Mapping[str, ArraySpec],
    pad: Any,
    truncate: Any = False,
    pad_value: Any = None,
    *,
    returned: Container[str] | None = None,
    unknown: Unknown = _no_such_feature,
) -> Padding | Literal[False]:
    """What the options ask of each array, or False if lengths stay ragged.

    Args:
        returned: The arrays that the batch will hold, if not all. `pad_value` must fit them.
        unknown: Gives the error for a path that is not among the known ones.
    """

    def named(option: str, given: Any) -> dict[str, dict[str, ArraySpec]]:
        paths = given if isinstance(given, Mapping) else ()
        return {path: specs_under(option, path, specs, unknown) for path in paths}

    if isinstance(pad, Mapping):
        sizes = {path: _sizes(path, pad[path], found) for path, found in named("pad", pad).items()}
    elif isinstance(pad, bool | np.bool_):
        sizes = {}
    else:
        sizes = {"": _sizes_for_all(pad)}

    cuts = {path: _side(cut) for path, cut in _by_path(truncate).items()}
    if any(cuts.values()) and not any(map(any, sizes.values())):
        raise UsageError("truncate needs a size to cut to, as in pad=512 or pad={'tokens': 512}")
    for path, found in named("truncate", truncate).items():
        if cuts[path] and not any(_has_size(at, spec, sizes) for at, spec in found.items()):
            raise UsageError(f"truncate names {path!r}, but pad gives it no size to cut to")

    if isinstance(pad, bool | np.bool_) and not pad:
        if pad_value is not None:
            raise UsageError("pad_value does nothing alone; add pad=True")
        return False
    for path, found in named("pad_value", pad_value).items():
        if not any(None in spec.shape for spec in found.values()):
            raise UsageError(f"pad_value names {path!r}, which has no variable axis to pad")
    values = _by_path(pad_value)
    fills = {
        path: fill_value(value, path, spec.dtype)
        for path, spec in specs.items()
        if None in spec.shape
        and (returned is None or path in returned)
        and (value := nearest(values, path)) is not None
    }
    return Padding(sizes, cuts, fills)


def _by_path(option: Any) -> Mapping[str, Any]:
    return option if isinstance(option, Mapping) else {"": option}


def _is_list(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.ndim)
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _sizes_for_all(pad: Any) -> tuple[Choices, ...]:
    if isinstance(pad, tuple):
        raise UsageError(
            f"pad={pad} is unclear: give a list for a choice of sizes, or a dict such as "
            f"{{'image': {pad}}} for the size of each axis"
        )
    if _is_list(pad):
        return (_choices("pad", pad),)
    return ((as_count("pad, unless it is True, False, a list or a dict,", pad, 1),),)


def _sizes(path: str, given: Any, found: Mapping[str, ArraySpec]) -> tuple[Choices, ...]:
    """The choice of sizes for each variable axis at `path`, outermost first."""
    axes = max(spec.shape.count(None) for spec in found.values())
    by_axis = list(given) if _is_list(given) else [given]
    if axes == 1 and len(by_axis) > 1 and not isinstance(given, tuple):
        by_axis = [given]
    sizes = tuple(_choices(f"the size to pad {path!r} to", each) for each in by_axis)
    if len(sizes) > axes:
        shapes = ", ".join(str(spec.shape) for spec in found.values())
        choice = by_axis if axes == 1 else [by_axis]
        raise UsageError(
            f"pad gives {path!r} the sizes {by_axis}, but only a None in its shape {shapes} takes "
            "one" + (f"; for a choice of sizes on one axis, write {choice}" if axes else "")
        )
    return sizes


def _choices(name: str, given: Any) -> Choices:
    if given is None:
        return ()
    sizes = list(given) if _is_list(given) else [given]
    if not sizes:
        raise UsageError(f"{name} is a list of no sizes")
    return tuple(sorted({as_count(name, size, 1) for size in sizes}))


def _has_size(path: str, spec: ArraySpec, sizes: Mapping[str, tuple[Choices, ...]]) -> bool:
    return any((nearest(sizes, path) or ())[: spec.shape.count(None)])


def _side(cut: Any) -> Side | None:
    if cut is None or isinstance(cut, bool | np.bool_):
        return "end" if cut else None
    if not isinstance(cut, str) or cut not in ("start", "end"):
        raise UsageError(
            "truncate must be True or 'end' to cut off the end, 'start' to cut off the start, "
            f"False, or a dict of those by path, not {cut!r:.80}"
        )
    return "start" if cut == "start" else "end"


def fill_value(value: Any, path: str, dtype: np.dtype[Any]) -> Any:
    """`value` as a scalar of `dtype`."""
    try:
        if dtype.kind != "O":
            return to_numbers([value], dtype)[0]
        if isinstance(value, str):
            return value if is_text(dtype) else value.encode()
        if isinstance(value, bytes) and not is_text(dtype):
            return value
        raise ExampleError(f"expected a string, found {value!r:.80}")
    except ExampleError as error:
        raise UsageError(
            f"pad_value does not suit {path!r}: {error.reason}; a dict gives each path its own"
        ) from None
