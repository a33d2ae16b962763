"""The lists of an Example back to NumPy columns, checked against a layout."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...records.buffers import binary_parts, is_utf8
from ...records.core import kernels
from ...records.errors import MismatchError
from ...records.example.value_lists import Kind, Offsets, ValueLists, offsets_of, row_of
from ..inputs.scalars import cast_exactly
from ..schema.dtypes import is_text
from ..schema.layout import Group, Leaf, Maybe, Node, Repeated
from .types import Column, Lists, Masked

_BYTES = Kind.BYTES


def restore(node: Node, lists: Mapping[str, ValueLists], *, strict: bool = False) -> Column:
    """The stored column of `node`.

    Args:
        strict: Refuse text that is not UTF-8, which otherwise comes back as its bytes.
    """
    return _Restorer(lists, strict).column(node, 0)[0]


def check(node: Node, lists: Mapping[str, ValueLists], *, strict: bool = False) -> None:
    """Raises what `restore` would, without making an object of each string."""
    _Checker(lists, strict).column(node, 0)


class _Restorer:
    """Each step returns a column, and the offsets of the levels of lists above it."""

    def __init__(self, lists: Mapping[str, ValueLists], strict: bool) -> None:
        self._lists = lists
        self._strict = strict

    def column(self, node: Node, depth: int) -> tuple[Column, list[Offsets]]:
        if isinstance(node, Leaf):
            return self._leaf(node, depth)
        if isinstance(node, Group):
            return self._group(node, depth)
        values, (*above, offsets) = self.column(node.child, depth + 1)
        if isinstance(node, Maybe):
            lengths = offsets[1:] - offsets[:-1]
            if np.count_nonzero(lengths) != offsets[-1]:
                _refuse(lengths > 1, node.key, above, lambda row: _found(1, lengths[row]))
            return Masked(values, lengths.astype(np.bool_)), above
        return self._repeated(node, values, offsets, above), above

    def _group(self, group: Group, depth: int) -> tuple[Column, list[Offsets]]:
        columns: dict[str, Column] = {}
        first = ""
        shared: list[Offsets] = []
        for name, child in group.children.items():
            columns[name], levels = self.column(child, depth)
            if not shared:
                first, shared = name, levels
                continue
            for at, (ours, theirs) in enumerate(zip(shared, levels, strict=False)):
                if ours is not theirs and ours.tobytes() != theirs.tobytes():
                    reason = f"it has another number of values than {first!r} in the same Sequence"
                    wrong = np.diff(ours) != np.diff(theirs)
                    _refuse(wrong, getattr(child, "key", name), shared[:at], reason)
        return columns, shared

    def _repeated(
        self, node: Repeated, values: Column, offsets: Offsets, above: list[Offsets]
    ) -> Column:
        if not node.optional and node.length is None:
            return Lists(values, offsets)
        lengths = offsets[1:] - offsets[:-1]
        present = self._presence(node, above) | (lengths > 0) if node.optional else True
        if node.length is not None:
            wrong = (lengths != node.length) & present
            _refuse(wrong, node.key, above, lambda row: _found(node.length, lengths[row]))
        if not node.optional:
            return Lists(values, offsets, node.length)
        return Masked(Lists(values, offsets_of(lengths[present]), node.length), present)

    def _presence(self, node: Repeated, above: list[Offsets]) -> Any:
        leaf = node.presence(len(above))
        if not above:
            flags = self.column(Maybe(leaf.key, leaf), 0)[0]
            assert isinstance(flags, Masked)
            flags.present[flags.present.copy()] = flags.values
            return flags.present
        flags, levels = self._leaf(leaf, len(above))
        for at, (ours, theirs) in enumerate(zip(above, levels, strict=True)):
            wrong = np.diff(ours) != np.diff(theirs)
            _refuse(wrong, leaf.key, above[:at], "expected one flag for each optional list")
        return flags

    def _leaf(self, leaf: Leaf, depth: int) -> tuple[Column, list[Offsets]]:
        if depth:
            lists = self._lists[leaf.values_key(depth)]
            offsets = lists.offsets if leaf.size == 1 else _in_items(leaf, lists.offsets)
            levels = [offsets] if depth == 1 else self._levels(leaf, depth, offsets)
        else:
            lists, levels = self._lists[leaf.key], []
            if lists.width != leaf.size:
                self._check_count(leaf, lists)
        values = lists.values
        if leaf.kind is _BYTES or values.dtype != leaf.dtype:
            try:
                values = self._values(leaf, values)
            except MismatchError as error:
                error.index, error.path = row_of(lists.offsets, error.index), (leaf.key,)
                raise
        if leaf.shape:
            values = values.reshape((-1 if leaf.size else len(lists.offsets) - 1, *leaf.shape))
        return values, levels

    def _check_count(self, leaf: Leaf, lists: ValueLists) -> None:
        def reason(row: int) -> str:
            if lists.present is not None and not lists.present[row]:
                return "the record does not have it, and it is not declared optional"
            return _found(leaf.size, lengths[row])

        lengths = np.diff(lists.offsets)
        _refuse(lengths != leaf.size, leaf.key, [], reason)

    def _levels(self, leaf: Leaf, depth: int, innermost: Offsets) -> list[Offsets]:
        """The offsets of each level, given each record's range of innermost items."""
        levels, ranges = [], innermost
        for key in reversed(leaf.lengths_keys(depth)):
            stored = self._lists[key]
            reason = "its row lengths do not add up to its values"
            # Bounding each length first keeps their sum from wrapping around.
            impossible = (stored.values < 0) | (stored.values > ranges[-1])
            _refuse(impossible, leaf.key, [stored.offsets], reason)
            level = offsets_of(stored.values)
            _refuse(np.diff(level[stored.offsets]) != np.diff(ranges), leaf.key, [], reason)
            levels.append(level)
            ranges = stored.offsets
        return [ranges, *reversed(levels)]

    def _values(self, leaf: Leaf, values: Any) -> NDArray[Any]:
        if leaf.kind is not _BYTES:
            return numbers_as(values, leaf.dtype)
        strings, bad = kernels.make_strings(*binary_parts(values), leaf.dtype, is_text(leaf.dtype))
        if self._strict and bad is not None:
            raise MismatchError("expected UTF-8 text, found other bytes", bad)
        return strings


class _Checker(_Restorer):
    def _values(self, leaf: Leaf, values: Any) -> NDArray[Any]:
        needs_utf8 = self._strict and is_text(leaf.dtype)
        if leaf.kind is _BYTES and (not needs_utf8 or is_utf8(values)):
            return np.empty(len(values), np.bool_)
        return super()._values(leaf, values)


def numbers_as(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Stored numbers in their declared dtype, which must hold them."""
    if dtype == np.uint64:
        return np.asarray(values).view(np.uint64)
    return cast_exactly(values, dtype, MismatchError)


def _in_items(leaf: Leaf, offsets: Offsets) -> Offsets:
    """Offsets that count a leaf's arrays, from those that count their values."""
    items = offsets // leaf.size
    if (items * leaf.size).tobytes() != offsets.tobytes():
        lengths = np.diff(offsets)
        reason = f"expected a multiple of {leaf.size} values, found "
        _refuse(lengths % leaf.size != 0, leaf.key, [], lambda row: f"{reason}{lengths[row]}")
    return items


def _found(expected: int | None, found: int) -> str:
    return f"expected {expected} value{'' if expected == 1 else 's'}, found {found}"


def _refuse(
    wrong: NDArray[np.bool_], key: str, above: list[Offsets], reason: str | Callable[[int], str]
) -> None:
    """Raises for the record that holds the first wrong row, if there is one."""
    if wrong.any():
        row = int(wrong.argmax())
        message = reason if isinstance(reason, str) else reason(row)
        for offsets in reversed(above):
            row = row_of(offsets, row)
        raise MismatchError(message, row, (key,))
