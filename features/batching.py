"""Columns as the batches that users see: dense, ragged or padded, with lengths and masks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ..records.errors import UsageError
from .backends import Axis, Backend
from .columns import Arrays, Column, Lists, Masked

PadSizes: TypeAlias = int | Sequence[int | None] | None
Pad: TypeAlias = bool | int | Mapping[str, PadSizes]


@dataclass(slots=True)
class _Nested:
    """Dense values under ragged axes, outermost first."""

    values: Any
    axes: list[Axis] = field(default_factory=list)


@dataclass(slots=True)
class _Entry:
    """One name in a batch, with the lengths and masks that stand beside it, outermost first."""

    content: _Nested | dict[str, _Entry]
    lengths: list[_Nested] = field(default_factory=list)
    masks: list[_Nested] = field(default_factory=list)


def companion_name(name: str, role: str, position: int = 0) -> str:
    """`NAME.length` or `NAME.present`; further ones for inner axes end in `_1`, `_2`..."""
    return f"{name}.{role}" + (f"_{position}" if position else "")


def to_batch(column: Column, backend: Backend, pad: Pad = False) -> Any:
    """The batch that holds `column`'s rows."""
    if pad is False:
        return _render(_entry(column, backend), lambda nested, _: _ragged(nested, backend))
    entry = _entry(column, backend, with_lengths=True)
    return _render(entry, lambda nested, path: _padded(nested, path, pad, backend))


def to_single(column: Column, backend: Backend, pad: Pad = False) -> Any:
    """The only row of `column`, in the form of a batch without its first axis."""

    def first_row(nested: _Nested, path: str) -> Any:
        if not nested.axes:
            return nested.values[0]
        if pad is not False:
            return _padded(nested, path, pad, backend)[0]
        outer, *inner = nested.axes
        if outer.shapes is None:
            return backend.ragged(nested.values, inner)
        declared = [axis.length for axis in nested.axes] + list(nested.values.shape[1:])
        sizes = [outer.shapes[0, at] if size is None else size for at, size in enumerate(declared)]
        return backend.reshape(nested.values, sizes)

    return _render(_entry(column, backend, with_lengths=pad is not False), first_row)


def _entry(column: Column, backend: Backend, with_lengths: bool = False) -> _Entry:
    if isinstance(column, dict):
        return _Entry({key: _entry(child, backend, with_lengths) for key, child in column.items()})
    if isinstance(column, Arrays):
        unknown = [at for at, size in enumerate(column.shape) if size is None and with_lengths]
        return _Entry(
            _of_arrays(column, backend), [_Nested(column.shapes[:, at]) for at in unknown]
        )
    if isinstance(column, Masked):
        entry = _entry(column.values, backend, with_lengths)
        _change_all(entry, lambda nested: _spread(nested, column.present, backend))
        entry.masks.insert(0, _Nested(column.present))
        return entry
    if isinstance(column, Lists):
        entry = _entry(column.values, backend, with_lengths)
        _change_all(entry, lambda nested: _in_lists(nested, column, backend))
        if with_lengths and column.length is None:
            _add_lengths(entry, backend.lengths(column.offsets))
        return entry
    return _Entry(_Nested(column))


def _change_all(entry: _Entry, change: Callable[[_Nested], _Nested]) -> None:
    entry.lengths = [change(nested) for nested in entry.lengths]
    entry.masks = [change(nested) for nested in entry.masks]
    if isinstance(entry.content, _Nested):
        entry.content = change(entry.content)
    else:
        for child in entry.content.values():
            _change_all(child, change)


def _add_lengths(entry: _Entry, lengths: Any) -> None:
    if isinstance(entry.content, _Nested):
        entry.lengths.insert(0, _Nested(lengths))
    else:
        for child in entry.content.values():
            _add_lengths(child, lengths)


def _of_arrays(arrays: Arrays, backend: Backend) -> _Nested:
    depth = 1 + max(at for at, size in enumerate(arrays.shape) if size is None)
    axes = [Axis(backend.offsets(arrays.shapes[:, 0]), arrays.shape[0], arrays.shapes)]
    for at in range(1, depth):
        lengths = backend.repeat(arrays.shapes[:, at], backend.products(arrays.shapes[:, :at]))
        axes.append(Axis(backend.offsets(lengths), arrays.shape[at]))
    values = backend.reshape(arrays.values, [axes[-1].offsets[-1], *arrays.shape[depth:]])
    return _Nested(values, axes)


def _in_lists(nested: _Nested, lists: Lists, backend: Backend) -> _Nested:
    if lists.length is None or nested.axes:
        return _Nested(nested.values, [Axis(lists.offsets, lists.length), *nested.axes])
    rows = backend.count(lists.offsets) - 1
    return _Nested(backend.reshape(nested.values, [rows, lists.length, *nested.values.shape[1:]]))


def _spread(nested: _Nested, present: Any, backend: Backend) -> _Nested:
    """Gives missing rows a place: empty along a variable axis, and filler along a fixed one."""
    if not nested.axes:
        return _Nested(backend.spread(nested.values, present))
    outer, inner = nested.axes[0], _Nested(nested.values, nested.axes[1:])
    if outer.length is None:
        offsets = backend.gather(outer.offsets, backend.offsets(present))
    else:
        offsets = backend.offsets(present | ~present) * outer.length
        inner = _spread(inner, backend.repeat(present, outer.length), backend)
    shapes = None
    if outer.shapes is not None:
        # A missing array keeps the declared sizes, and has 0 for the others.
        declared = [axis.length or 0 for axis in nested.axes] + list(nested.values.shape[1:])
        shapes = backend.spread(outer.shapes - declared, present) + declared
    return _Nested(inner.values, [Axis(offsets, outer.length, shapes), *inner.axes])


def _ragged(nested: _Nested, backend: Backend) -> Any:
    return backend.ragged(nested.values, nested.axes)


def _padded(nested: _Nested, path: str, pad: Pad, backend: Backend) -> Any:
    if not nested.axes:
        return nested.values
    wanted = iter(pad_sizes(pad, path))
    sizes = [next(wanted, None) if axis.length is None else None for axis in nested.axes]
    return backend.padded(nested.values, nested.axes, sizes, path)


def pad_sizes(pad: Pad, path: str) -> Sequence[int | None]:
    """The sizes that `pad` asks of the variable axes at `path`, outermost first."""
    if not isinstance(pad, Mapping):
        return () if isinstance(pad, bool) else (pad,)
    while path and path not in pad:
        path = path.rpartition("/")[0]
    sizes = pad.get(path)
    return sizes if isinstance(sizes, Sequence) else (sizes,)


def _render(entry: _Entry, finish: Callable[[_Nested, str], Any], path: str = "") -> Any:
    if isinstance(entry.content, _Nested):
        return finish(entry.content, path)
    batch = {}
    for key, child in entry.content.items():
        child_path = f"{path}/{key}" if path else key
        batch[key] = _render(child, finish, child_path)
        for role, companions in (("length", child.lengths), ("present", child.masks)):
            for position, nested in enumerate(companions):
                name = companion_name(key, role, position)
                if name in entry.content:
                    raise UsageError(
                        f"the {role} of {child_path!r} would be called {name!r}, as a feature "
                        "beside it is; rename one of them with select="
                    )
                batch[name] = finish(nested, child_path)
    return batch
