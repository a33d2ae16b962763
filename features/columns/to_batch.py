"""Columns as the batches that users see: dense, ragged or padded, with lengths and masks."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...records.errors import UsageError
from ..schema.layout import companion_name, join_key
from .allowance import Allowance
from .backends import NUMPY, Backend
from .padding import Axis, Choices, Padding, nearest
from .truncation import truncated
from .types import Arrays, Column, Lists, Masked

# A row of a ragged axis takes a length and an offset, even if it is empty.
_ROW_BYTES = 16
_MOST_ITEMS = 2**63 - 1


@dataclass(slots=True)
class _Nested:
    """Dense values under ragged axes, outermost first."""

    values: Any
    axes: Sequence[Axis] = ()


@dataclass(slots=True)
class _Entry:
    """One name in a batch, with the lengths and masks that stand beside it, outermost first."""

    content: _Nested | dict[str, _Entry]
    lengths: Sequence[_Nested] = ()
    masks: Sequence[_Nested] = ()


class _Companion(NamedTuple):
    """Which of a feature's lengths or masks an array is."""

    role: str
    position: int


_ToArray: TypeAlias = Callable[[_Nested, str, _Companion | None], Any]


def to_batch(column: Column, backend: Backend, pad: Padding | bool = False) -> Any:
    """The batch that holds `column`'s rows."""
    pad = Padding() if pad is True else pad
    allowance, unstored = Allowance("take" if pad is False else "be padded to"), Allowance("take")

    def to_array(nested: _Nested, path: str, companion: _Companion | None) -> Any:
        if isinstance(pad, Padding) and (nested.axes or companion):
            return _padded(nested, path, companion, pad, backend, allowance)
        if backend is NUMPY:
            # These exist already. A graph leaves them out, since each would cost it several ops.
            allowance.spend(nested.values.nbytes, path)
        return backend.ragged(nested.values, nested.axes) if nested.axes else nested.values

    if not isinstance(column, dict):
        return _render(_entry(column, backend, unstored, pad is not False), to_array)
    batch = {}
    for key, child in column.items():
        if isinstance(child, np.ndarray):
            allowance.spend(child.nbytes, key)
            batch[key] = child
        else:
            entry = _entry(child, backend, unstored, pad is not False, key)
            _add_entry(batch, key, entry, to_array, key, column)
    return batch


def to_ragged(column: Column, backend: Backend) -> Any:
    """An unpadded batch of rows that are many examples' items, so their total has no limit."""
    entry = _entry(column, backend, Allowance("take"), False)
    return _render(entry, lambda nested, *_: backend.ragged(nested.values, nested.axes))


def to_single(column: Column, backend: Backend, pad: Padding | bool = False) -> Any:
    """The only row of `column`, in the form of a batch without its first axis."""
    pad = Padding() if pad is True else pad
    allowance = Allowance("be padded to")

    def first_row(nested: _Nested, path: str, companion: _Companion | None) -> Any:
        if isinstance(pad, Padding):
            return _padded(nested, path, companion, pad, backend, allowance)[0]
        if not nested.axes:
            return nested.values[0]
        outer, *inner = nested.axes
        if outer.shapes is None:
            return backend.ragged(nested.values, inner)
        declared = [axis.length for axis in nested.axes] + list(nested.values.shape[1:])
        sizes = [outer.shapes[0, at] if size is None else size for at, size in enumerate(declared)]
        return backend.reshape(nested.values, sizes)

    return _render(_entry(column, backend, Allowance("take"), pad is not False), first_row)


def _entry(
    column: Column, backend: Backend, allowance: Allowance, with_lengths: bool, path: str = ""
) -> _Entry:
    """`allowance` counts what no record holds: the rows of arrays, and missing values' filler."""
    if isinstance(column, dict):
        return _Entry(
            {
                key: _entry(child, backend, allowance, with_lengths, join_key(path, key))
                for key, child in column.items()
            }
        )
    if isinstance(column, Arrays):
        unknown = [at for at, size in enumerate(column.shape) if size is None and with_lengths]
        lengths = [_Nested(column.shapes[:, at]) for at in unknown]
        return _Entry(_of_arrays(column, backend, allowance, path), lengths)
    if isinstance(column, Masked):
        entry = _entry(column.values, backend, allowance, with_lengths, path)
        _change_all(entry, lambda nested: _spread(nested, column.present, backend, allowance, path))
        entry.masks = [_Nested(column.present), *entry.masks]
        return entry
    if isinstance(column, Lists):
        entry = _entry(column.values, backend, allowance, with_lengths, path)
        _change_all(entry, lambda nested: _in_lists(nested, column, backend))
        if with_lengths and column.length is None:
            _add_lengths(entry, backend.lengths(column.offsets))
        return entry
    return _Entry(_Nested(column))


def _change_all(entry: _Entry, change: Callable[[_Nested], _Nested]) -> None:
    entry.lengths = entry.lengths and list(map(change, entry.lengths))
    entry.masks = entry.masks and list(map(change, entry.masks))
    if isinstance(entry.content, _Nested):
        entry.content = change(entry.content)
    else:
        for child in entry.content.values():
            _change_all(child, change)


def _add_lengths(entry: _Entry, lengths: Any) -> None:
    if isinstance(entry.content, _Nested):
        entry.lengths = [_Nested(lengths), *entry.lengths]
    else:
        for child in entry.content.values():
            _add_lengths(child, lengths)


def _of_arrays(arrays: Arrays, backend: Backend, allowance: Allowance, path: str) -> _Nested:
    depth = 1 + max(at for at, size in enumerate(arrays.shape) if size is None)
    axes = [Axis(backend.offsets(arrays.shapes[:, 0]), arrays.shape[0], arrays.shapes)]
    rows = backend.stack_sizes([backend.products(arrays.shapes[:, :at]) for at in range(1, depth)])
    rows = backend.afforded(rows, allowance, rows, _ROW_BYTES, path)
    for at in range(1, depth):
        lengths = backend.repeat(arrays.shapes[:, at], rows[:, at - 1])
        axes.append(Axis(backend.offsets(lengths), arrays.shape[at]))
    values = backend.reshape(arrays.values, [axes[-1].offsets[-1], *arrays.shape[depth:]])
    return _Nested(values, axes)


def _in_lists(nested: _Nested, lists: Lists, backend: Backend) -> _Nested:
    if lists.length is None or nested.axes:
        return _Nested(nested.values, [Axis(lists.offsets, lists.length), *nested.axes])
    rows = backend.count(lists.offsets) - 1
    return _Nested(backend.reshape(nested.values, [rows, lists.length, *nested.values.shape[1:]]))


def _spread(
    nested: _Nested, present: Any, backend: Backend, allowance: Allowance, path: str
) -> _Nested:
    """Gives missing rows a place: empty along a variable axis, and filler along a fixed one."""
    if not nested.axes:
        values = nested.values
        if (size := math.prod(values.shape[1:])) > 1:
            each = size * backend.item_bytes(values)
            values = backend.afforded(values, allowance, backend.count(present), each, path)
        return _Nested(backend.spread(values, present))
    outer, inner = nested.axes[0], _Nested(nested.values, nested.axes[1:])
    if outer.length is None:
        offsets = backend.gather(outer.offsets, backend.offsets(present))
    else:
        each = outer.length * _ROW_BYTES
        present = backend.afforded(present, allowance, backend.count(present), each, path)
        offsets = backend.offsets(present | ~present) * outer.length
        inner = _spread(inner, backend.repeat(present, outer.length), backend, allowance, path)
    shapes = None
    if outer.shapes is not None:
        # A missing array keeps the declared sizes, and has 0 for the others.
        declared = [axis.length or 0 for axis in nested.axes] + list(nested.values.shape[1:])
        shapes = backend.spread(outer.shapes - declared, present) + declared
    return _Nested(inner.values, [Axis(offsets, outer.length, shapes), *inner.axes])


def _padded(
    nested: _Nested,
    path: str,
    companion: _Companion | None,
    padding: Padding,
    backend: Backend,
    allowance: Allowance,
) -> Any:
    values, axes = nested.values, nested.axes
    by_variable_axis = nearest(padding.sizes, path) or ()
    wanted = iter(by_variable_axis)
    sizes = [next(wanted, ()) if axis.length is None else () for axis in axes]
    if side := nearest(padding.cuts, path):
        values, axes = truncated(values, axes, list(map(_limit, sizes)), side, backend)
        if companion and companion.role == "length":
            limits = dict(enumerate(map(_limit, by_variable_axis)))
            if limit := limits.get(companion.position):
                values = backend.library.minimum(values, limit)
    if not axes:
        return values
    fill = None if companion else padding.fills.get(path)
    return backend.padded(values, axes, sizes, allowance, path, fill)


def _limit(choices: Choices) -> int | None:
    return min(choices[-1], _MOST_ITEMS) if choices else None


def _render(entry: _Entry, to_array: _ToArray, path: str = "") -> Any:
    if isinstance(entry.content, _Nested):
        return to_array(entry.content, path, None)
    batch: dict[str, Any] = {}
    for key, child in entry.content.items():
        _add_entry(batch, key, child, to_array, join_key(path, key), entry.content)
    return batch


def _add_entry(
    batch: dict[str, Any],
    key: str,
    entry: _Entry,
    to_array: _ToArray,
    path: str,
    siblings: Container[str],
) -> None:
    batch[key] = _render(entry, to_array, path)
    for role, companions in (("length", entry.lengths), ("present", entry.masks)):
        for position, nested in enumerate(companions):
            name = companion_name(key, role, position)
            if name in siblings:
                raise UsageError(
                    f"the {role} of {path!r} would be called {name!r}, as a feature "
                    "beside it is; rename one of them with select="
                )
            batch[name] = to_array(nested, path, _Companion(role, position))
